//! A host thread's way through a large reduction: a tile at a time, with vector
//! instructions and at any alignment. It folds in the same order as a kernel, and so gets the same bits.

use core::mem::MaybeUninit;
use core::ptr::copy_nonoverlapping;

use bytemuck::Pod;

use super::slice::Slice;
use crate::Reduction;
use crate::chunk::CHUNK;

/// Stays in the nearest cache, and is worth a call for each PE.
const TILE: usize = 2048;

#[repr(align(64))]
struct Tile(MaybeUninit<[u8; TILE]>);

/// Folds a slice whose total is kept. Not generic, because a library for C has it for hundreds of
/// types and operations.
///
/// # Safety
/// As for [`Slice::fold`], and `combine` may be called as [`Reduction::combine_run`] may.
#[inline(never)]
pub(super) unsafe fn fold(slice: Slice, combine: &dyn Fn(*mut u8, *const u8, usize)) {
    let mut tile = Tile(MaybeUninit::uninit());
    let total = tile.0.as_mut_ptr().cast::<u8>();
    for done in (0..slice.bytes).step_by(TILE) {
        let bytes = TILE.min(slice.bytes - done);
        let part = |offset: usize, rank| (slice.heaps.of(rank) + offset + done) as *mut u8;
        // SAFETY: the parts are within the buffers, and the tile has room for their padding.
        unsafe {
            total
                .add(bytes)
                .write_bytes(0, bytes.wrapping_neg() % CHUNK);
            copy_nonoverlapping(part(slice.source, 0), total, bytes);
            (1..slice.ranks).for_each(|rank| combine(total, part(slice.source, rank), bytes));
            (slice.receivers())
                .for_each(|rank| copy_nonoverlapping(total, part(slice.dest, rank), bytes));
        }
    }
}

/// [`Reduction::combine_run`] in the best instructions that this processor has.
///
/// # Safety
/// As for that.
#[inline(always)]
pub(super) unsafe fn combine<T: Pod>(
    op: impl Reduction<T>,
    total: *mut u8,
    value: *const u8,
    bytes: usize,
) {
    #[cfg(target_arch = "x86_64")]
    if has_avx2() {
        #[target_feature(enable = "avx2")]
        unsafe fn wide<T: Pod>(
            op: impl Reduction<T>,
            total: *mut u8,
            value: *const u8,
            bytes: usize,
        ) {
            // SAFETY: the caller's promise.
            unsafe { op.combine_run(total, value, bytes) }
        }
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { wide(op, total, value, bytes) };
    }
    // SAFETY: the caller's promise.
    unsafe { op.combine_run(total, value, bytes) }
}

#[cfg(target_arch = "x86_64")]
fn has_avx2() -> bool {
    cpufeatures::new!(avx2, "avx2");
    avx2::get()
}
