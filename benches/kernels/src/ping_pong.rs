//! Round trips of one integer between two PEs.

use rushmem_core::{Cmp, Ctx, CtxOptions, SymSlice, kernel};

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
        let (cell, serves) = (cells.at(ctx.workgroup_index()), ctx.my_pe() == 0);
        let peer = u32::from(serves);
        let mut start = 0;
        for round in 0..rounds.total() {
            if round == rounds.skip {
                start = ctx.clock();
            }
            let ball = round as i32 + 1;
            if serves {
                ctx.p(cell, ball, peer);
            }
            ctx.wait_until(cell, Cmp::Eq, ball);
            if !serves {
                ctx.p(cell, ball, peer);
            }
        }
        stop_clock(&ctx, clocks, start);
    }
    ctx.destroy();
}
