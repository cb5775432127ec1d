//! Sets of PEs, and their arithmetic.

use bytemuck::{Pod, Zeroable};

use crate::arch::Order;
use crate::control::Slot;
use crate::fault::{Cause, require};
use crate::{Ctx, Group, KernelArg};

/// A set of PEs that collectives run on, as one of its members sees it. Its members have the ranks
/// `0..n_pes()`.
///
/// A team made on the host can be passed to kernels, and the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(C)]
pub struct Team {
    /// The job's number for rank 0.
    pub(crate) start: u32,
    /// Never 0.
    pub(crate) stride: i32,
    pub(crate) size: u32,
    pub(crate) rank: u32,
    pub(crate) slot: u32,
    /// What this PE's slot says while the team lives.
    pub(crate) generation: u32,
}

// SAFETY: six integers. Nothing unsafe rests on their values: PEs and slots are checked on use.
unsafe impl Zeroable for Team {}
// SAFETY: as above.
unsafe impl Pod for Team {}

impl Team {
    /// The slots of the world and of the shared team.
    pub(crate) const PREDEFINED: u64 = 0b11;

    /// The world and the shared team of PE `my_pe`. For runtimes; users have [`Ctx::world`] and
    /// [`Ctx::shared`].
    #[doc(hidden)]
    #[inline(always)]
    pub fn predefined(state: &crate::device::State) -> [Self; 2] {
        let world = Self {
            start: 0,
            stride: 1,
            size: state.n_pes,
            rank: state.my_pe,
            slot: 0,
            generation: 0,
        };
        let (start, size) = match state.mapped_pes {
            0 => (state.my_pe, 1),
            mapped => (state.first_mapped, mapped),
        };
        let shared = Self {
            start,
            size,
            rank: state.my_pe - start,
            ..world
        };
        [world, Self { slot: 1, ..shared }]
    }

    /// This PE's rank.
    #[inline(always)]
    pub fn my_pe(self) -> u32 {
        self.rank
    }

    /// The number of members.
    #[inline(always)]
    pub fn n_pes(self) -> u32 {
        self.size
    }

    /// The rank in `other` of this team's member `rank`, if there is one and it is in both.
    #[inline]
    pub fn translate(self, rank: u32, other: Self) -> Option<u32> {
        (rank < self.size).then(|| other.rank_of(self.pe(rank)))?
    }

    /// The job's number for `rank`.
    #[inline(always)]
    pub(crate) fn pe(self, rank: u32) -> u32 {
        self.start
            .wrapping_add_signed((rank as i32).wrapping_mul(self.stride))
    }

    /// Like `pe`, and ends the job if there is no such rank.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn checked_pe(self, rank: u32) -> u32 {
        require(
            rank < self.size,
            Cause::NoSuchPe,
            [rank as usize, self.size as usize],
        );
        self.pe(rank)
    }

    #[inline]
    pub(crate) fn rank_of(self, pe: u32) -> Option<u32> {
        let distance = pe.wrapping_sub(self.start) as i32;
        let rank = u32::try_from(distance.checked_div(self.stride)?).ok()?;
        (rank < self.size && self.pe(rank) == pe).then_some(rank)
    }

    /// The rank `distance` after this PE's, and around.
    #[inline(always)]
    pub(crate) fn ahead(self, distance: u32) -> u32 {
        let left = self.size.wrapping_sub(self.rank);
        if distance < left {
            self.rank + distance
        } else {
            distance - left
        }
    }

    #[inline(always)]
    pub(crate) fn slot(self) -> Slot {
        Slot::new(self.slot)
    }
}

impl<G: Group> Ctx<'_, G> {
    /// All PEs of the job.
    #[inline(always)]
    pub fn world(&self) -> Team {
        Team::predefined(&self.state)[0]
    }

    /// The PEs whose heaps [`peer`](Ctx::peer) can reach, or else this PE alone.
    #[inline(always)]
    pub fn shared(&self) -> Team {
        Team::predefined(&self.unobserved().state)[1]
    }

    /// Ends the job if `team` was destroyed or never made, since its slot may be another's by now.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn require_alive(&self, team: Team) {
        let generation = match team.slot < Team::PREDEFINED.count_ones() {
            true => 0,
            false => self.read_own(team.slot().generation(), Order::Relaxed),
        };
        let is_alive = team.rank < team.size && generation == team.generation;
        require(is_alive, Cause::DeadTeam, []);
    }

    /// The team by whose ranks this context names PEs.
    #[inline(always)]
    pub fn team(&self) -> Team {
        self.team.unwrap_or(self.world())
    }

    /// This context, naming PEs by their ranks in `team`. [`my_pe`](Ctx::my_pe) and
    /// [`n_pes`](Ctx::n_pes) follow, and so do contexts created from it.
    #[inline(always)]
    pub fn within(&self, team: Team) -> Self {
        let mut within = *self;
        within.team = Some(team);
        within
    }
}
