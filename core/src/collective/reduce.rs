//! Reductions and scans.
//!
//! Every path folds the PEs' values from rank 0 up, so all give the same bits. In the large ones
//! each PE owns a slice of the elements: it alone reads that slice of every source and writes that
//! slice of every destination, which is why they work in place.

use core::marker::PhantomData;

use bytemuck::Pod;

use super::mailbox::Mailing;
use super::{equal_part, require_apart};
use crate::chunk::{CHUNK, Chunk};
use crate::copy::Turn;
use crate::fault::{Cause, require};
use crate::rma::require_room;
use crate::{Ctx, Group, Reduction, SymSlice, Team};

/// Slices are multiples of this, so that no two PEs write one cache line.
const SLICE_UNIT: usize = 128;

/// The chunks that travel through a transport at a time.
const TILE: usize = 256;

/// Which of the running results go where.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Keep {
    /// The last, on every PE.
    Total,
    /// The last, where each PE's source has a part for each PE.
    OwnTotal,
    /// Each rank gets the one that includes it.
    Inclusive,
    /// Each rank gets the one before it.
    Exclusive,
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
        ctx.fold_directly(&fold, dest, own);
    }

    /// `own` is the part of the source that this PE's result comes from.
    #[inline(never)]
    #[track_caller]
    fn fold_directly<T: Pod>(
        &self,
        fold: &Fold<T, impl Reduction<T>>,
        dest: SymSlice<u8>,
        own: SymSlice<u8>,
    ) {
        let (team, keep, bytes) = (fold.team, fold.keep, dest.len());
        let each = bytes
            .div_ceil(team.size.max(1) as usize)
            .next_multiple_of(SLICE_UNIT);
        let start = bytes.min(team.rank as usize * each);
        let mine = if keep == Keep::OwnTotal {
            0..bytes
        } else {
            start..bytes.min(start + each)
        };
        let (ctx, dest, source) = (
            self.thread().within(team),
            dest.slice(mine.clone()),
            own.slice(mine),
        );
        self.between_barriers(team, || match self.network() {
            None => fold.in_mapped_heaps(&ctx, self.turn(), dest, source),
            Some(_) if self.is_leader() => fold.through_transport(&ctx, dest, source),
            Some(_) => {}
        });
    }
}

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
        let ranks_kept = match self.keep {
            Keep::Total | Keep::OwnTotal => team.size,
            Keep::Inclusive => team.rank + 1,
            Keep::Exclusive => team.rank,
        };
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
        let ctx = *ctx;
        let heap_of = |rank| ctx.route(0, rank).address().unwrap_or(ctx.state.heap);
        let (to, from, combine) = (dest.offset(), source.offset(), |a, b| {
            self.op.combine_chunks(a, b)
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
            self.run::<_, 4>((turn, whole), Chunk::ZERO, heap_of, load, store, combine);
            let load = |heap: usize, i| Chunk::read(heap + from + (whole + i) * CHUNK, size(i));
            let store = |heap: usize, i, value: Chunk| {
                value.write(heap + to + (whole + i) * CHUNK, size(i))
            };
            self.run::<_, 1>(
                (turn, rest.div_ceil(CHUNK)),
                Chunk::ZERO,
                heap_of,
                load,
                store,
                combine,
            );
        }
    }

    #[inline(never)]
    #[track_caller]
    fn through_transport(&self, ctx: &Ctx, dest: SymSlice<u8>, source: SymSlice<u8>) {
        type Tile = [u128; TILE];
        let range = |i: usize| i * size_of::<Tile>()..dest.len().min((i + 1) * size_of::<Tile>());
        let load = |rank: usize, i| {
            let mut tile: Tile = [0; TILE];
            ctx.get(
                bytemuck::cast_slice_mut(&mut tile),
                source.slice(range(i)),
                rank as u32,
            );
            tile
        };
        let store = |rank: usize, i, tile: Tile| {
            ctx.put(
                dest.slice(range(i)),
                &bytemuck::cast_slice(&tile)[..range(i).len()],
                rank as u32,
            );
        };
        let combine = |mut a: Tile, b: Tile| {
            for (a, b) in a.iter_mut().zip(b).take(dest.len().div_ceil(CHUNK)) {
                *a = self.op.combine_chunks((*a).into(), b.into()).into();
            }
            a
        };
        let tiles = dest.len().div_ceil(size_of::<Tile>());
        self.run::<_, 1>(
            (ctx.turn(), tiles),
            [0; TILE],
            |rank| rank as usize,
            load,
            store,
            combine,
        );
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
