//! Random updates to a table of which each PE has a part.

use rushmem_core::{Ctx, SymSlice, kernel};

use crate::random;

/// An addition to one word of the table.
pub struct Update {
    /// The PE that has the word.
    pub pe: u32,
    /// The word's index there.
    pub word: usize,
    /// What is added.
    pub amount: u64,
}

impl Update {
    /// The job's update number `index`, if each of its `pes` PEs has `words` words.
    #[inline(always)]
    pub fn new(index: u64, pes: u32, words: u32) -> Self {
        let bits = random(index);
        // Scaling 32 random bits to a range needs no division.
        let below = |bits: u32, end: u32| ((u64::from(bits) * u64::from(end)) >> 32) as u32;
        Self {
            pe: below((bits >> 32) as u32, pes),
            word: below(bits as u32, words) as usize,
            amount: bits,
        }
    }
}

/// Applies this PE's `updates` updates, `rounds` times over.
#[kernel]
pub fn update_table(shmem: Ctx, table: SymSlice<u64>, updates: usize, rounds: u32) {
    let first = shmem.my_pe() as usize * updates;
    for _ in 0..rounds {
        for index in shmem.grid().share(updates) {
            let update = Update::new((first + index) as u64, shmem.n_pes(), table.len() as u32);
            shmem.add(table.at(update.word), update.amount, update.pe);
        }
    }
    shmem.workgroup().quiet();
}
