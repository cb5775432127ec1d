//! A histogram whose bins are dealt out to the PEs: key `k` is counted on PE `k % n_pes`.

use rushmem_core::{Ctx, SymSlice, kernel};

/// Counts this PE's `keys`, `rounds` times over, with an atomic for each.
#[kernel]
pub fn count_keys(shmem: Ctx, bins: SymSlice<u64>, keys: SymSlice<u32>, rounds: u32) {
    let (keys, pes) = (shmem.local(keys), shmem.n_pes());
    for _ in 0..rounds {
        for index in shmem.grid().share(keys.len()) {
            let key = keys.get(index);
            shmem
                .merging()
                .inc(bins.at((key / pes) as usize), key % pes);
        }
    }
    shmem.workgroup().quiet();
}
