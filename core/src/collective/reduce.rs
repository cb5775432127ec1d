//! Reductions and scans.
//!
//! The PEs' values are folded from rank 0 up, and in the network's tree by eights, so all PEs get
//! the same bits. In large ones each PE owns a slice of the elements: it alone reads that slice of
//! every source and writes that slice of every destination, which is why they work in place.

use core::ops::Range;

use bytemuck::Pod;

use super::mailbox::{Mailing, chunk_size};
use super::slice::Slice;
use super::{After, equal_part, require_apart, tiles};
use crate::chunk::{CHUNK, Chunk};
use crate::fault::{Cause, require};
use crate::observe::{Collective, Kind};
use crate::rma::require_room;
use crate::turn::Turn;
use crate::{Ctx, Group, Reduction, SymSlice, Team};

/// Slices are multiples of this, so that no two PEs write one cache line.
const SLICE_UNIT: usize = 128;

/// Up to this much from its peers, each PE folds all elements itself, and so saves a fence.
const MOST_BYTES_TO_FOLD_ALONE: usize = 64 << 10;

/// Which of the running results go where.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// The last, on every PE.
    Total,
    /// The last, where each PE's source has a part for each PE.
    OwnTotal,
    /// Each rank gets the one that includes it.
    Inclusive,
    /// Each rank gets the one before it.
    Exclusive,
}

impl Keep {
    fn kind(self) -> Kind {
        match self {
            Self::Total => Kind::Reduce,
            Self::OwnTotal => Kind::ReduceScatter,
            Self::Inclusive => Kind::InclusiveScan,
            Self::Exclusive => Kind::ExclusiveScan,
        }
    }

    /// How many ranks go into this PE's result.
    #[inline(always)]
    pub(super) fn ranks(self, team: Team) -> u32 {
        match self {
            Self::Total | Self::OwnTotal => team.size,
            Self::Inclusive => team.rank + 1,
            Self::Exclusive => team.rank,
        }
    }

    /// The slice of a result of `bytes` that this PE computes.
    #[inline(always)]
    pub(super) fn own_slice(self, team: Team, bytes: usize) -> Range<usize> {
        let each = bytes
            .div_ceil(team.size.max(1) as usize)
            .next_multiple_of(SLICE_UNIT);
        let start = bytes.min(team.rank as usize * each);
        match self {
            Self::OwnTotal => 0..bytes,
            _ => start..bytes.min(start + each),
        }
    }
}

impl<G: Group> Ctx<'_, G> {
    /// Combines element `i` of every PE's `source` into element `i` of `dest` on all of them. They
    /// may be the same buffer.
    ///
    /// ```
    /// use rushmem_core::{Ctx, Sum, SymSlice, kernel};
    ///
    /// #[kernel]
    /// pub fn add_gradients(shmem: Ctx, gradients: SymSlice<f32>) {
    ///     shmem.workgroup().reduce(shmem.world(), Sum, gradients, gradients);
    /// }
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn reduce<T: Pod>(
        &self,
        team: Team,
        op: impl Reduction<T>,
        dest: SymSlice<T>,
        source: SymSlice<T>,
    ) {
        self.combine(team, op, dest, source, Keep::Total);
    }

    /// Like [`reduce`](Self::reduce), but cuts the result into equal parts and gives rank `i` only
    /// part `i`. `dest` may be that part of `source`.
    #[inline(always)]
    #[track_caller]
    pub fn reduce_scatter<T: Pod>(
        &self,
        team: Team,
        op: impl Reduction<T>,
        dest: SymSlice<T>,
        source: SymSlice<T>,
    ) {
        self.combine(team, op, dest, source, Keep::OwnTotal);
    }

    /// Like [`reduce`](Self::reduce), but each PE gets the result of the ranks up to its own.
    #[inline(always)]
    #[track_caller]
    pub fn inclusive_scan<T: Pod>(
        &self,
        team: Team,
        op: impl Reduction<T>,
        dest: SymSlice<T>,
        source: SymSlice<T>,
    ) {
        self.combine(team, op, dest, source, Keep::Inclusive);
    }

    /// Like [`reduce`](Self::reduce), but each PE gets the result of the ranks below its own, and
    /// rank 0 gets zeros.
    #[inline(always)]
    #[track_caller]
    pub fn exclusive_scan<T: Pod>(
        &self,
        team: Team,
        op: impl Reduction<T>,
        dest: SymSlice<T>,
        source: SymSlice<T>,
    ) {
        self.combine(team, op, dest, source, Keep::Exclusive);
    }

    #[inline(always)]
    #[track_caller]
    fn combine<T: Pod>(
        &self,
        team: Team,
        op: impl Reduction<T>,
        dest: SymSlice<T>,
        source: SymSlice<T>,
        keep: Keep,
    ) {
        let (width, source) = (op.element_bytes().0, source.cast::<u8>());
        require(
            source.len().is_multiple_of(width),
            Cause::Indivisible,
            [source.len(), width],
        );
        let count = source.len() / width;
        let bytes = width
            * if keep == Keep::OwnTotal {
                equal_part(count, team)
            } else {
                count
            };
        require_room(bytes / size_of::<T>(), dest.len());
        let dest = dest.cast::<u8>().slice(..bytes);
        let own = if keep == Keep::OwnTotal {
            team.rank as usize
        } else {
            0
        };
        let own = source.part(own, bytes);
        if dest.offset() != own.offset() {
            require_apart(dest, source);
        }
        let call = || Collective {
            reduction: op.standard(),
            ..Collective::new(keep.kind(), team).moving(dest, source, bytes)
        };
        self.announce(call)
            .fold(team, op, (dest, source, own), keep);
        self.conclude(call);
    }

    /// `own` is the part of the source that this PE's result comes from.
    #[inline(always)]
    #[track_caller]
    fn fold<T: Pod>(
        &self,
        team: Team,
        op: impl Reduction<T>,
        (dest, source, own): (SymSlice<u8>, SymSlice<u8>, SymSlice<u8>),
        keep: Keep,
    ) {
        let bytes = dest.len();
        if bytes == 0 {
            return self.sync_threads();
        } else if self.mails(team, bytes) {
            return self.mail(
                team,
                #[inline(always)]
                |mailing| fold_by_mail(mailing, (team, keep), op, dest, source),
            );
        } else if self.maps(team) {
            return self.fold_directly((team, keep), op, (dest, source, own));
        }
        // Only a copy goes on the stack.
        let ctx = *self;
        let (heap, turn) = (self.state.heap, self.turn());
        ctx.reduce_over_network(team, keep, (dest, source), move |total, value| {
            let place = |it: SymSlice<u8>| heap + it.offset();
            // SAFETY: boxes of scratch memory, which are padded to whole, aligned chunks.
            unsafe {
                accumulate(
                    op,
                    turn,
                    place(total),
                    place(value),
                    total.len().div_ceil(CHUNK),
                )
            }
        });
    }

    /// Inlined for the same reason as a direct exchange.
    #[inline(always)]
    #[track_caller]
    fn fold_directly<T: Pod>(
        &self,
        (team, mut keep): (Team, Keep),
        op: impl Reduction<T>,
        (dest, source, mut own): (SymSlice<u8>, SymSlice<u8>, SymSlice<u8>),
    ) {
        let heaps = self.heaps(team);
        let is_staged = matches!(keep, Keep::Total | Keep::OwnTotal) && self.stages(team, source);
        if is_staged {
            let start = own.offset() - source.offset();
            own = self.stage(team, source).slice(start..start + own.len());
            keep = Keep::OwnTotal;
        }
        let from_peers = dest.len().saturating_mul(team.size as usize - 1);
        if keep == Keep::Total && dest != own && from_peers <= MOST_BYTES_TO_FOLD_ALONE {
            keep = Keep::OwnTotal;
        }
        let mine = keep.own_slice(team, dest.len());
        let slice = Slice {
            heaps,
            rank: team.rank,
            ranks: team.size,
            keep,
            dest: dest.offset() + mine.start,
            source: own.offset() + mine.start,
            bytes: mine.len(),
        };
        self.meet_around(team, After::Stores, || ());
        // SAFETY: the team's heaps, and a slice of two symmetric buffers.
        unsafe {
            match self.lane.is_host_thread() && matches!(keep, Keep::Total | Keep::OwnTotal) {
                true => tiles::fold(slice, &|total, value, bytes| {
                    tiles::combine(op, total, value, bytes)
                }),
                false => slice.fold(op, self.turn()),
            }
        }
        let after = match keep {
            Keep::OwnTotal => After::Reads,
            _ => After::Stores,
        };
        self.part(team, after, is_staged);
    }
}

/// Folds the thread's share of the chunks at `value` into those at `total`.
///
/// # Safety
/// Both are mapped and aligned.
#[inline(never)]
unsafe fn accumulate<T: Pod>(
    op: impl Reduction<T>,
    turn: Turn,
    total: usize,
    value: usize,
    chunks: usize,
) {
    let (total, value) = (total as *mut Chunk, value as *const Chunk);
    for i in turn.share(chunks) {
        // SAFETY: the caller's promise.
        unsafe {
            total
                .add(i)
                .write(op.combine_chunks(total.add(i).read(), value.add(i).read()))
        };
    }
}

#[inline(always)]
#[track_caller]
fn fold_by_mail<T: Pod>(
    mailing: &Mailing,
    (team, keep): (Team, Keep),
    op: impl Reduction<T>,
    dest: SymSlice<u8>,
    source: SymSlice<u8>,
) {
    mailing.share(
        dest.len().div_ceil(CHUNK) as u32,
        #[inline(always)]
        |index| {
            let bytes = chunk_size(dest.len(), index);
            let (mut chunk, mut own, mut result) = (Chunk::ZERO, Chunk::ZERO, Chunk::ZERO);
            for rank in 0..team.size {
                // SAFETY: the team has the rank, and the chunk is within that part of this PE's source.
                unsafe {
                    if rank == 0 || keep == Keep::OwnTotal {
                        let part = source.offset() + rank as usize * dest.len();
                        chunk = Chunk::read(mailing.chunk_of(part, index), bytes);
                    }
                    match rank == team.rank {
                        true => own = chunk,
                        false => mailing.send(rank, index, chunk, bytes),
                    }
                }
            }
            for rank in 0..team.size {
                let value = match rank == team.rank {
                    true => own,
                    false => mailing.receive(rank, index, bytes),
                };
                match rank {
                    _ if rank >= keep.ranks(team) => {}
                    0 => result = value,
                    _ => result = op.combine_chunks(result, value),
                }
            }
            // SAFETY: the chunk is within this PE's destination.
            unsafe { result.write(mailing.chunk_of(dest.offset(), index), bytes) };
        },
    );
}
