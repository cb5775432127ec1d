//! Barriers between PEs.

use crate::arch::{self, Fence, Order};
use crate::observe::{Collective, Kind};
use crate::transport::{Amo, AmoOp, ContextId};
use crate::{Cmp, Ctx, Group, Team};

/// Each round tells up to `RADIX - 1` PEs, so up to `RADIX` PEs meet in one hop.
pub(super) const RADIX: u64 = 8;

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
        let ctx = self.announce(call);
        ctx.sync_threads();
        if ctx.is_leader() {
            ctx.drain_network();
            ctx.thread().among(team).meet(team);
        }
        ctx.sync_threads();
        self.conclude(call);
    }

    /// Waits for all PEs of `team`. Their earlier stores are then visible, but their puts and
    /// atomics need not be complete.
    #[inline(always)]
    #[track_caller]
    pub fn sync(&self, team: Team) {
        let call = || Collective::new(Kind::Sync, team);
        let ctx = self.announce(call);
        ctx.sync_threads();
        if ctx.is_leader() {
            ctx.thread().among(team).meet(team);
        }
        ctx.sync_threads();
        self.conclude(call);
    }

    /// The context for a collective's own messages to the ranks of `team`.
    #[inline(always)]
    pub(super) fn among(&self, team: Team) -> Self {
        let mut among = self.within(team);
        among.id = ContextId::COLLECTIVES;
        among
    }
}

impl Ctx<'_> {
    /// A dissemination barrier. Counters only grow, so nothing is reset and the order in which
    /// increments arrive does not matter: one that is early proves that all PEs had arrived.
    #[inline(always)]
    #[track_caller]
    fn meet(&self, team: Team) {
        let (slot, size) = (team.slot(), u64::from(team.size));
        // Issued first, so that their latency hides behind the fence's.
        let entered = self.read_own(slot.barriers(), Order::Relaxed) + 1;
        let generation = self.read_own(slot.generation(), Order::Relaxed);
        arch::fence(Fence::AcquireRelease);
        team.require_alive(generation);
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
