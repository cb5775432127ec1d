//! Reductions and scans.
//!
//! The PEs' values are folded from rank 0 up, and in the network's tree by eights, so all PEs get
//! the same bits. In large ones each PE owns a slice of the elements: it alone reads that slice of
//! every source and writes that slice of every destination, which is why they work in place.

use core::marker::PhantomData;
use core::ops::Range;

use bytemuck::Pod;

use super::mailbox::Mailing;
use super::{equal_part, require_apart, tiles};
use crate::arch::in_registers;
use crate::chunk::{CHUNK, Chunk};
use crate::copy::Turn;
use crate::fault::{Cause, require};
use crate::observe::{Collective, Kind};
use crate::rma::require_room;
use crate::{Ctx, Group, Reduction, SymSlice, Team};

/// Slices are multiples of this, so that no two PEs write one cache line.
const SLICE_UNIT: usize = 128;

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
        let fold = Fold {
            team,
            keep,
            op,
            element: PhantomData,
        };
        if bytes == 0 {
            return self.sync_threads();
        } else if self.mails(team, bytes) {
            return self.mail(
                team,
                #[inline(always)]
                |mailing| fold.by_mail(mailing, dest, source),
            );
        }
        // Only copies go on the stack.
        let (ctx, fold) = (
            *self,
            Fold {
                team,
                keep,
                op,
                element: PhantomData,
            },
        );
        if self.maps(team) {
            return ctx.fold_directly(&fold, dest, own);
        }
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

    #[inline(never)]
    #[track_caller]
    fn fold_directly<T: Pod>(
        &self,
        fold: &Fold<T, impl Reduction<T>>,
        dest: SymSlice<u8>,
        own: SymSlice<u8>,
    ) {
        let (all, fold) = (in_registers(self), in_registers(fold));
        let (team, mine) = (fold.team, fold.keep.own_slice(fold.team, dest.len()));
        let (ctx, dest, source) = (
            all.thread().within(team),
            dest.slice(mine.clone()),
            own.slice(mine),
        );
        all.between_inlined_barriers(team, || {
            fold.in_mapped_heaps(&ctx, all.turn(), dest, source)
        });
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

#[derive(Clone, Copy)]
struct Fold<T, R> {
    team: Team,
    keep: Keep,
    op: R,
    element: PhantomData<T>,
}

impl<T: Pod, R: Reduction<T>> Fold<T, R> {
    #[inline(always)]
    #[track_caller]
    fn by_mail(&self, mailing: &Mailing, dest: SymSlice<u8>, source: SymSlice<u8>) {
        let team = self.team;
        let ranks_kept = self.keep.ranks(team);
        let chunks = || {
            mailing
                .turn
                .share(dest.len().div_ceil(CHUNK))
                .map(|i| (i, CHUNK.min(dest.len() - i * CHUNK)))
        };
        for (index, bytes) in chunks() {
            let mut chunk = Chunk::ZERO;
            for rank in 0..team.size {
                if rank == 0 || self.keep == Keep::OwnTotal {
                    let part = source.part(rank as usize, dest.len());
                    // SAFETY: the chunk is within that part of this PE's source.
                    chunk = unsafe { Chunk::read(mailing.chunk_of(part, index), bytes) };
                }
                mailing.send(rank, index, chunk, bytes);
            }
        }
        for (index, bytes) in chunks() {
            let mut result = Chunk::ZERO;
            for rank in 0..team.size {
                let value = mailing.receive(rank, index, bytes);
                if rank < ranks_kept {
                    result = if rank == 0 {
                        value
                    } else {
                        self.op.combine_chunks(result, value)
                    };
                }
            }
            // SAFETY: the chunk is within this PE's destination.
            unsafe { result.write(mailing.chunk_of(dest, index), bytes) };
        }
    }

    /// Folds the thread's share of every PE's `source` into `dest`, of the same length.
    #[inline(never)]
    #[track_caller]
    fn in_mapped_heaps(&self, ctx: &Ctx, turn: Turn, dest: SymSlice<u8>, source: SymSlice<u8>) {
        let (ctx, fold) = (in_registers(ctx), in_registers(self));
        if ctx.lane.is_host_thread() && matches!(fold.keep, Keep::Total | Keep::OwnTotal) {
            let receivers = if fold.keep == Keep::Total {
                fold.team.size
            } else {
                1
            };
            // SAFETY: the heaps are mapped, and `fold` keeps the promise that `combine` needs.
            return unsafe {
                let combine = |total, value, bytes| tiles::combine(fold.op, total, value, bytes);
                tiles::fold(&ctx, (fold.team, receivers), (dest, source), &combine)
            };
        }
        let heap_of = |rank| ctx.route(0, rank).address().unwrap_or(ctx.state.heap);
        let (to, from, combine) = (dest.offset(), source.offset(), |a, b| {
            fold.op.combine_chunks(a, b)
        });
        let whole = if (to | from).is_multiple_of(CHUNK) {
            dest.len() / CHUNK
        } else {
            0
        };
        let rest = dest.len() - whole * CHUNK;
        let size = |i: usize| CHUNK.min(rest - i * CHUNK);
        // SAFETY: all chunks are within both buffers, in mapped heaps; the whole ones are aligned.
        unsafe {
            let load = |heap: usize, i| ((heap + from) as *const Chunk).add(i).read();
            let store = |heap: usize, i, value| ((heap + to) as *mut Chunk).add(i).write(value);
            fold.run::<_, 4>((turn, whole), Chunk::ZERO, heap_of, load, store, combine);
            let load = |heap: usize, i| Chunk::read(heap + from + (whole + i) * CHUNK, size(i));
            let store = |heap: usize, i, value: Chunk| {
                value.write(heap + to + (whole + i) * CHUNK, size(i))
            };
            fold.run::<_, 1>(
                (turn, rest.div_ceil(CHUNK)),
                Chunk::ZERO,
                heap_of,
                load,
                store,
                combine,
            );
        }
    }

    /// Folds the thread's share of `count` units, `DEPTH` at a time. `load` and `store` take what
    /// `place` makes of a rank, and a unit's index.
    #[inline(always)]
    fn run<U: Copy, const DEPTH: usize>(
        &self,
        (turn, count): (Turn, usize),
        zero: U,
        place: impl Fn(u32) -> usize,
        load: impl Fn(usize, usize) -> U,
        store: impl Fn(usize, usize, U),
        combine: impl Fn(U, U) -> U,
    ) {
        let mut first = turn.rank;
        while first < count {
            // A unit past the end stands for the first again, and is not stored.
            let is_real = |k: usize| first + k * turn.size < count;
            let index = |k: usize| {
                if is_real(k) {
                    first + k * turn.size
                } else {
                    first
                }
            };
            let store_all = |place: usize, values: &[U; DEPTH]| {
                for (k, value) in values.iter().enumerate() {
                    if is_real(k) {
                        store(place, index(k), *value);
                    }
                }
            };
            let mut results = [zero; DEPTH];
            for rank in 0..self.team.size {
                let (place, mut values) = (place(rank), [zero; DEPTH]);
                for (k, value) in values.iter_mut().enumerate() {
                    *value = load(place, index(k));
                }
                if self.keep == Keep::Exclusive {
                    store_all(place, &results);
                }
                for (result, value) in results.iter_mut().zip(&values) {
                    *result = if rank == 0 {
                        *value
                    } else {
                        combine(*result, *value)
                    };
                }
                if self.keep == Keep::Inclusive {
                    store_all(place, &results);
                }
            }
            match self.keep {
                Keep::Total => {
                    (0..self.team.size).for_each(|i| store_all(place(self.team.ahead(i)), &results))
                }
                Keep::OwnTotal => store_all(place(self.team.rank), &results),
                Keep::Inclusive | Keep::Exclusive => {}
            }
            first += DEPTH * turn.size;
        }
    }
}
