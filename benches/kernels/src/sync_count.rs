//! The counting barrier and workgroup memory.

use rushmem_core::{Ctx, SymSlice, kernel};

use crate::{Clocks, Rounds, stop_clock};

/// The workgroup memory that the kernel needs.
pub const WORKGROUP_BYTES: u32 = 8;

/// The sum from workgroup memory, five counts, then `all` and `any` of three predicates as bits,
/// and the sum of the counts of all rounds.
pub type Counts = [u32; 8];

/// Every thread keeps what it was told. A workgroup needs at least two threads.
#[kernel]
pub fn sync_count(shmem: Ctx, counts: SymSlice<Counts>, rounds: Rounds, clocks: Clocks) {
    let (workgroup, thread) = (shmem.workgroup(), shmem.thread_index());
    let count = |predicate: isize| workgroup.sync_threads_count(predicate != 0) as u32;
    let shared = shmem.workgroup_memory::<u32>();
    if thread < 2 {
        shared.set(thread, 10 * (thread as u32 + 1));
    }
    count(0);
    let (sum, index) = (shared.get(0) + shared.get(1), thread as isize);
    let mut told = [
        sum,
        count(0),
        count(1),
        count(index % 2),
        count(-1),
        count(index),
        0,
        0,
    ];
    for predicate in [false, thread == 1, true] {
        let (all, any) = (
            workgroup.sync_threads_and(predicate),
            workgroup.sync_threads_or(predicate),
        );
        told[6] = told[6] << 2 | u32::from(all) << 1 | u32::from(any);
    }
    let mut start = 0;
    for round in 0..rounds.total() {
        if round == rounds.skip {
            start = shmem.clock();
        }
        told[7] = told[7].wrapping_add(count((index + round as isize) % 2));
    }
    stop_clock(&shmem, clocks, start);
    shmem.local(counts).set(shmem.grid().rank(), told);
}
