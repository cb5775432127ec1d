//! Many threads doing atomics on few cells.

use rushmem_core::{Atomic, Ctx, CtxOptions, KernelArg, SymSlice, kernel};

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
    let start =
        with_amo_type!(job.cell_type, T => play::<T>(&ctx, job, cells.cast(), returned.cast()));
    ctx.destroy();
    stop_clock(&shmem, clocks, start);
}

#[inline(always)]
fn play<T: Atomic + From<u16>>(
    ctx: &Ctx,
    job: Job,
    cells: SymSlice<T>,
    returned: SymSlice<T>,
) -> u64 {
    let (returned, grid, pe) = (ctx.local(returned), ctx.grid(), job.target);
    let mine = T::from(ctx.thread_index() as u16 + 1);
    let (first, step) = match job.per_block {
        true => (ctx.workgroup_index(), ctx.workgroup_count()),
        false => (0, 1),
    };
    let mut start = 0;
    for round in 0..job.rounds.total() as usize {
        if round == job.rounds.skip as usize {
            ctx.workgroup().sync_threads();
            start = ctx.clock();
        }
        let (cell, slot) = (
            cells.at(first + round * step),
            round * grid.size() + grid.rank(),
        );
        match job.op {
            Op::Fetch => returned.set(slot, ctx.fetch(cell, pe)),
            Op::Set => ctx.set(cell, T::from(SET_VALUE), pe),
            Op::Swap => returned.set(slot, ctx.swap(cell, mine, pe)),
        }
    }
    start
}
