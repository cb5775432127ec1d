//! A [`Transport`](rushmem_core::transport::Transport) over any network library.
//!
//! A library only has to implement [`Fabric`]. [`Network`] adds everything else: batching,
//! ordering, flow control, lazy connections and registration, progress and time limits.
//!
//! An operation takes one of two paths. The library's own RMA and atomics are best where hardware
//! does them. Messages hold many records, which the target checks and applies to its [`Heap`].

mod engine;
mod fabric;
mod handshake;
mod inbox;
mod link;
mod loading;
mod network;
mod outbox;
mod peer_set;
mod policy;
mod progress;
mod regions;
mod self_test;
mod sender;
mod server;
mod setup;
mod shared;
mod wire;

pub use fabric::{
    Abilities, Endpoint, Fabric, Failure, Offer, Operation, RemoteKey, Sleep, Token, Work,
};
pub use inbox::Inbox;
pub use loading::{Needed, keeping_signal_handlers};
pub use network::Network;
pub use setup::{Gather, Heap, Operations, Place, Reach, Setup};

type Result<T = (), E = rushmem_core::BackendError> = std::result::Result<T, E>;
