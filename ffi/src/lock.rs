//! Locks.

use rushmem::{Ctx, Lock, Sym};

use crate::call::Call;

#[inline(always)]
fn find(call: Call, lock: *mut i64) -> (Ctx<'static>, Sym<'static, Lock>) {
    let this = call.enter();
    (this.shmem(), this.symmetric(lock.cast(), 1).at(0))
}

pub fn set_lock(call: Call, lock: *mut i64) {
    let (shmem, lock) = find(call, lock);
    shmem.lock(lock);
}

/// Returns 0 if it took the lock.
pub fn test_lock(call: Call, lock: *mut i64) -> i32 {
    let (shmem, lock) = find(call, lock);
    (!shmem.try_lock(lock)).into()
}

pub fn clear_lock(call: Call, lock: *mut i64) {
    let (shmem, lock) = find(call, lock);
    shmem.unlock(lock);
}
