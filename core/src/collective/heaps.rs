//! Where the heaps of a mapped team are.

use crate::fault::{Cause, require};
use crate::{Ctx, Group, Team};

/// The evenly spaced heaps of a team's members. It is checked once, and not for each access.
#[derive(Clone, Copy)]
pub(super) struct Heaps {
    first: usize,
    step: usize,
}

impl Heaps {
    /// The address of the heap of `rank`. It is mapped if the team has that rank.
    #[inline(always)]
    pub(super) fn of(self, rank: u32) -> usize {
        (self.first).wrapping_add((rank as usize).wrapping_mul(self.step))
    }
}

impl<G: Group> Ctx<'_, G> {
    /// For a team that this context [`maps`](Self::maps). One that no call has made ends the job.
    #[inline(always)]
    #[track_caller]
    pub(super) fn heaps(&self, team: Team) -> Heaps {
        let (state, stride) = (&self.state, i64::from(team.stride));
        let last = i64::from(team.start) + (i64::from(team.size) - 1) * stride;
        let ends_are_mapped =
            state.maps(team.start) && u32::try_from(last).is_ok_and(|pe| state.maps(pe));
        require(
            ends_are_mapped && team.rank < team.size,
            Cause::DeadTeam,
            [],
        );
        Heaps {
            first: state.mapped_heap(team.start),
            step: (stride as usize).wrapping_mul(state.stride),
        }
    }
}
