//! The operating system, as the core sees it.

use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::thread;

use rushmem_core::cpu::{Host, Poll};
use rushmem_core::transport::Transport;
use rustix::time::{ClockId, clock_gettime};

pub(crate) fn new<'a>(
    transport: &'a dyn Transport,
    poll: Option<&'a Poll>,
    spins_before_yield: u32,
) -> Host<'a> {
    Host {
        transport,
        limits: transport.limits(),
        poll,
        heap_len: AtomicUsize::new(0),
        contexts_created: AtomicU32::new(0),
        spins_before_yield,
        yield_now: thread::yield_now,
        before_failing: crate::fatal::await_verdict,
        nanoseconds,
        still_waiting: crate::long_wait::for_memory,
        unobserved: None,
    }
}

pub(crate) fn nanoseconds() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
