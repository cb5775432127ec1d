//! Processes of one machine that map each other's heaps.
//!
//! A launcher opens a [`Hub`]; each PE reaches it through a [`Link`] and exchanges set-up data and
//! file descriptors there. [`Heaps`] places every PE's heap in one window of addresses, and
//! [`Ipc`] is the transport over that window. Nothing has a name in the file system, so nothing can
//! be left behind.

mod error;
mod heaps;
mod hub;
mod link;
mod memfd;
mod pulse;
mod transport;
mod wire;

pub use error::Error;
pub use heaps::Heaps;
pub use hub::Hub;
pub use link::{Link, Ticket};
pub use memfd::HostMemory;
pub use transport::Ipc;
