//! The courier, which applies what the network brings to a heap in GPU memory.

use rushmem_core::proxy::courier::{self, Orders};
use rushmem_core::{Ctx, kernel};

/// # Safety
/// As for [`courier::run`].
#[kernel]
pub unsafe fn rushmem_courier(shmem: Ctx, orders: Orders) {
    // SAFETY: the caller's promise.
    unsafe { courier::run(&shmem, orders) }
}
