//! Shorter ways for CPUs, through a team's scratch memory.
//!
//! A PE that has copied its data there is free of its source, so it need not wait until the others
//! have read it. The halves of the scratch memory take turns, and all PEs meet whenever the turn
//! changes. So when one writes a half again, the others have long read it. Between two meetings,
//! broadcasts fill what is left of the half, and their roots wait for nobody.

use core::panic::Location;

use super::After;
use super::exchange::Plan;
use super::network::{Boxes, FIRST_ROOT, HALF};
use crate::arch::{self, Fence, Order};
use crate::control::MAILBOX_PES;
use crate::long_wait::{Kind, Wait};
use crate::{Cmp, Ctx, Group, Signal, SymSlice, Team};

/// A GPU's fence takes as long as a meeting, so it would gain nothing.
pub(super) const IS_USED: bool = !arch::IS_GPU;

/// Broadcasts share no cache line, since one is written while another is read.
const LINE: usize = 64;

/// The signal in which a PE of a mapped team shows the number of its last broadcast.
const SHOWN: usize = 0;

/// Beyond this, the extra copy costs a mapped team more than the meeting that it saves. A pair's
/// meeting is as quick as any copy between two cores.
#[inline(always)]
fn most_bytes(team: Team) -> usize {
    4096 * (team.size as usize).saturating_sub(2).min(2)
}

impl<G: Group> Ctx<'_, G> {
    /// Whether a mapped team should [`stage`](Self::stage) this source.
    #[inline(always)]
    pub(super) fn stages(&self, team: Team, source: SymSlice<u8>) -> bool {
        IS_USED && source.len() <= most_bytes(team)
    }

    /// Returns a copy of `source`, which the others may read once the team has met.
    #[inline(always)]
    #[track_caller]
    pub(super) fn stage(&self, team: Team, source: SymSlice<u8>) -> SymSlice<'static, u8> {
        let half = self.change_halves(team, source.len()) as usize % 2;
        let copy = Boxes::half(team, half, source.len()).at(0);
        self.copy_own(copy, source);
        copy
    }

    /// Counts a change of halves, after which the first `bytes` are taken. The team must meet next.
    #[inline(always)]
    #[track_caller]
    pub(super) fn change_halves(&self, team: Team, bytes: usize) -> u64 {
        if IS_USED {
            self.sync_threads();
            if self.is_leader() {
                self.write_own(team.slot().filled(), bytes.next_multiple_of(LINE) as u64);
            }
        }
        self.count_up(team, team.slot().halves(), 1)
    }

    /// Whether a broadcast should go [ahead](Self::broadcast_ahead).
    #[inline(always)]
    pub(super) fn goes_ahead(&self, team: Team, bytes: usize) -> bool {
        IS_USED
            && match self.maps(team) {
                true => bytes <= (2 * most_bytes(team)).max(1024),
                false => bytes <= HALF / 2 && team.size <= MAILBOX_PES,
            }
    }

    /// The root leaves the data in its own scratch memory if the others can read it there, and
    /// else sends it to theirs.
    #[inline(always)]
    #[track_caller]
    pub(super) fn broadcast_ahead(&self, team: Team, plan: Plan, root: u32) {
        let (number, place) = self.make_room(team, plan.bytes);
        let (dest, source) = (plan.dest_for(root), plan.source_for(root, root));
        if team.rank == root {
            self.announce_broadcast(team, number, place, source);
            if plan.delivers(root, root) {
                self.copy_own(dest, source);
            }
        } else if self.maps(team) {
            let heap = self.heaps(team).of(root);
            if self.is_leader() {
                self.thread().await_root(team, number, heap);
            }
            self.sync_threads();
            let to = self.state.heap + dest.offset();
            // SAFETY: parts of two members' heaps, of the same length.
            unsafe { self.copy(to, heap + place.offset(), plan.bytes) };
            self.sync_threads();
        } else {
            let signal = team.slot().signal(FIRST_ROOT + root as usize);
            self.wait_until(signal, Cmp::Ge, number);
            self.copy_own(dest, place);
        }
    }

    /// Returns the broadcast's number and its place.
    #[inline(always)]
    #[track_caller]
    fn make_room(&self, team: Team, bytes: usize) -> (u64, SymSlice<'static, u8>) {
        let (slot, room) = (team.slot(), bytes.next_multiple_of(LINE));
        self.sync_threads();
        self.require_alive(team);
        if self.read_own(slot.filled(), Order::Relaxed) as usize + room > HALF {
            let ctx = *self;
            ctx.meet_in_next_half(team, 0);
        }
        let [number, half, start] = [slot.broadcasts(), slot.halves(), slot.filled()]
            .map(|word| self.read_own(word, Order::Relaxed));
        self.sync_threads();
        if self.is_leader() {
            self.write_own(slot.broadcasts(), number + 1);
            self.write_own(slot.filled(), start + room as u64);
        }
        let (half, start) = (Boxes::half(team, half as usize % 2, HALF), start as usize);
        (number + 1, half.at(0).slice(start..start + bytes))
    }

    /// Returns the half, whose first `bytes` are this PE's to use until the next meeting.
    #[inline(never)]
    #[track_caller]
    pub(super) fn meet_in_next_half(&self, team: Team, bytes: usize) -> usize {
        let number = self.change_halves(team, bytes);
        match self.maps(team) {
            true => self.barrier_out_of_line(team, After::Stores),
            false => self.swap_in_half(team, number, Plan::nothing(team)),
        }
        number as usize % 2
    }

    #[inline(always)]
    #[track_caller]
    fn announce_broadcast(&self, team: Team, number: u64, place: SymSlice<u8>, data: SymSlice<u8>) {
        if self.maps(team) {
            self.copy_own(place, data);
            if self.is_leader() {
                arch::fence(Fence::AcquireRelease);
                self.write_own(team.slot().signal(SHOWN), number);
            }
            return self.sync_threads();
        }
        let (all, signal) = (self.among(team), FIRST_ROOT + team.rank as usize);
        // The signal also stands for this root's earlier broadcasts.
        all.fence();
        for rank in (1..team.size).map(|distance| team.ahead(distance)) {
            let signal = team.slot().signal(signal);
            all.put_signal(place, data, signal, Signal::Set(number), rank);
        }
    }
}

impl Ctx<'_> {
    /// Waits until the root, whose heap is at `heap`, shows broadcast `number`.
    #[inline(always)]
    #[track_caller]
    fn await_root(&self, team: Team, number: u64, heap: usize) {
        let (slot, root) = (team.slot(), heap as u64);
        let [seen, seen_at] = slot.last_seen();
        // A PE that lags leaves the line alone that the root keeps writing.
        if self.read_own(seen_at, Order::Relaxed) == root
            && self.read_own(seen, Order::Relaxed) >= number
        {
            return;
        }
        let describe = |()| Wait::plain(Kind::Mail);
        let shown = self.spin_until(Location::caller(), describe, || {
            // SAFETY: an aligned word of the root's control area.
            let shown =
                unsafe { arch::load(heap + slot.signal(SHOWN).offset(), 8, Order::Acquire) };
            (shown >= number).then_some(shown).ok_or(())
        });
        self.write_own(seen, shown);
        self.write_own(seen_at, root);
    }
}
