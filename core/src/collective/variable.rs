//! Collectives in which each PE chooses how much it sends.

use bytemuck::{Pod, Zeroable};

use super::After;
use super::require_apart;
use crate::observe::{Collective, Kind};
use crate::rma::{Local, require_room};
use crate::transport::Completion;
use crate::{Ctx, Group, SymSlice, Team};

/// A run of elements in a buffer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Extent {
    /// The index of the first.
    pub start: usize,
    /// How many.
    pub len: usize,
}

// SAFETY: two integers.
unsafe impl Zeroable for Extent {}
// SAFETY: as above.
unsafe impl Pod for Extent {}

impl<G: Group> Ctx<'_, G> {
    /// Puts every PE's `source`, of any length, into `dest` in the order of their ranks, and returns
    /// the total length.
    #[inline]
    #[track_caller]
    pub fn collect<T: Pod>(&self, team: Team, dest: SymSlice<T>, source: SymSlice<T>) -> usize {
        // In bytes, since a PE that calls from a stream knows no types.
        let notice = team.slot().notice().cast::<Extent>();
        if self.is_leader() {
            self.local(notice).set(
                0,
                Extent {
                    start: source.offset(),
                    len: source.len() * size_of::<T>(),
                },
            );
        }
        let sent = |ctx: &Ctx, rank| {
            let Extent { start, len } = ctx.g(notice.at(0), rank);
            self.symmetric(
                self.state.heap.wrapping_add(start) as *const T,
                len / size_of::<T>(),
            )
        };
        let call = |len| {
            let call = Collective::new(Kind::Collect, team);
            call.moving(dest.slice(..len).cast(), source.cast(), 0)
        };
        let total = self
            .announce(|| call(0))
            .gather(team, dest, source, sent, |_, _| {});
        self.conclude(|| call(total));
        total
    }

    /// Sends the elements `sends[i]` of `source` to rank `i`. `dest` gets what arrives, packed in
    /// the order of the senders, and `receives[i]` says where rank `i`'s is. Returns the total.
    ///
    /// No PE needs to know beforehand how much it gets, but too short a `dest` ends the job.
    #[inline]
    #[track_caller]
    pub fn alltoallv<T: Pod>(
        &self,
        team: Team,
        (dest, receives): (SymSlice<T>, SymSlice<Extent>),
        (source, sends): (SymSlice<T>, SymSlice<Extent>),
    ) -> usize {
        self.alltoallv_in_units(team, (dest, receives), (source, sends), 1)
    }

    /// Like `alltoallv`, with extents that count `unit` elements each. For callers without types.
    #[doc(hidden)]
    #[inline]
    #[track_caller]
    pub fn alltoallv_in_units<T: Pod>(
        &self,
        team: Team,
        (dest, receives): (SymSlice<T>, SymSlice<Extent>),
        (source, sends): (SymSlice<T>, SymSlice<Extent>),
        unit: usize,
    ) -> usize {
        let (pes, unit) = (team.size as usize, unit.max(1));
        require_room(pes, sends.len().min(receives.len()));
        require_apart(receives.slice(..pes).cast(), sends.slice(..pes).cast());
        let sent = |ctx: &Ctx, rank| {
            let Extent { start, len } = ctx.g(sends.at(team.rank as usize), rank);
            source.slice(start.saturating_mul(unit)..start.saturating_add(len).saturating_mul(unit))
        };
        let arrived = |rank: u32, Extent { start, len }| {
            self.local(receives).set(
                rank as usize,
                Extent {
                    start: start / unit,
                    len: len / unit,
                },
            );
        };
        let call = |len| {
            let call = Collective::new(Kind::Alltoallv, team);
            call.moving(dest.slice(..len).cast(), sends.slice(..pes).cast(), 0)
        };
        let total = self
            .announce(|| call(0))
            .gather(team, dest, source, sent, arrived);
        self.conclude(|| call(total));
        total / unit
    }

    /// Packs what each rank has `sent` into `dest`, and tells the leader where each has `arrived`.
    #[inline(always)]
    #[track_caller]
    fn gather<'s, T: Pod>(
        &self,
        team: Team,
        dest: SymSlice<T>,
        own: SymSlice<T>,
        sent: impl Fn(&Ctx, u32) -> SymSlice<'s, T>,
        arrived: impl Fn(u32, Extent),
    ) -> usize {
        let (ctx, mut total) = (self.within(team), 0);
        self.barrier_out_of_line(team, After::Stores);
        for rank in 0..team.size {
            let source = if self.maps(team) {
                sent(&ctx.thread(), rank)
            } else {
                self.slice_from_leader(|| sent(&ctx.thread(), rank))
            };
            require_room(total + source.len(), dest.len());
            let place = dest.slice(total..total + source.len());
            require_apart(place.cast(), own.cast());
            // SAFETY: the destination is in the heap, and the barrier completes the get.
            unsafe {
                ctx.get_part(
                    place.span(self.state.heap),
                    source,
                    rank,
                    Completion::OnQuiet,
                )
            };
            if self.is_leader() {
                arrived(
                    rank,
                    Extent {
                        start: total,
                        len: source.len(),
                    },
                );
            }
            total += source.len();
        }
        self.barrier_out_of_line(team, After::Operations);
        total
    }

    /// Spares the other threads a trip over the network.
    #[inline(always)]
    #[track_caller]
    fn slice_from_leader<'s, T: Pod>(
        &self,
        find: impl FnOnce() -> SymSlice<'s, T>,
    ) -> SymSlice<'s, T> {
        let found = self.is_leader().then(find);
        let share = |word: Option<usize>| self.broadcast_from_leader(word.unwrap_or(0) as u64);
        let offset = share(found.map(SymSlice::offset)) as usize;
        // SAFETY: the leader's slice.
        unsafe { SymSlice::from_offset(offset, share(found.map(SymSlice::len)) as usize) }
    }
}
