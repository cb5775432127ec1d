//! The sets of threads that can make a call together, and their barriers.

use core::panic::Location;

use crate::arch;
use crate::cpu::Point;
use crate::fault::{Cause, require};
use crate::lanes::Lanes;
use crate::long_wait::{Kind, Wait};
use crate::observe::Event;
use crate::proxy::Crew;
use crate::turn::Turn;
use crate::{Ctx, LaneMask};

mod sealed {
    #[derive(Clone, Copy, PartialEq, Eq)]
    pub enum Scope {
        Thread,
        Wave,
        Workgroup,
        Grid,
    }

    pub trait Scoped {
        const SCOPE: Scope;
    }
}
use sealed::{Scope, Scoped};

/// The arrivals at a grid's barrier add up to this. So its word's top bit flips when the last
/// workgroup arrives, and the other bits are back at 0 for the next round or launch.
const FLIP: u32 = 1 << 31;

/// Who takes part in a call: [`Thread`], [`Wave`], [`Workgroup`] or [`Grid`].
pub trait Group: Scoped + Copy + 'static {}

macro_rules! groups {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;
        impl Scoped for $name {
            const SCOPE: Scope = Scope::$name;
        }
        impl Group for $name {}
    )*};
}

groups! {
    /// The calling thread alone.
    Thread
    /// All threads of a wave (a warp). The last wave of a workgroup may be short.
    Wave
    /// All threads of a workgroup (a block).
    Workgroup
    /// All threads of a launch. Only a cooperative launch can synchronise them.
    Grid
}

impl<G: Group> Ctx<'_, G> {
    /// The calling thread's index in the group.
    #[inline(always)]
    pub fn rank(&self) -> usize {
        match G::SCOPE {
            Scope::Thread => 0,
            Scope::Wave => self.lane.lane_id() as usize,
            Scope::Workgroup => self.thread_index(),
            Scope::Grid => self.workgroup_index() * self.workgroup().size() + self.thread_index(),
        }
    }

    /// The number of threads in the group.
    #[inline(always)]
    pub fn size(&self) -> usize {
        let (lane, threads) = (self.lane, self.lane.workgroup_size());
        match G::SCOPE {
            Scope::Thread => 1,
            Scope::Wave => {
                let wave_start = lane.thread_index() - lane.lane_id();
                (threads - wave_start).min(lane.wave_size()) as usize
            }
            Scope::Workgroup => threads as usize,
            Scope::Grid => self.workgroup_count() * threads as usize,
        }
    }

    /// Whether the caller is the group's first thread.
    #[inline(always)]
    pub fn is_leader(&self) -> bool {
        self.rank() == 0
    }

    /// The caller's share of `0..count` when the threads of the group take turns.
    #[inline(always)]
    pub fn share(&self, count: usize) -> impl Iterator<Item = usize> + use<G> {
        self.turn().share(count)
    }

    /// Waits for all threads of the group, on this PE only. What each wrote before is then visible
    /// to all of them.
    #[inline(always)]
    #[track_caller]
    pub fn sync_threads(&self) {
        self.lane.keep_step(match G::SCOPE {
            Scope::Thread => Point::Call,
            _ => Point::Barrier,
        });
        match G::SCOPE {
            Scope::Thread => {}
            Scope::Wave => self.lane.sync_wave(self.wave_mask()),
            Scope::Workgroup => self.lane.sync_workgroup(),
            Scope::Grid => self.sync_grid(),
        }
    }

    /// The first half of a [`sync_threads`](Self::sync_threads), which must follow. It returns a
    /// turn to the threads of the first workgroup, after all that the whole group did before. That
    /// spares a grid one of the two barriers around work that a few threads do for all.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn gather_in_first_workgroup(&self) -> Option<Turn> {
        if G::SCOPE != Scope::Grid || self.lane.is_host_thread() {
            self.sync_threads();
            return Some(self.turn());
        } else if self.workgroup_index() != 0 {
            return None;
        }
        if self.thread_index() == 0 {
            let others = self.lane.workgroup_count() - 1;
            self.await_grid(|word| word & !FLIP == others);
        }
        self.lane.sync_workgroup();
        Some(self.workgroup().turn())
    }

    /// Like [`sync_threads`](Self::sync_threads), and gives every thread the leader's `value`.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn broadcast_from_leader(&self, value: u64) -> u64 {
        let slot = match G::SCOPE {
            _ if self.lane.is_host_thread() => return value,
            Scope::Thread => return value,
            Scope::Wave => {
                self.sync_threads();
                return self.lane.shuffle(self.wave_mask(), value, 8, 0);
            }
            Scope::Workgroup => self.lane.workgroup_memory(),
            Scope::Grid => self.grid_barrier() + 8,
        } as *mut u64;
        if self.is_leader() {
            // SAFETY: the word is reserved for this, and the barriers keep readers apart.
            unsafe { slot.write_volatile(value) };
        }
        self.sync_threads();
        // SAFETY: as above.
        let value = unsafe { slot.read_volatile() };
        self.sync_threads();
        value
    }

    /// Runs `work` in the leader, after all that the group did before, and gives every thread the
    /// result. Its context names the job's PEs, and its fetches are ordered.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn by_leader(&self, work: impl FnOnce(&Ctx) -> u64) -> u64 {
        let mut plain = self.thread();
        (plain.team, plain.fetch_order) = (None, arch::Order::Acquire);
        self.sync_threads();
        // A closure cannot pass its caller's place on.
        self.tell(Location::caller(), Event::Call);
        self.broadcast_from_leader(if self.is_leader() { work(&plain) } else { 0 })
    }

    /// The calling thread's wave among the group's.
    #[inline(always)]
    pub(crate) fn crew(&self) -> Crew {
        let lane = self.lane;
        let (wave, waves) = (
            lane.thread_index() / lane.wave_size(),
            lane.workgroup_size().div_ceil(lane.wave_size()),
        );
        let (mask, wave, waves) = match G::SCOPE {
            Scope::Thread => (LaneMask(1 << lane.lane_id()), 0, 1),
            Scope::Wave => (self.wave_mask(), 0, 1),
            Scope::Workgroup => (self.wave_mask(), wave, waves),
            Scope::Grid => (
                self.wave_mask(),
                lane.workgroup_index() * waves + wave,
                lane.workgroup_count() * waves,
            ),
        };
        Crew { mask, wave, waves }
    }

    /// The lanes that make this call at once, each as a group of its own, and cannot get ahead of
    /// each other. Without lock-step there are none beside the caller.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn rivals_in_step(&self) -> Option<Lanes<'_>> {
        match G::SCOPE == Scope::Thread && self.lane.lock_step() {
            true => Some(Lanes::active(self.lane, 0)),
            false => None,
        }
    }

    /// Whether the group can have threads of several workgroups.
    pub(crate) const SPANS_WORKGROUPS: bool = matches!(G::SCOPE, Scope::Grid);

    #[inline(always)]
    fn wave_mask(&self) -> LaneMask {
        LaneMask::first(self.wave().size() as u32)
    }

    #[inline(always)]
    #[track_caller]
    fn grid_barrier(&self) -> usize {
        require(self.state.grid_barrier != 0, Cause::NotCooperative, []);
        self.state.grid_barrier
    }

    #[inline(always)]
    #[track_caller]
    fn sync_grid(&self) {
        if self.lane.is_host_thread() {
            return;
        }
        let (word, others) = (self.grid_barrier(), self.lane.workgroup_count() - 1);
        self.lane.sync_workgroup();
        if self.thread_index() == 0 {
            let first = self.workgroup_index() == 0;
            // SAFETY: the launch's own word of the heap's control area.
            let before = unsafe { arch::grid_arrive(word, if first { FLIP - others } else { 1 }) };
            self.await_grid(|word| (word ^ before) & FLIP != 0);
        }
        self.lane.sync_workgroup();
    }

    #[inline(always)]
    #[track_caller]
    fn await_grid(&self, is_awaited: impl Fn(u32) -> bool) {
        let word = self.grid_barrier();
        let attempt = || {
            // SAFETY: the launch's own word of the heap's control area.
            let is_over = is_awaited(unsafe { arch::grid_poll(word) });
            is_over.then_some(()).ok_or(())
        };
        self.spin_until(Location::caller(), |()| Wait::plain(Kind::Grid), attempt);
    }
}

impl Ctx<'_, Workgroup> {
    /// Like [`sync_threads`](Self::sync_threads), and returns how many threads passed `true`.
    #[inline(always)]
    #[track_caller]
    pub fn sync_threads_count(&self, predicate: bool) -> usize {
        self.lane.count_workgroup(predicate) as usize
    }

    /// Like [`sync_threads`](Self::sync_threads), and returns whether all threads passed `true`.
    #[inline(always)]
    #[track_caller]
    pub fn sync_threads_and(&self, predicate: bool) -> bool {
        self.sync_threads_count(!predicate) == 0
    }

    /// Like [`sync_threads`](Self::sync_threads), and returns whether any thread passed `true`.
    #[inline(always)]
    #[track_caller]
    pub fn sync_threads_or(&self, predicate: bool) -> bool {
        self.sync_threads_count(predicate) != 0
    }
}
