//! Barriers between PEs.

use crate::arch::{self, Fence, Order};
use crate::transport::{Amo, AmoOp};
use crate::{Cmp, Ctx, Group, Team};

/// Each round tells up to `RADIX - 1` PEs, so up to `RADIX` PEs meet in one hop.
const RADIX: u32 = 8;

impl<G: Group> Ctx<'_, G> {
    /// Completes the group's operations on this context, and waits until all PEs have done so. One
    /// group of each PE calls it.
    #[inline(always)]
    #[track_caller]
    pub fn barrier_all(&self) {
        self.sync_threads();
        if self.is_leader() {
            if let Some(host) = self.network() {
                crate::route::succeed(host.transport.quiet(self.id));
            }
            self.thread().meet(self.world());
        }
        self.sync_threads();
    }
}

impl Ctx<'_> {
    /// A dissemination barrier. Counters only grow, so nothing is reset and the order in which
    /// increments arrive does not matter: one that is early proves that all PEs had arrived.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn meet(&self, team: Team) {
        let slot = team.slot();
        // Issued first, so that its latency hides behind the fence's.
        let entered = self.read_own(slot.barriers(), Order::Relaxed) + 1;
        let (size, mut reach, mut round) = (u64::from(team.size), 1_u64, 0);
        loop {
            arch::fence(Fence::AcquireRelease);
            let (mut distance, mut told) = (reach, 0);
            reach *= u64::from(RADIX);
            let step = distance;
            while distance < size.min(reach) {
                let ahead = u64::from(team.rank) + distance;
                let rank = if ahead < size { ahead } else { ahead - size };
                let route = self.route(slot.arrivals(round).offset(), team.pe(rank as u32));
                route.update_alone(Amo::new(AmoOp::Add, 1_u64));
                (distance, told) = (distance + step, told + 1);
            }
            self.wait_until(slot.arrivals(round), Cmp::Ge, entered * told);
            if reach >= size {
                break;
            }
            round += 1;
        }
        self.local(slot.barriers().as_slice()).set(0, entered);
    }
}
