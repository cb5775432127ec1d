//! A kernel's way through a PE's slice of a large reduction.

use bytemuck::Pod;
use half::{bf16, f16};

use super::heaps::Heaps;
use super::reduce::Keep;
use crate::arch;
use crate::chunk::{CHUNK, Chunk};
use crate::turn::Turn;
use crate::{Reduction, StandardReduction, Sum};

/// Elements that one PE folds, in the heaps of all.
#[derive(Clone, Copy)]
pub(super) struct Slice {
    pub(super) heaps: Heaps,
    pub(super) rank: u32,
    pub(super) ranks: u32,
    pub(super) keep: Keep,
    /// Offsets in each heap.
    pub(super) dest: usize,
    pub(super) source: usize,
    pub(super) bytes: usize,
}

impl Slice {
    /// The ranks that get the total. Each PE starts with its own, which spreads the writes.
    #[inline(always)]
    pub(super) fn receivers(self) -> impl Iterator<Item = u32> {
        let count = match self.keep {
            Keep::Total => self.ranks,
            Keep::OwnTotal => 1,
            Keep::Inclusive | Keep::Exclusive => 0,
        };
        let ranks = self.rank..self.rank + count;
        ranks.map(move |rank| {
            if rank < self.ranks {
                rank
            } else {
                rank - self.ranks
            }
        })
    }

    /// Folds the thread's share.
    ///
    /// # Safety
    /// The heaps are those of a team of `ranks`, and hold both buffers.
    #[inline(always)]
    pub(super) unsafe fn fold<T: Pod>(self, op: impl Reduction<T>, turn: Turn) {
        // A reduction that is chosen at run time costs a call for each chunk, which sums are spared.
        macro_rules! sums {
            ($($type:ident $(| $alike:ident)?),*) => {$(
                let sums = [<Sum as StandardReduction<$type>>::ERASED $(, <Sum as StandardReduction<$alike>>::ERASED)?];
                if op.standard().is_some_and(|op| op == sums[0] || op == sums[sums.len() - 1]) {
                    // SAFETY: the caller's promise.
                    return unsafe { self.fold_as::<$type>(Sum, turn) };
                }
            )*};
        }
        if arch::IS_GPU && size_of::<T>() == 1 {
            sums!(u32 | i32, u64 | i64, f16, bf16, f32, f64);
        }
        // SAFETY: the caller's promise.
        unsafe { self.fold_as(op, turn) }
    }

    #[inline(always)]
    unsafe fn fold_as<T: Pod>(self, op: impl Reduction<T>, turn: Turn) {
        let (team, buffers) = ((self.rank, self.ranks), (self.dest, self.source));
        // SAFETY: the caller's promise.
        unsafe { fold(op, turn, self.heaps, team, self.keep, buffers, self.bytes) }
    }

    /// Folds the thread's share of `count` chunks, `DEPTH` at a time. `load` and `store` take the
    /// address of a rank's buffer, and a chunk's index.
    #[inline(always)]
    #[allow(
        clippy::needless_range_loop,
        reason = "iterators keep chunks out of AMD's registers"
    )]
    fn run<T: Pod, const DEPTH: usize>(
        self,
        op: impl Reduction<T>,
        (turn, count): (Turn, usize),
        load: impl Fn(usize, usize) -> Chunk,
        store: impl Fn(usize, usize, Chunk),
    ) {
        let mut first = turn.rank;
        while first < count {
            let index = |k: usize| first + k * turn.size;
            let load_all = |rank| {
                let mut values = [Chunk::ZERO; DEPTH];
                for k in 0..DEPTH {
                    if k == 0 || index(k) < count {
                        values[k] = load(self.heaps.of(rank) + self.source, index(k));
                    }
                }
                values
            };
            let store_all = |rank, values: &[Chunk; DEPTH]| {
                for k in 0..DEPTH {
                    if k == 0 || index(k) < count {
                        store(self.heaps.of(rank) + self.dest, index(k), values[k]);
                    }
                }
            };
            // Nothing needs these before the next rank's are in flight too.
            let mut results = load_all(0);
            if self.keep == Keep::Exclusive {
                store_all(0, &[Chunk::ZERO; DEPTH]);
            }
            for rank in 1..self.ranks {
                let values = load_all(rank);
                if matches!(self.keep, Keep::Inclusive | Keep::Exclusive) {
                    store_all(rank - u32::from(self.keep == Keep::Inclusive), &results);
                }
                for k in 0..DEPTH {
                    results[k] = op.combine_chunks(results[k], values[k]);
                }
            }
            match self.keep {
                Keep::Inclusive => store_all(self.ranks - 1, &results),
                _ => self.receivers().for_each(|rank| store_all(rank, &results)),
            }
            first += DEPTH * turn.size;
        }
    }
}

/// Takes scalars and pairs, which travel in registers. A kernel in CUDA C++ has made one call, and a
/// second would save and restore so many as to double a short reduction's time.
#[cfg_attr(all(feature = "guest", target_arch = "nvptx64"), inline(always))]
#[cfg_attr(not(all(feature = "guest", target_arch = "nvptx64")), inline(never))]
unsafe fn fold<T: Pod>(
    op: impl Reduction<T>,
    turn: Turn,
    heaps: Heaps,
    (rank, ranks): (u32, u32),
    keep: Keep,
    (dest, source): (usize, usize),
    bytes: usize,
) {
    let slice = Slice {
        heaps,
        rank,
        ranks,
        keep,
        dest,
        source,
        bytes,
    };
    let whole = match (dest | source).is_multiple_of(4) {
        true => bytes / CHUNK,
        false => 0,
    };
    let rest = bytes - whole * CHUNK;
    let (at, size) = (|i| (whole + i) * CHUNK, |i| CHUNK.min(rest - i * CHUNK));
    // SAFETY: all chunks are within both buffers, in mapped heaps, and each access is aligned.
    unsafe {
        slice.run::<T, 1>(
            op,
            (turn.reversed(), rest.div_ceil(CHUNK)),
            |buffer, i| Chunk::read(buffer + at(i), size(i)),
            |buffer, i, value| value.write(buffer + at(i), size(i)),
        );
        if (dest | source).is_multiple_of(CHUNK) {
            slice.run::<T, 4>(
                op,
                (turn, whole),
                |buffer, i| (buffer as *const Chunk).add(i).read(),
                |buffer, i, value| (buffer as *mut Chunk).add(i).write(value),
            );
        } else {
            slice.run::<T, 2>(
                op,
                (turn, whole),
                |buffer, i| Chunk((buffer as *const [u32; 4]).add(i).read()),
                |buffer, i, value| (buffer as *mut [u32; 4]).add(i).write(value.0),
            );
        }
    }
}
