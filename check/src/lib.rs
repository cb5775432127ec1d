//! Watches what a job does, for `rushmem run --check` and `RUSHMEM_TRACE`.
//!
//! The runtime hides the mapped heaps from an observed job, so that all its operations pass through
//! [`Observed`], a transport. That and the core's [events](rushmem_core::observe) give each PE's
//! [`Probe`] a stream of [`Op`]s. The probe writes them to a [`Trace`], or to the one [`Log`] of all
//! PEs, from which a [`Checker`] on PE 0 works out what is ordered after what.

mod lent;
mod log;
mod model;
mod observed;
mod op;
mod probe;
mod scrambler;
mod trace;

pub use log::Log;
pub use model::Checker;
pub use observed::Observed;
pub use op::{Op, Span};
pub use probe::{Probe, Region, Surroundings};
pub use scrambler::Scrambler;
pub use trace::Trace;

use std::sync::{Mutex, MutexGuard, PoisonError};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
