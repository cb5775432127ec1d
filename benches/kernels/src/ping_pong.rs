//! Round trips of one integer between two PEs.

use rushmem_core::{Cmp, Ctx, CtxOptions, Sym, SymSlice, kernel};

use crate::{Clocks, Rounds, stop_clock};

/// Thread 0 of workgroup `b` plays on cell `b` with the same thread of the other PE. If the context
/// cannot be created, every thread counts itself in `refusals` instead.
#[kernel]
pub fn ping_pong(
    shmem: Ctx,
    cells: SymSlice<i32>,
    refusals: SymSlice<u32>,
    options: CtxOptions,
    rounds: Rounds,
    clocks: Clocks,
) {
    let Ok(ctx) = shmem.workgroup().create_ctx(options) else {
        return shmem.inc(refusals.at(0), shmem.my_pe());
    };
    if ctx.thread_index() == 0 {
        let cell = cells.at(ctx.workgroup_index());
        rally(&ctx, cell, 0, rounds.skip as i32);
        let start = ctx.clock();
        rally(&ctx, cell, rounds.skip as i32, rounds.total() as i32);
        stop_clock(&ctx, clocks, start);
    }
    ctx.destroy();
}

#[inline(always)]
fn rally(ctx: &Ctx, cell: Sym<i32>, mut ball: i32, last: i32) {
    if ctx.my_pe() == 0 {
        while ball < last {
            ball += 1;
            ctx.p(cell, ball, 1);
            ctx.wait_until(cell, Cmp::Eq, ball);
        }
    } else {
        while ball < last {
            ball += 1;
            ctx.wait_until(cell, Cmp::Eq, ball);
            ctx.p(cell, ball, 0);
        }
    }
}
