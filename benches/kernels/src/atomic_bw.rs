//! One atomic on every element of a peer's buffer.

use rushmem_core::{Ctx, KernelArg, Matrix, Sym, SymSlice, kernel};

use crate::{Clocks, Rounds, stop_clock};

macro_rules! operations {
    ($($variant:ident $name:literal: |$ctx:ident, $cell:ident, $i:pat_param, $pe:ident| $call:expr;)*) => {
        /// The atomic.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
        #[repr(u32)]
        pub enum Op {$(
            #[doc = concat!("`", $name, "`")]
            $variant,
        )*}

        impl Op {
            /// Every operation, with its name.
            pub const ALL: &[(Self, &str)] = &[$((Self::$variant, $name)),*];
        }

        /// Chooses the operation once, outside the loops.
        #[inline(always)]
        fn dispatch(shmem: &Ctx, job: Job, cells: SymSlice<u64>) -> u64 {
            match job.op {$(
                Op::$variant => sweep(shmem, job, cells, #[inline(always)] |$ctx, $cell, $i, $pe| {
                    $call;
                }),
            )*}
        }
    };
}

operations! {
    Inc "inc": |ctx, cell, _, pe| ctx.inc(cell, pe);
    FetchInc "fetch_inc": |ctx, cell, _, pe| ctx.fetch_inc(cell, pe);
    Add "add": |ctx, cell, _, pe| ctx.add(cell, 1, pe);
    FetchAdd "fetch_add": |ctx, cell, _, pe| ctx.fetch_add(cell, 1, pe);
    And "and": |ctx, cell, i, pe| ctx.and(cell, u64::MAX.unbounded_shl(i + 1), pe);
    FetchAnd "fetch_and": |ctx, cell, i, pe| ctx.fetch_and(cell, u64::MAX.unbounded_shl(i + 1), pe);
    Or "or": |ctx, cell, i, pe| ctx.or(cell, u64::MAX.unbounded_shl(i), pe);
    FetchOr "fetch_or": |ctx, cell, i, pe| ctx.fetch_or(cell, u64::MAX.unbounded_shl(i), pe);
    Xor "xor": |ctx, cell, _, pe| ctx.xor(cell, 1, pe);
    FetchXor "fetch_xor": |ctx, cell, _, pe| ctx.fetch_xor(cell, 1, pe);
    Swap "swap": |ctx, cell, i, pe| ctx.swap(cell, u64::from(i) + 1, pe);
    Set "set": |ctx, cell, i, pe| ctx.set(cell, u64::from(i) + 1, pe);
    CompareSwap "compare_swap": |ctx, cell, i, pe| ctx.compare_swap(cell, i.into(), u64::from(i) + 1, pe);
}

/// One configuration.
#[derive(Clone, Copy, Debug, KernelArg)]
#[repr(C)]
pub struct Job {
    /// The atomic.
    pub op: Op,
    /// Whether each fetching atomic is complete before the thread's next, which NVSHMEM's are not.
    pub ordered: bool,
    /// The PE that holds the cells.
    pub target: u32,
    /// How often.
    pub rounds: Rounds,
}

/// Needs a cooperative launch.
#[kernel]
pub fn atomic_bw(shmem: Ctx, job: Job, cells: SymSlice<u64>, clocks: Clocks) {
    let start = match job.ordered {
        true => dispatch(&shmem, job, cells),
        false => dispatch(&shmem.unordered(), job, cells),
    };
    // The last grid barrier has made this thread's quiet cover all.
    if shmem.grid().is_leader() {
        shmem.quiet();
    }
    stop_clock(&shmem, clocks, start);
}

#[inline(always)]
fn sweep(
    shmem: &Ctx,
    job: Job,
    cells: SymSlice<u64>,
    atomic: impl Fn(&Ctx, Sym<u64>, u32, u32),
) -> u64 {
    let grid = shmem.grid();
    let mut start = 0;
    for iteration in 0..job.rounds.total() {
        if iteration == job.rounds.skip {
            start = shmem.clock();
        }
        let mut left = cells;
        macro_rules! strides {
            ($($row:literal)*) => {
                let rows = [$($row),*].len();
                while left.len() >= rows * grid.size() {
                    let batch = Matrix::new(left, rows, grid.size());
                    left = left.slice(rows * grid.size()..);
                    $(
                        atomic(shmem, batch.at($row, grid.rank()), iteration, job.target);
                        shmem.workgroup().sync_threads();
                    )*
                }
            };
        }
        // A warp waits for its fetching atomics at the end of each trip round a loop. nvcc unrolls
        // the baselines' loop four times; LLVM does not unroll this one.
        strides!(0 1 2 3);
        strides!(0);
        if !left.is_empty() {
            if grid.rank() < left.len() {
                atomic(shmem, left.at(grid.rank()), iteration, job.target);
            }
            shmem.workgroup().sync_threads();
        }
        // Through a mapping, a thread's writes to one cell stay in order. A network may swap them.
        if !shmem.is_direct(job.target) {
            shmem.workgroup().fence();
        }
        grid.sync_threads();
    }
    start
}
