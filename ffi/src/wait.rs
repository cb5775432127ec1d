//! Waits and tests on this PE's symmetric memory.

use rushmem::{ByIndex, Cmp, Ctx, Scalar, Watch};

use crate::call::Call;
use crate::constants::{CMP_EQ, CMP_GE, CMP_GT, CMP_LE, CMP_LT, CMP_NE};
use crate::failure::{fail, require_buffer};
use crate::rma::local;

#[inline(always)]
fn comparison(cmp: i32) -> Cmp {
    match cmp {
        CMP_EQ => Cmp::Eq,
        CMP_NE => Cmp::Ne,
        CMP_GT => Cmp::Gt,
        CMP_GE => Cmp::Ge,
        CMP_LT => Cmp::Lt,
        CMP_LE => Cmp::Le,
        _ => fail!("cmp is {cmp}, not one of the SHMEM_CMP_ constants"),
    }
}

/// Waits, and returns what the cell held.
#[inline(never)]
pub fn awaited<T: Scalar>(call: Call, cell: *mut T, cmp: i32, value: T) -> T {
    let this = call.enter();
    this.shmem()
        .wait_until(this.symmetric(cell, 1).at(0), comparison(cmp), value)
}

pub fn wait_until<T: Scalar>(call: Call, cell: *mut T, cmp: i32, value: T) {
    awaited(call, cell, cmp, value);
}

pub fn wait<T: Scalar>(call: Call, cell: *mut T, value: T) {
    awaited(call, cell, CMP_NE, value);
}

#[inline(never)]
pub fn test<T: Scalar>(call: Call, cell: *mut T, cmp: i32, value: T) -> i32 {
    let this = call.enter();
    this.shmem()
        .test(this.symmetric(cell, 1).at(0), comparison(cmp), value)
        .into()
}

/// What cells are compared with: one value for all, or an array of a value for each.
#[derive(Clone, Copy)]
pub enum Values<T> {
    Common(T),
    Each(*const T),
}

/// `status` is null, or says which cells to leave out.
#[inline(always)]
unsafe fn watch<T: Scalar>(
    call: Call,
    (cells, len): (*mut T, usize),
    status: *const i32,
    cmp: i32,
    values: Values<T>,
) -> (
    Ctx<'static>,
    Watch<'static, T, impl ByIndex<T>, impl ByIndex<bool>>,
) {
    let this = call.enter();
    if let Values::Each(values) = values {
        require_buffer("cmp_values", values, len);
    }
    let value = move |i| match values {
        Values::Common(value) => value,
        // SAFETY: the caller's array has a value for each cell.
        Values::Each(values) => unsafe { values.add(i).read() },
    };
    // SAFETY: as above.
    let skipped = move |i| !status.is_null() && unsafe { status.add(i).read() } != 0;
    let watch = Watch::vector(this.symmetric(cells, len), comparison(cmp), value);
    (this.shmem(), watch.skipping(skipped))
}

#[inline(never)]
pub unsafe fn wait_until_all<T: Scalar>(
    call: Call,
    cells: *mut T,
    len: usize,
    status: *const i32,
    cmp: i32,
    values: Values<T>,
) {
    // SAFETY: the caller's promise.
    let (shmem, watch) = unsafe { watch(call, (cells, len), status, cmp, values) };
    shmem.wait_all(watch);
}

#[inline(never)]
pub unsafe fn test_all<T: Scalar>(
    call: Call,
    cells: *mut T,
    len: usize,
    status: *const i32,
    cmp: i32,
    values: Values<T>,
) -> i32 {
    // SAFETY: the caller's promise.
    let (shmem, watch) = unsafe { watch(call, (cells, len), status, cmp, values) };
    shmem.test_all(watch).into()
}

#[inline(never)]
pub unsafe fn any<T: Scalar, const WAITS: bool>(
    call: Call,
    cells: *mut T,
    len: usize,
    status: *const i32,
    cmp: i32,
    values: Values<T>,
) -> usize {
    // SAFETY: the caller's promise.
    let (shmem, watch) = unsafe { watch(call, (cells, len), status, cmp, values) };
    let found = if WAITS {
        shmem.wait_any(watch)
    } else {
        shmem.test_any(watch)
    };
    found.unwrap_or(usize::MAX)
}

#[inline(never)]
pub unsafe fn some<T: Scalar, const WAITS: bool>(
    call: Call,
    cells: *mut T,
    len: usize,
    indices: *mut usize,
    status: *const i32,
    cmp: i32,
    values: Values<T>,
) -> usize {
    // SAFETY: the caller's promise.
    let ((shmem, watch), room) = unsafe {
        (
            watch(call, (cells, len), status, cmp, values),
            local(indices, len),
        )
    };
    require_buffer("indices", indices, len);
    if WAITS {
        shmem.wait_some(watch, room)
    } else {
        shmem.test_some(watch, room)
    }
}
