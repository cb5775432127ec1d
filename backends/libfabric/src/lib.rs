//! libfabric as a [`Fabric`](rushmem_net::Fabric). Version 1.17 or newer is loaded at run time.

mod domain;
mod fabric;
mod library;
mod provider;
mod slots;
mod sys;

pub use fabric::Libfabric;

type Result<T = (), E = rushmem_core::BackendError> = std::result::Result<T, E>;
