//! OpenSHMEM 1.6 for C and C++. `rushmem-catalog` lists the routines, and each forwards to a
//! generic function here, which turns addresses and handles into the core's terms.
//!
//! An unsafe function here has the contract of its C routine: local buffers are as long as the
//! arguments say, and no thread is in the library while another starts or ends it.

mod active_set;
mod atomic;
mod call;
mod caller;
mod collective;
mod constant_data;
mod context;
mod environment;
mod exports;
mod failure;
mod heap;
mod lifecycle;
mod lock;
mod long_double;
mod pe;
mod query;
mod rma;
mod signal;
mod staging;
mod strided;
mod team;
mod wait;
mod window;

#[allow(dead_code, reason = "only programs use some")]
mod constants {
    use crate::context::CtxHandle;
    use crate::team::TeamHandle;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}
