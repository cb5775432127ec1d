//! Waits and tests.

use rushmem_core::guest::{ctx, element};
use rushmem_core::{Cells, Scalar, Watch};

use super::queries::checked;
use crate::arguments::comparison;

/// Which cells must meet their condition, as C++ numbers it.
const ALL: u32 = 0;
const ANY: u32 = 1;

/// The routines on several cells. `values`, `status` and `indices` may each be null.
///
/// # Safety
/// Those that are not have room for `len` elements.
#[inline(never)]
unsafe fn several<T: Scalar>(
    (which, waits): (u32, bool),
    (cells, len): (*const T, usize),
    indices: *mut usize,
    status: *const i32,
    cmp: u32,
    (common, values): (T, *const T),
) -> usize {
    let shmem = ctx();
    // SAFETY: the caller's promise.
    let (value, skipped, indices) = unsafe {
        (
            move |i| {
                if values.is_null() {
                    common
                } else {
                    values.add(i).read()
                }
            },
            move |i| !status.is_null() && status.add(i).read() != 0,
            Cells::from_raw_parts(indices, if indices.is_null() { 0 } else { len }),
        )
    };
    let watch = Watch::vector(shmem.symmetric(cells, len), checked(comparison(cmp)), value);
    let watch = watch.skipping(skipped);
    match (which, waits) {
        (ALL, true) => {
            shmem.wait_all(watch);
            0
        }
        (ALL, false) => shmem.test_all(watch).into(),
        (ANY, true) => shmem.wait_any(watch).unwrap_or(usize::MAX),
        (ANY, false) => shmem.test_any(watch).unwrap_or(usize::MAX),
        (_, true) => shmem.wait_some(watch, indices),
        (_, false) => shmem.test_some(watch, indices),
    }
}

macro_rules! waits {
    ($($type:ident)*) => {$(
        export! {
            [wait_until _ $type](cell: usize, cmp: u32, value: u64) -> u64 {
                ctx().wait_until(element(cell), checked(comparison(cmp)), value as $type) as u64
            }

            [test _ $type](cell: usize, cmp: u32, value: u64) -> u32 {
                ctx().test(element(cell), checked(comparison(cmp)), value as $type).into()
            }

            [several _ $type](
                which: u32, waits: u32, cells: usize, len: usize, indices: usize,
                status: usize, cmp: u32, common: u64, values: usize
            ) -> usize {
                let (cells, values) = ((cells as _, len), (common as $type, values as _));
                // SAFETY: the caller's arrays.
                unsafe { several((which, waits != 0), cells, indices as _, status as _, cmp, values) }
            }
        }
    )*};
}

waits!(u16 u32 u64 i16 i32 i64);
