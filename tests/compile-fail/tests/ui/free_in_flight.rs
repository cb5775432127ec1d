//! A buffer cannot be freed, changed or read while a non-blocking operation has it.

use rushmem::{Ctx, SymSlice};

fn free_source(shmem: Ctx, dest: SymSlice<u64>, source: Vec<u64>) {
    shmem.nonblocking(|nbi| {
        nbi.put(dest, &source[..], 1);
        drop(source);
    });
}

fn short_lived_dest(shmem: Ctx, source: SymSlice<u64>) {
    shmem.nonblocking(|nbi| {
        let mut dest = [0; 4];
        nbi.get(&mut dest, source, 1);
    });
}

fn read_early(shmem: Ctx, cells: SymSlice<u64>) {
    let mut old = 0;
    shmem.nonblocking(|nbi| {
        nbi.fetch_inc(&mut old, cells.at(0), 1);
        shmem.p(cells.at(1), old, 1);
    });
}

fn outside_a_scope(shmem: Ctx, dest: SymSlice<u64>, source: &[u64]) {
    let _ = shmem.nonblocking(|nbi| nbi).put(dest, source, 1);
}

fn main() {}
