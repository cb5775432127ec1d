//! Barriers between PEs.

use crate::arch::{self, Fence, Order, in_registers};
use crate::observe::{Collective, Kind};
use crate::transport::{Amo, AmoOp, ContextId};
use crate::turn::Turn;
use crate::{Cmp, Ctx, Group, Team};

/// Each round tells up to `RADIX - 1` PEs, so up to `RADIX` PEs meet in one hop.
pub(super) const RADIX: u64 = 8;

/// What a PE has done when the others hear that it has arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum After {
    /// It has read their buffers. On a GPU that needs no fence, which is most of a barrier's time:
    /// threads that have stored what they loaded are [done reading](arch::finish_reads).
    Reads,
    /// Its stores are visible too.
    Stores,
    /// The context's operations are complete too.
    Operations,
}

/// Collectives. One group on each PE of the team makes the call, with the same arguments, and the
/// calls on one team come in the same order on all its PEs. Calls on different teams may run at the
/// same time.
///
/// A source must be ready on the calling PE, and the destination is complete there on return. Other
/// PEs need not be ready beforehand. Buffers that overlap in a way that a method does not allow end
/// the job.
impl<G: Group> Ctx<'_, G> {
    /// A [`barrier`](Self::barrier) of all PEs.
    #[inline(always)]
    #[track_caller]
    pub fn barrier_all(&self) {
        self.barrier(self.world());
    }

    /// Completes the group's operations on this context, and waits until all PEs of `team` have
    /// done so.
    #[inline(always)]
    #[track_caller]
    pub fn barrier(&self, team: Team) {
        let call = || Collective::new(Kind::Barrier, team);
        self.announce(call).meet(team, After::Operations);
        self.conclude(call);
    }

    /// Waits for all PEs of `team`. Their earlier stores are then visible, but their puts and
    /// atomics need not be complete.
    #[inline(always)]
    #[track_caller]
    pub fn sync(&self, team: Team) {
        let call = || Collective::new(Kind::Sync, team);
        self.announce(call).meet(team, After::Stores);
        self.conclude(call);
    }

    /// The context for a collective's own messages to the ranks of `team`.
    #[inline(always)]
    pub(super) fn among(&self, team: Team) -> Self {
        let mut among = self.within(team);
        among.id = ContextId::COLLECTIVES;
        among
    }

    #[inline(always)]
    #[track_caller]
    fn meet(&self, team: Team, after: After) {
        self.meet_with::<true>(team, after, || ());
    }

    /// A barrier within a collective on a mapped team. The group runs `meanwhile` once all its
    /// threads have arrived, and is not synchronised after it. The other PEs do not wait for it.
    #[inline(always)]
    #[track_caller]
    pub(super) fn meet_around(&self, team: Team, after: After, meanwhile: impl FnOnce()) {
        self.meet_with::<false>(team, after, meanwhile);
    }

    /// A barrier for paths that have many, and share one copy.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn barrier_out_of_line(&self, team: Team, after: After) {
        if self.gather_in_first_workgroup().is_some() && self.is_leader() {
            self.thread().meet_out_of_line(team, after);
        }
        self.sync_threads();
    }

    /// A few mapped PEs take the one round of [`Ctx::meet_in_rounds`] with a thread for each peer
    /// and as few instructions as can be: a lone wave needs as long for a hundred as for the hop.
    #[inline(always)]
    #[track_caller]
    fn meet_with<const INLINES_ROUNDS: bool>(
        &self,
        team: Team,
        after: After,
        meanwhile: impl FnOnce(),
    ) {
        let (slot, one) = (team.slot(), self.thread());
        let is_one_hop = u64::from(team.size) <= RADIX
            && (self.state.maps_all() || after != After::Operations && self.maps(team));
        match self.gather_in_first_workgroup() {
            Some(turn) if is_one_hop => one.tell_all(team, after, turn),
            Some(turn) if turn.rank == 0 && INLINES_ROUNDS => one.meet_in_rounds(team, after),
            // Only a copy goes on the stack.
            Some(turn) if turn.rank == 0 => self.thread().meet_out_of_line(team, after),
            _ => {}
        }
        // The other workgroups of a grid have not waited for anything yet.
        let afterwards = match Self::SPANS_WORKGROUPS {
            true => Some(meanwhile),
            false => {
                meanwhile();
                None
            }
        };
        if is_one_hop && self.is_leader() {
            let entered = self.read_own(slot.barriers(), Order::Relaxed) + 1;
            one.wait_until(
                slot.arrivals(0),
                Cmp::Ge,
                entered * u64::from(team.size - 1),
            );
            self.write_own(slot.barriers(), entered);
        }
        self.sync_threads();
        if let Some(work) = afterwards {
            work();
        }
    }
}

impl Ctx<'_> {
    #[inline(always)]
    #[track_caller]
    fn tell_all(&self, team: Team, after: After, turn: Turn) {
        let (heaps, mut distance) = (self.heaps(team), turn.rank as u32 + 1);
        if distance > team.size {
            return;
        }
        self.require_alive(team);
        let cell = |distance| heaps.of(team.ahead(distance)) + team.slot().arrivals(0).offset();
        let mut next = cell(distance);
        if after != After::Reads || !arch::IS_GPU {
            arch::fence(Fence::AcquireRelease);
        }
        while distance < team.size {
            // SAFETY: a word of a member's control area.
            unsafe { arch::update(next, Amo::new(AmoOp::Add, 1_u64)) };
            distance += turn.size as u32;
            next = cell(distance);
        }
    }

    #[inline(never)]
    #[track_caller]
    fn meet_out_of_line(&self, team: Team, after: After) {
        in_registers(self).meet_in_rounds(team, after);
    }

    #[inline(always)]
    #[track_caller]
    fn meet_in_rounds(&self, team: Team, after: After) {
        if after == After::Operations {
            self.drain_network();
        }
        self.among(team).disseminate(team);
    }

    /// Counters only grow, so nothing is reset and the order in which increments arrive does not
    /// matter: one that is early proves that all PEs had arrived.
    #[inline(always)]
    #[track_caller]
    fn disseminate(&self, team: Team) {
        let (slot, size) = (team.slot(), u64::from(team.size));
        let entered = self.read_own(slot.barriers(), Order::Relaxed) + 1;
        self.require_alive(team);
        arch::fence(Fence::AcquireRelease);
        let (mut step, mut round) = (1, 0);
        loop {
            let (arrivals, mut told) = (slot.arrivals(round), 0);
            while told < RADIX - 1 && (told + 1) * step < size {
                told += 1;
                let route = self.route(arrivals.offset(), team.ahead((told * step) as u32));
                route.update_alone(Amo::new(AmoOp::Add, 1_u64));
            }
            self.wait_until(arrivals, Cmp::Ge, entered * told);
            (step, round) = (step * RADIX, round + 1);
            if step >= size {
                break;
            }
            arch::fence(Fence::AcquireRelease);
        }
        self.write_own(slot.barriers(), entered);
    }
}
