//! What the core needs from its surroundings when it runs on a CPU.
//!
//! The runtime supplies a [`Host`]; a simulator adds a [`SimThread`] for each of its lanes.

use core::panic::Location;
use core::sync::atomic::{AtomicU32, AtomicUsize};

use crate::observe::{Place, Wait};
use crate::transport::{Limits, Transport};
use crate::{BackendError, LaneMask};

/// Moves the transport and the proxy along, without blocking.
pub type Poll = dyn Fn() -> Result<(), BackendError> + Send + Sync;

/// One PE's transport and operating system.
pub struct Host<'a> {
    /// Reaches the PEs whose heaps are not mapped.
    pub transport: &'a dyn Transport,
    /// What `transport.limits()` returned.
    pub limits: Limits,
    /// What waiting threads call, if any PE is not mapped.
    pub poll: Option<&'a Poll>,
    /// The size of the heap, which grows while contexts exist.
    pub heap_len: AtomicUsize,
    /// How many contexts host threads have created.
    pub contexts_created: AtomicU32,
    /// How often a wait spins before it starts to yield the core.
    pub spins_before_yield: u32,
    /// Offers the core to another thread.
    pub yield_now: fn(),
    /// Called before a failure of the transport ends this PE.
    pub before_failing: fn(),
    /// A monotonic clock.
    pub nanoseconds: fn() -> u64,
    /// Hears now and then of a wait that goes on. It gets what it returned the last time, or 0.
    pub still_waiting: fn(Wait, Place, u32) -> u32,
    /// If the job is [observed](crate::observe), what its host and its mapped PEs would otherwise be.
    pub unobserved: Option<(&'a Host<'a>, u32)>,
}

impl Host<'_> {
    /// Ends the job if the transport failed.
    #[inline]
    #[track_caller]
    pub(crate) fn succeed(&self, result: Result<(), BackendError>) {
        if let Err(error) = result {
            (self.before_failing)();
            crate::fault::fail(&format_args!("the transport failed: {error}"));
        }
    }

    /// Passes the time after a condition was found false `attempts` times in a row.
    #[inline]
    pub fn idle(&self, attempts: u32) {
        if let Some(poll) = self.poll {
            self.succeed(poll());
        }
        if attempts >= self.spins_before_yield {
            (self.yield_now)();
        } else if attempts > 0 && self.poll.is_none() {
            // Loads back to back slow down the write that they wait for.
            core::hint::spin_loop();
        }
    }
}

static ON_PLAIN_READ: spin::Once<fn(&'static Location<'static>)> = spin::Once::new();

/// Has every [`Cells::get`](crate::Cells::get) on the CPU call `hook` with its place, so that a
/// simulator can stop a lane that polls with it. Only the first call counts.
pub fn hook_plain_reads(hook: fn(&'static Location<'static>)) {
    ON_PLAIN_READ.call_once(|| hook);
}

#[inline(always)]
#[track_caller]
pub(crate) fn note_plain_read() {
    if !crate::arch::IS_GPU
        && let Some(hook) = ON_PLAIN_READ.get()
    {
        hook(Location::caller());
    }
}

/// One thread of a simulated grid.
pub struct SimThread<'a> {
    /// The thread's index in its workgroup.
    pub thread_index: u32,
    /// Threads in each workgroup.
    pub workgroup_size: u32,
    /// The workgroup's index in the grid.
    pub workgroup_index: u32,
    /// Workgroups in the grid.
    pub workgroup_count: u32,
    /// Lanes in a wave: a power of two, at most 64.
    pub wave_size: u32,
    /// Whether a lane that spins holds up the rest of its wave.
    pub lock_step: bool,
    /// The address of the workgroup's memory, aligned to 16 bytes.
    pub workgroup_memory: usize,
    /// Suspends this thread.
    pub scheduler: &'a dyn Scheduler,
}

/// A place in a kernel: a call in the user's source, and a step within it.
pub type Site = (&'static Location<'static>, u8);

/// Where lanes that run in lock-step fall in with each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Point {
    /// The start of an operation, or of a part of one.
    Call,
    /// A barrier of several threads, at which they meet anyway.
    Barrier,
    /// The start of a loop that spins.
    Wait,
    /// Its end.
    Waited,
}

/// Whether `place` is in this crate, and so within an operation that a kernel has called.
pub fn is_within_core(place: &Location) -> bool {
    place.file().starts_with(file!().trim_end_matches("cpu.rs"))
}

/// The points at which a simulated thread depends on others.
pub trait Scheduler {
    /// Returns the lanes of the wave that reached `site` together.
    fn converge(&self, site: Site) -> LaneMask;
    /// In lock-step, waits until the wave has come to this point.
    fn keep_step(&self, place: &'static Location<'static>, point: Point);
    /// Waits for all lanes of `mask`, each of which offers a `value`.
    fn exchange(&self, mask: LaneMask, value: u64, from: u32) -> Exchange;
    /// Waits for the workgroup, and returns how many threads passed `true`.
    fn barrier(&self, place: &'static Location<'static>, predicate: bool) -> u32;
    /// Runs other threads, because this one found memory unchanged `attempts` times in a row.
    fn pause(&self, attempts: u32);
    /// May run other threads, in case this one is polling.
    fn tick(&self);
}

/// The outcome of [`Scheduler::exchange`].
#[derive(Clone, Copy, Default)]
pub struct Exchange {
    /// What lane `from` offered.
    pub value: u64,
    /// The lanes that offered anything but 0.
    pub nonzero: LaneMask,
}
