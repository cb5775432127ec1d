//! Symmetric memory gives no reference, since a peer may write it.

use rushmem::{Ctx, SymBuf};

fn borrow(shmem: Ctx, buffer: &SymBuf<u64>) {
    let _: &u64 = &*buffer.at(0);
    let _: &u64 = &buffer.all()[0];
    let _: &u64 = &shmem.local(buffer.all())[0];
    let _: &[u64] = buffer;
}

fn main() {}
