#![no_std]

use rushmem_core::{Cmp, Ctx, Sym, SymSlice, kernel};

/// PEs 0 and 1 hit `ball` back and forth, and keep the time that it took in `ticks`.
#[kernel]
pub fn ping_pong(shmem: Ctx, ball: Sym<u32>, rounds: u32, ticks: SymSlice<u64>) {
    let (me, start) = (shmem.my_pe(), shmem.clock());
    for round in 1..=rounds {
        if me == 0 {
            shmem.p(ball, round, 1);
            shmem.wait_until(ball, Cmp::Eq, round);
        } else if me == 1 {
            shmem.wait_until(ball, Cmp::Eq, round);
            shmem.p(ball, round, 0);
        }
    }
    shmem.local(ticks).set(0, shmem.clock() - start);
}
