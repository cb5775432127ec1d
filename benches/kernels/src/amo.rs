//! Many threads doing atomics on few cells.

use core::ops::Range;

use rushmem_core::{Atomic, Ctx, CtxOptions, KernelArg, Matrix, Sym, SymSlice, kernel};

use crate::{Clocks, Rounds, stop_clock};

/// What `Op::Set` stores.
pub const SET_VALUE: u16 = 17;

/// The atomic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(u32)]
pub enum Op {
    /// Reads the cell.
    Fetch,
    /// Stores [`SET_VALUE`].
    Set,
    /// Swaps in the thread's index in its workgroup, plus 1.
    Swap,
}

/// The cells' type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(u32)]
#[allow(missing_docs, reason = "each is the type of that name")]
pub enum Type {
    F32,
    F64,
    I32,
    I64,
    U32,
    U64,
}

/// Evaluates `$body` with `$alias` standing for a [`Type`].
#[macro_export]
macro_rules! with_amo_type {
    ($type:expr, $alias:ident => $body:expr) => {
        $crate::with_amo_type!($type, $alias, $body, F32 f32, F64 f64, I32 i32, I64 i64, U32 u32, U64 u64)
    };
    ($type:expr, $alias:ident, $body:expr, $($variant:ident $rust:ty),*) => {
        match $type {$(
            $crate::amo::Type::$variant => {
                type $alias = $rust;
                $body
            }
        )*}
    };
}

/// One configuration.
#[derive(Clone, Copy, Debug, KernelArg)]
#[repr(C)]
pub struct Job {
    /// The atomic.
    pub op: Op,
    /// The cells' type.
    pub cell_type: Type,
    /// Whether each workgroup has its own cell in each round, or the grid has one.
    pub per_block: bool,
    /// The PE that holds the cells.
    pub target: u32,
    /// How often.
    pub rounds: Rounds,
}

/// Every thread does one atomic a round, and keeps the result in `returned`, round after round.
#[kernel]
pub fn amo(shmem: Ctx, job: Job, cells: SymSlice<u64>, returned: SymSlice<u64>, clocks: Clocks) {
    let Ok(ctx) = shmem.workgroup().create_ctx(CtxOptions::PRIVATE) else {
        panic!("a private context was refused");
    };
    let start = with_amo_type!(job.cell_type, T => play::<T>(&ctx.unordered(), job, cells.cast(), returned.cast()));
    ctx.destroy();
    stop_clock(&shmem, clocks, start);
}

/// Rounds that a thread issues before it stores their results. Swaps gain nothing from it, since a
/// combined one needs its result at once.
const BATCH: usize = 8;

#[inline(always)]
fn play<T: Atomic + From<u16>>(
    ctx: &Ctx,
    job: Job,
    cells: SymSlice<T>,
    returned: SymSlice<T>,
) -> u64 {
    let (pe, mine) = (job.target, T::from(ctx.thread_index() as u16 + 1));
    let (skip, total) = (job.rounds.skip as usize, job.rounds.total() as usize);
    let (column, columns) = match job.per_block {
        true => (ctx.workgroup_index(), ctx.workgroup_count()),
        false => (0, 1),
    };
    let cells = Matrix::new(cells, total, columns);
    let board = Board {
        ctx,
        cells,
        column,
        returned: Matrix::new(returned, total, ctx.grid().size()),
    };
    let mut start = 0;
    for phase in 0..2 {
        let rounds = if phase == 0 { 0..skip } else { skip..total };
        ctx.workgroup().sync_threads();
        start = ctx.clock();
        match job.op {
            Op::Fetch => board.play::<BATCH>(rounds, |cell| Some(ctx.fetch(cell, pe))),
            Op::Swap => board.play::<1>(rounds, |cell| Some(ctx.swap(cell, mine, pe))),
            Op::Set => board.play::<BATCH>(rounds, |cell| {
                ctx.set(cell, T::from(SET_VALUE), pe);
                None
            }),
        }
    }
    start
}

/// Both matrices have a row for each round.
struct Board<'a, T> {
    ctx: &'a Ctx<'a>,
    cells: Matrix<'a, T>,
    column: usize,
    returned: Matrix<'a, T>,
}

impl<T: Atomic> Board<'_, T> {
    #[inline(always)]
    fn play<const N: usize>(&self, mut rounds: Range<usize>, atomic: impl Fn(Sym<T>) -> Option<T>) {
        while N > 1 && rounds.len() >= N {
            self.batch::<N>(rounds.start, &atomic);
            rounds.start += N;
        }
        rounds.for_each(|round| self.batch::<1>(round, &atomic));
    }

    #[inline(always)]
    fn batch<const N: usize>(&self, first: usize, atomic: &impl Fn(Sym<T>) -> Option<T>) {
        let (cells, returned) = (self.cells.rows(first, N), self.returned.rows(first, N));
        let mut results = [None; N];
        for (round, result) in results.iter_mut().enumerate() {
            *result = atomic(cells.at(round, self.column));
        }
        for (round, result) in results.iter().enumerate() {
            result.inspect(|&value| {
                self.ctx
                    .local(returned.row(round))
                    .set(self.ctx.grid().rank(), value)
            });
        }
    }
}
