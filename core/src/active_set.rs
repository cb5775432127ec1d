//! Teams for OpenSHMEM's active sets, whose members meet without the other PEs.

use crate::control::TEAM_SLOTS;
use crate::{Cmp, Ctx, SymSlice, Team, TeamError};

/// The most children of a member in the tree.
const FAN_OUT: u32 = 8;

/// The `size` PEs `start`, `start + stride`, ... of the job, and memory in which they can meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActiveSet<'a> {
    /// The first member.
    pub start: u32,
    /// The distance between members.
    pub stride: i32,
    /// The number of members.
    pub size: u32,
    /// [`ActiveSet::SYNC_WORDS`] words that hold zeros on every member, and that no other set is
    /// using. They hold zeros again after each call.
    pub sync: SymSlice<'a, u64>,
}

impl ActiveSet<'_> {
    /// The length of `sync`.
    pub const SYNC_WORDS: usize = 4;
}

impl Ctx<'_> {
    /// Makes a team of `set`, and says whether `vote` holds on every member. All members call it,
    /// and no other PE: that one gets [`TeamError::InvalidRange`].
    #[doc(hidden)]
    #[inline]
    #[track_caller]
    pub fn join_active_set(&self, set: ActiveSet, vote: bool) -> Result<(Team, bool), TeamError> {
        let members = self.world().subset(set.start, set.stride, set.size)?;
        let members = members.ok_or(TeamError::InvalidRange)?;
        let on_any_pe = |shmem: &Ctx, bits| or_over_tree(&shmem.within(members), set.sync, bits);
        // Sets that meet at the same time have different words.
        let step = 1 + (set.sync.offset() / 8) as u32 % (TEAM_SLOTS - 1);
        let plain = self.unobserved();
        let slot = plain.claim_slot(true, step, on_any_pe)?;
        let unanimous = on_any_pe(&plain, (!vote).into()) == 0;
        Ok((self.settle(members, slot), unanimous))
    }
}

/// Ors `bits` over the context's team. A member clears its words before it answers whoever writes
/// them, so one call can follow another at once.
#[inline]
#[track_caller]
fn or_over_tree(shmem: &Ctx, sync: SymSlice<u64>, bits: u64) -> u64 {
    let (me, upward, downward) = (shmem.my_pe(), sync.part(0, 2), sync.part(1, 2));
    let send = |words: SymSlice<u64>, bits, rank| {
        shmem.or(words.at(0), bits, rank);
        shmem.fence();
        shmem.inc(words.at(1), rank);
    };
    let receive = |words: SymSlice<u64>, senders: usize| {
        shmem.wait_until(words.at(1), Cmp::Ge, senders as u64);
        shmem.swap(words.at(1), 0, me);
        let bits = shmem.swap(words.at(0), 0, me);
        shmem.fence();
        bits
    };
    let first = me.saturating_mul(FAN_OUT).saturating_add(1);
    let children = first..first.saturating_add(FAN_OUT).min(shmem.n_pes());
    let mut all = bits | receive(upward, children.len());
    if me > 0 {
        send(upward, all, (me - 1) / FAN_OUT);
        all = receive(downward, 1);
    }
    children.for_each(|child| send(downward, all, child));
    shmem.quiet();
    all
}
