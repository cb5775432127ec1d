//! Finds out what started this process, and leads it to the other PEs of its job.
//!
//! A launcher other than `rushmem run` only tells each PE its number and where PE 0 holds the job's
//! hub. From there on every job runs over the same [`Link`](rushmem_ipc::Link).

mod error;
mod exchange;
mod machine;
mod method;
mod mpi;
mod pmi;
mod pmix;
mod roll_call;
mod sys;
mod torchrun;
mod variable;

pub use error::Error;
pub use exchange::take_leave;
pub use machine::{interface_address, open_port};
pub use method::{Method, Options};
pub use pmix::pmix_version;
