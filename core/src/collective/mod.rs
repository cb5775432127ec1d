//! Operations that all PEs of a team take part in.
//!
//! Small ones among a few mapped PEs take one hop through [`mailbox`]es. All others read and write
//! the users' buffers directly between two barriers, so they need no scratch memory. The choice
//! depends only on the arguments, never on the group, so PEs may call from different scopes.

mod barrier;
mod exchange;
mod mailbox;
mod reduce;
mod variable;

pub use variable::Extent;

use crate::fault::{Cause, require};
use crate::{Ctx, Group, SymSlice, Team};

/// Ends the job if the buffers overlap, unless `source` starts `alias` bytes into `dest` (or before
/// it, if negative).
#[inline(always)]
#[track_caller]
fn require_apart(dest: SymSlice<u8>, source: SymSlice<u8>, aliases: &[isize]) {
    let (to, from) = (dest.offset(), source.offset());
    let apart = dest.is_empty()
        || source.is_empty()
        || to + dest.len() <= from
        || from + source.len() <= to;
    require(
        apart || aliases.contains(&(from.wrapping_sub(to) as isize)),
        Cause::Overlap,
        [to, from],
    );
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
        self.sync(team);
        work();
        self.barrier(team);
    }

    /// Zeroes this PE's `words`, without synchronising the group.
    #[inline(always)]
    pub(crate) fn clear(&self, words: SymSlice<u64>) {
        self.share(words.len())
            .for_each(|i| self.local(words).set(i, 0));
    }
}
