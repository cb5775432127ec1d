//! A pointer to symmetric memory is of no use without `unsafe`.

use rushmem::{Ctx, SymSlice};

fn borrow(shmem: Ctx, slice: SymSlice<u64>) {
    let _: &u64 = &*shmem.local(slice).as_ptr();
}

fn main() {}
