//! Small operations and gets, whose cost on a network is latency or batching. Not a reference kernel.

use rushmem_core::{Cmp, Ctx, KernelArg, Strides, SymSlice, kernel};

use crate::{Clocks, Rounds, stop_clock};

/// The operation, from PE 0 to PE 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(u32)]
pub enum Op {
    /// A round trip of one thread, while the other workgroups of PE 0 keep putting.
    PingPong,
    /// Each thread puts its word, with one quiet at the end.
    P,
    /// Each thread adds to its word, with one quiet at the end.
    Add,
    /// Each thread gets its word.
    G,
    /// Each thread adds to its word, and waits for the old value.
    FetchAdd,
    /// The workgroup puts every second word.
    StridedPut,
    /// The workgroup gets all words.
    Get,
}

/// Runs `op` on `words`, which start as `1 + PE`. `flags` are the ball and the end of the rally.
#[kernel]
pub fn traffic(
    shmem: Ctx,
    op: Op,
    words: SymSlice<u64>,
    flags: SymSlice<u64>,
    rounds: Rounds,
    clocks: Clocks,
) {
    let (all, rank, me) = (shmem.workgroup(), shmem.grid().rank(), shmem.my_pe());
    if op == Op::PingPong && shmem.workgroup_index() > 0 {
        while me == 0 && !shmem.test(flags.at(1), Cmp::Eq, 1) {
            (0..16).for_each(|_| shmem.p(words.at(rank), 1, 1));
        }
        return all.quiet();
    }
    let (mut start, mut sum) = (0, 0_u64);
    for round in 0..rounds.total() {
        if round == rounds.skip {
            all.quiet();
            start = shmem.clock();
        }
        let count = u64::from(round) + 1;
        match op {
            Op::PingPong if rank > 0 => {}
            Op::PingPong if me == 0 => {
                shmem.p(flags.at(0), count, 1);
                shmem.wait_until(flags.at(0), Cmp::Eq, count);
            }
            Op::PingPong => {
                shmem.wait_until(flags.at(0), Cmp::Eq, count);
                shmem.p(flags.at(0), count, 0);
            }
            Op::P => shmem.p(words.at(rank), 7, 1),
            Op::Add => shmem.add(words.at(rank), 1, 1),
            Op::G => sum += shmem.g(words.at(rank), 1),
            Op::FetchAdd => sum += shmem.fetch_add(words.at(rank), 1, 1),
            Op::StridedPut => {
                all.put_strided(words, words, Strides::elements(2, 2, words.len() / 2), 1);
            }
            Op::Get => all.get(words, words, 1),
        }
    }
    all.quiet();
    stop_clock(&shmem, clocks, start);
    match op {
        Op::PingPong => shmem.local(flags).set(1, 1),
        Op::G | Op::FetchAdd => shmem.local(words).set(rank, sum),
        _ => {}
    }
}
