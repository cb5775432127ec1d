//! Reductions and scans.
//!
//! Every path folds the PEs' values from rank 0 up, so all give the same bits. In the large ones
//! each PE owns a slice of the elements: it alone reads that slice of every source and writes that
//! slice of every destination, which is why they work in place.

use bytemuck::Pod;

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
    /// part `i`. `dest` may be the start of `source`.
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

    #[inline]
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
        require_apart(dest, source, &[0]);
        let fold = Fold {
            team,
            keep,
            combine: |a, b| op.combine_chunks(a, b),
        };
        if bytes == 0 {
        } else if self.mails(team, bytes) {
            self.fold_by_mail(&fold, dest, source);
        } else if keep == Keep::OwnTotal {
            // In place, `dest` is a part that another PE reads, so the result waits in this one's.
            let own = source.part(team.rank as usize, bytes);
            let first = if dest.offset() == source.offset() {
                own
            } else {
                dest
            };
            self.between_barriers(team, || self.fold_directly(&fold, first, own));
            if first.offset() != dest.offset() {
                let heap = self.state.heap;
                // SAFETY: two parts of this PE's heap, of `bytes` each.
                unsafe { self.copy(heap + dest.offset(), heap + first.offset(), bytes) };
                self.sync_threads();
            }
        } else {
            let each = bytes
                .div_ceil(team.size.max(1) as usize)
                .next_multiple_of(SLICE_UNIT);
            let start = bytes.min(team.rank as usize * each);
            let mine = start..bytes.min(start + each);
            self.between_barriers(team, || {
                self.fold_directly(&fold, dest.slice(mine.clone()), source.slice(mine))
            });
        }
    }

    #[inline(always)]
    #[track_caller]
    fn fold_by_mail(
        &self,
        fold: &Fold<impl Fn(Chunk, Chunk) -> Chunk>,
        dest: SymSlice<u8>,
        source: SymSlice<u8>,
    ) {
        let (team, heap) = (fold.team, self.state.heap);
        let ranks_kept = match fold.keep {
            Keep::Total | Keep::OwnTotal => team.size,
            Keep::Inclusive => team.rank + 1,
            Keep::Exclusive => team.rank,
        };
        let chunks = || {
            self.share(dest.len().div_ceil(CHUNK))
                .map(|i| (i, CHUNK.min(dest.len() - i * CHUNK)))
        };
        self.mail(team, |mailing| {
            for (index, bytes) in chunks() {
                let read = |part: usize| {
                    // SAFETY: the chunk is within that part of this PE's source.
                    unsafe {
                        Chunk::read(
                            heap + source.part(part, dest.len()).offset() + index * CHUNK,
                            bytes,
                        )
                    }
                };
                let mut chunk = Chunk::ZERO;
                for rank in 0..team.size {
                    if rank == 0 || fold.keep == Keep::OwnTotal {
                        chunk = read(rank as usize);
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
                            (fold.combine)(result, value)
                        };
                    }
                }
                // SAFETY: the chunk is within this PE's destination.
                unsafe { result.write(heap + dest.offset() + index * CHUNK, bytes) };
            }
        });
    }

    /// Folds `source` of every PE into `dest`, of the same length, without synchronising the group.
    #[inline(always)]
    #[track_caller]
    fn fold_directly(
        &self,
        fold: &Fold<impl Fn(Chunk, Chunk) -> Chunk>,
        dest: SymSlice<u8>,
        source: SymSlice<u8>,
    ) {
        let ctx = self.thread().within(fold.team);
        if self.network().is_some() {
            if self.is_leader() {
                ctx.fold_remotely(fold, dest, source);
            }
            return;
        }
        let heap_of = |rank| ctx.route(0, rank).address().unwrap_or(self.state.heap);
        let (to, from) = (dest.offset(), source.offset());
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
            fold.run::<_, 4>(
                self.turn(),
                whole,
                Chunk::ZERO,
                heap_of,
                load,
                store,
                &fold.combine,
            );
            let load = |heap: usize, i| Chunk::read(heap + from + (whole + i) * CHUNK, size(i));
            let store = |heap: usize, i, value: Chunk| {
                value.write(heap + to + (whole + i) * CHUNK, size(i))
            };
            fold.run::<_, 1>(
                self.turn(),
                rest.div_ceil(CHUNK),
                Chunk::ZERO,
                heap_of,
                load,
                store,
                &fold.combine,
            );
        }
    }
}

impl Ctx<'_> {
    #[inline(never)]
    #[track_caller]
    fn fold_remotely(
        &self,
        fold: &Fold<impl Fn(Chunk, Chunk) -> Chunk>,
        dest: SymSlice<u8>,
        source: SymSlice<u8>,
    ) {
        type Tile = [u128; TILE];
        let range = |i: usize| i * size_of::<Tile>()..dest.len().min((i + 1) * size_of::<Tile>());
        let load = |rank: usize, i| {
            let mut tile: Tile = [0; TILE];
            self.get(
                bytemuck::cast_slice_mut(&mut tile),
                source.slice(range(i)),
                rank as u32,
            );
            tile
        };
        let store = |rank: usize, i, tile: Tile| {
            self.put(
                dest.slice(range(i)),
                &bytemuck::cast_slice(&tile)[..range(i).len()],
                rank as u32,
            );
        };
        let combine = |mut a: Tile, b: Tile| {
            for (a, b) in a.iter_mut().zip(b).take(dest.len().div_ceil(CHUNK)) {
                *a = (fold.combine)((*a).into(), b.into()).into();
            }
            a
        };
        let tiles = dest.len().div_ceil(size_of::<Tile>());
        fold.run::<_, 1>(
            self.turn(),
            tiles,
            [0; TILE],
            |rank| rank as usize,
            load,
            store,
            &combine,
        );
    }
}

struct Fold<C> {
    team: Team,
    keep: Keep,
    combine: C,
}

impl<C> Fold<C> {
    /// Folds the thread's share of `count` units, `DEPTH` at a time. `load` and `store` take what
    /// `place` makes of a rank, and a unit's index.
    #[inline(always)]
    #[allow(
        clippy::too_many_arguments,
        reason = "they are the ways in which the callers differ"
    )]
    fn run<U: Copy, const DEPTH: usize>(
        &self,
        turn: Turn,
        count: usize,
        zero: U,
        place: impl Fn(u32) -> usize,
        load: impl Fn(usize, usize) -> U,
        store: impl Fn(usize, usize, U),
        combine: &impl Fn(U, U) -> U,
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
