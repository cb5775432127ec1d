//! Threads of a CPU: a lane of the simulator, or a host thread, which is a grid of one.

use core::panic::Location;

use crate::LaneMask;
use crate::cpu::{Host, Point, SimThread};
use crate::fault::{Cause, Fault};
use crate::observe::{Place, Wait};

/// The calling CPU thread.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    host: &'a Host<'a>,
    sim: Option<&'a SimThread<'a>>,
}

macro_rules! simulated_or {
    ($($name:ident: $type:ty = $on_host:literal;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(self) -> $type {
            self.sim.map_or($on_host, |thread| thread.$name)
        }
    )*};
}

impl<'a> Lane<'a> {
    simulated_or! {
        thread_index: u32 = 0;
        workgroup_size: u32 = 1;
        workgroup_index: u32 = 0;
        workgroup_count: u32 = 1;
        wave_size: u32 = 1;
        workgroup_memory: usize = 0;
        lock_step: bool = false;
    }

    #[inline(always)]
    pub(crate) fn on_cpu(host: &'a Host<'a>, sim: Option<&'a SimThread<'a>>) -> Self {
        Self { host, sim }
    }

    #[inline(always)]
    pub(crate) fn host(self) -> Option<&'a Host<'a>> {
        Some(self.host)
    }

    #[inline(always)]
    pub(crate) fn with_host(self, host: &'a Host<'a>) -> Self {
        Self { host, ..self }
    }

    /// Returns what to pass as `since` the next time; that starts as 0.
    #[inline(always)]
    pub(crate) fn still_waiting(self, wait: Wait, place: Place, since: u32) -> u32 {
        (self.host.still_waiting)(wait, place, since)
    }

    #[inline(always)]
    pub(crate) fn is_host_thread(self) -> bool {
        self.sim.is_none()
    }

    #[inline(always)]
    pub(crate) fn lane_id(self) -> u32 {
        self.thread_index() & (self.wave_size() - 1)
    }

    /// The lanes that are at the caller's place in the program together.
    #[inline]
    #[track_caller]
    pub(crate) fn active_mask(self, step: u8) -> LaneMask {
        match self.sim {
            Some(thread) => thread.scheduler.converge((Location::caller(), step)),
            None => LaneMask::first(1),
        }
    }

    /// Shows a simulator in lock-step where the lane is, which hardware knows by itself.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn keep_step(self, point: Point) {
        if let Some(thread) = self.sim.filter(|thread| thread.lock_step) {
            thread.scheduler.keep_step(Location::caller(), point);
        }
    }

    #[inline]
    pub(crate) fn ballot(self, mask: LaneMask, predicate: bool) -> LaneMask {
        match self.sim {
            Some(thread) => thread.scheduler.exchange(mask, predicate.into(), 0).nonzero,
            None => LaneMask(predicate.into()),
        }
    }

    #[inline]
    pub(crate) fn all(self, mask: LaneMask, predicate: bool) -> bool {
        self.ballot(mask, predicate) == mask
    }

    /// Whether all lanes pass the same.
    #[inline]
    pub(crate) fn agree(self, mask: LaneMask, predicate: bool) -> bool {
        let votes = self.ballot(mask, predicate);
        votes.is_empty() || votes == mask
    }

    /// There is no instruction that finds the lanes with equal words.
    #[inline]
    pub(crate) fn matching(self, _mask: LaneMask, _word: u64) -> Option<LaneMask> {
        None
    }

    /// The low `bytes` of lane `from`'s `value`.
    #[inline]
    pub(crate) fn shuffle(self, mask: LaneMask, value: u64, bytes: usize, from: u32) -> u64 {
        let value = if bytes <= 4 {
            value as u32 as u64
        } else {
            value
        };
        match self.sim {
            Some(thread) => thread.scheduler.exchange(mask, value, from).value,
            None => value,
        }
    }

    #[inline]
    pub(crate) fn sync_wave(self, mask: LaneMask) {
        self.ballot(mask, true);
    }

    #[inline]
    #[track_caller]
    pub(crate) fn sync_workgroup(self) {
        self.count_workgroup(false);
    }

    #[inline]
    #[track_caller]
    pub(crate) fn count_workgroup(self, predicate: bool) -> u32 {
        match self.sim {
            Some(thread) => thread.scheduler.barrier(Location::caller(), predicate),
            None => predicate.into(),
        }
    }

    #[inline]
    pub(crate) fn clock(self) -> u64 {
        (self.host.nanoseconds)()
    }

    /// Lets others run after a condition was found false `attempts` times in a row.
    #[inline]
    pub(crate) fn pause(self, attempts: u32) {
        match self.sim {
            Some(thread) => thread.scheduler.pause(attempts),
            None => self.host.idle(attempts),
        }
    }

    /// A `pause` in a wait for another processor, whose memory is costly to poll.
    #[inline]
    pub(crate) fn back_off(self, attempts: u32) {
        self.pause(attempts);
    }

    /// Marks a read that a program may poll with: simulated lanes are never pre-empted.
    #[inline(always)]
    pub(crate) fn share_time(self) {
        if let Some(thread) = self.sim {
            thread.scheduler.tick();
        }
    }
}

#[cold]
#[inline(never)]
#[track_caller]
pub(crate) fn raise(cause: Cause, values: [u64; 3]) -> ! {
    crate::fault::fail(&Fault { cause, values })
}

/// A CPU build has no entry points.
#[doc(hidden)]
#[macro_export]
macro_rules! __gpu_entry {
    ($($ignored:tt)*) => {};
}

pub(crate) mod exported {
    pub use crate::__gpu_entry as gpu_entry;
}
