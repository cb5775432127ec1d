//! Waits on a stream.

use rushmem::{Awaitable, Cells};
use rushmem_device::arguments::comparison;

use crate::failure::{fail, succeed};
use crate::pe::{Pe, When};

/// An array for the kernel that waits, which is empty if `start` is null.
unsafe fn array<T: rushmem::Pod>(
    this: &Pe,
    name: &str,
    start: *const T,
    len: usize,
) -> Cells<'static, T> {
    let len = if start.is_null() { 0 } else { len };
    let address = match this.on_device(start.cast(), len.saturating_mul(size_of::<T>())) {
        Some(address) => address,
        None if this.job.device().has_host_heap() => start.addr(),
        None => fail!("{name}, {start:p}, is not in memory that kernels can read"),
    };
    // SAFETY: the caller's array.
    unsafe { Cells::from_raw_parts(address as _, len) }
}

unsafe fn wait<T: Awaitable>(
    (cells, len): (*const T, usize),
    status: *const i32,
    cmp: u32,
    (common, own): (Option<&T>, *const T),
    when: When,
) {
    let (this, cmp) = (when.enter(), succeed(comparison(cmp)));
    crate::failure::require_buffer("cmp_values", own, if common.is_some() { 0 } else { len });
    // SAFETY: the caller's promise.
    let (own, status) = unsafe {
        (
            array(this, "cmp_values", own, len),
            array(this, "status", status, len),
        )
    };
    let (cells, common) = (
        this.symmetric("ivar", cells, len),
        common.copied().unwrap_or(T::zeroed()),
    );
    when.queue(this, |stream| {
        stream.wait_each(cells, cmp, (common, own), status)
    });
}

macro_rules! waits {
    ($($name:ident $type:ty),*) => {$(export! {
        fn $name(
            cells: *const $type, len: usize, status: *const i32, cmp: u32,
            common: Option<&$type>, own: *const $type, when: When,
        ) {
            // SAFETY: the caller's promise.
            unsafe { wait((cells, len), status, cmp, (common, own), when) }
        }
    })*};
}

waits!(wait_u16 u16, wait_u32 u32, wait_u64 u64, wait_i16 i16, wait_i32 i32, wait_i64 i64);
