//! UCX's UCP layer as a [`Fabric`](rushmem_net::Fabric). Version 1.13 or newer is loaded at run time.

mod context;
mod fabric;
mod library;
mod rendezvous;
mod requests;
mod sys;

pub use fabric::Ucx;

type Result<T = (), E = rushmem_core::BackendError> = std::result::Result<T, E>;
