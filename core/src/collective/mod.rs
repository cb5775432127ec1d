//! Operations that all PEs of a team take part in.
//!
//! Small ones among a few mapped PEs take one hop through [`mailbox`]es. Other mapped ones access the
//! users' buffers directly between two barriers, and the rest use the [`network`]. CPUs save meetings
//! by [`staging`]. The choice depends only on the arguments, never on the group, so PEs may call from different scopes.

mod barrier;
mod exchange;
mod heaps;
mod mailbox;
mod network;
mod network_reduce;
mod reduce;
mod slice;
mod staging;
mod tiles;
mod variable;

pub(crate) use barrier::After;
pub use variable::Extent;

use crate::fault::{Cause, require};
use crate::turn::Turn;
use crate::{Cells, Ctx, Group, SymSlice, Team};

/// Ends the job if the buffers overlap.
#[inline(always)]
#[track_caller]
fn require_apart(dest: SymSlice<u8>, source: SymSlice<u8>) {
    let (to, from) = (dest.offset(), source.offset());
    let apart = to.max(from) >= (to + dest.len()).min(from + source.len());
    require(apart, Cause::Overlap, [to, from]);
}

/// The length of each PE's equal part of `len` elements.
#[inline(always)]
#[track_caller]
fn equal_part(len: usize, team: Team) -> usize {
    let pes = team.size as usize;
    require(
        pes != 0 && len.is_multiple_of(pes),
        Cause::Indivisible,
        [len, pes],
    );
    len / pes
}

impl<G: Group> Ctx<'_, G> {
    /// Runs `work` once every PE's buffers are ready, and returns once no PE uses them any more.
    #[inline(always)]
    #[track_caller]
    fn between_barriers(&self, team: Team, work: impl FnOnce()) {
        self.barrier_out_of_line(team, After::Stores);
        work();
        self.barrier_out_of_line(team, After::Operations);
    }

    /// Ends a collective of a mapped team. Peers that read a staged copy need not be waited for.
    #[inline(always)]
    #[track_caller]
    fn part(&self, team: Team, after: After, is_staged: bool) {
        match is_staged {
            true => self.sync_threads(),
            false => self.meet_around(team, after, || ()),
        }
    }
}

/// Zeroes a thread's share of `words`.
#[inline(never)]
pub(crate) fn clear(turn: Turn, words: Cells<u64>) {
    turn.share(words.len()).for_each(|i| words.set(i, 0));
}
