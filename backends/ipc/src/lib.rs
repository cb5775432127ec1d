//! How the processes of a job meet, and how those of one machine map each other's heaps.
//!
//! `rushmem run` opens a [`Hub`], and under any other launcher PE 0 does, in a [`Meeting`]. Each PE
//! reaches the hub through a [`Link`] and exchanges set-up data and file descriptors there.
//! [`Heaps`] places its neighbours' heaps in one window of addresses, and [`Ipc`] is the transport
//! over that window. Nothing has a name in the file system, so nothing can be left behind.

mod connection;
mod door;
mod error;
mod heaps;
mod hub;
mod line;
mod link;
mod meeting;
mod memfd;
mod placement;
mod pulse;
mod room;
mod statics;
mod ticket;
mod transport;
mod wire;

pub use door::{Address, Door};
pub use error::{Error, name_pes};
pub use heaps::Heaps;
pub use hub::Hub;
pub use link::Link;
pub use meeting::{Meeting, Role};
pub use memfd::HostMemory;
pub use room::News;
pub use statics::{Segment, Statics, constant_ranges};
pub use ticket::{Invitation, Ticket};
pub use transport::Ipc;
