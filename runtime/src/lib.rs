//! SHMEM for host threads and GPU kernels.
//!
//! A job is several processes, its PEs, that `rushmem run -n N PROGRAM` starts. They allocate
//! symmetric memory together, and then put, get and do atomics on each other's part of it through a
//! [`Ctx`], on the host or inside a [`kernel`].
//!
//! ```
//! use rushmem::{Cmp, Config, DeviceKind};
//!
//! Config::from_env()?.device(DeviceKind::Host).run(|job| {
//!     let (shmem, token) = (job.ctx()?, job.alloc_zeroed::<u64>(1)?);
//!     let next = (shmem.my_pe() + 1) % shmem.n_pes();
//!     shmem.p(token.at(0), 42, next);
//!     assert_eq!(shmem.wait_until(token.at(0), Cmp::Ne, 0), 42);
//!     Ok::<_, rushmem::Error>(())
//! })?;
//! # Ok::<_, rushmem::Error>(())
//! ```
//!
//! Cargo features select the backends: `ipc` and `sim` (the defaults), `cuda`, `hip`, `ucx` and
//! `libfabric`.

mod allocator;
#[cfg(feature = "clap")]
mod args;
mod backends;
mod buffer;
mod config;
mod copies;
mod cpus;
mod dropped;
mod error;
mod fatal;
mod global_exit;
mod guests;
mod host;
mod host_device;
mod job;
mod launcher;
mod long_wait;
mod module;
mod network;
mod observation;
mod process;
mod relay;
mod rendezvous;
mod settings;
mod site;
mod statics;
mod stdio;
mod stream;
mod transports;
mod unique_id;
mod watcher;
mod wiring;

#[cfg(feature = "clap")]
pub use args::{JobArgs, complain};
pub use backends::DeviceKind;
pub use buffer::SymBuf;
pub use config::Config;
pub use error::Error;
pub use fatal::abort;
pub use job::{Job, ThreadLevel, init, run};
pub use launcher::{Launcher, Outcome};
pub use module::{Kernels, Module};
pub use observation::name_calls_with;
pub use process::{describe_start_up, join, launched};
pub use rushmem_core::device::{Properties, Shape};
pub use rushmem_core::*;
pub use rushmem_ipc::Segment;
pub use rushmem_stream_kernels::point_to_point::Awaitable;
pub use settings::{SETTINGS, Setting, parse_size};
pub use site::{ConnectError, LocalHeap, Site};
pub use statics::share_statics;
pub use stream::{Graph, Stream};
pub use transports::TransportKind;
pub use unique_id::UniqueId;
#[doc(hidden)]
pub use {global_exit::exit_all, guests::Place, rushmem_ipc::constant_ranges};
