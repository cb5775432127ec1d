//! A host thread's way through a large reduction: a tile at a time, with vector
//! instructions and at any alignment. It folds in the same order as a kernel, and so gets the same bits.

use core::mem::MaybeUninit;
use core::ptr::copy_nonoverlapping;

use bytemuck::Pod;

use crate::chunk::CHUNK;
use crate::{Ctx, Reduction, SymSlice, Team};

/// Stays in the nearest cache, and is worth a call for each PE.
const TILE: usize = 2048;

#[repr(align(64))]
struct Tile(MaybeUninit<[u8; TILE]>);

/// Folds every PE's `source` into `dest` on the first `receivers` ranks from this PE's on. Not
/// generic, because a library for C has it for hundreds of types and operations.
///
/// # Safety
/// The team's heaps are mapped, the buffers are of one length, and `combine` may be called as
/// [`Reduction::combine_run`] may.
#[inline(never)]
#[track_caller]
pub(super) unsafe fn fold(
    ctx: &Ctx,
    (team, receivers): (Team, u32),
    (dest, source): (SymSlice<u8>, SymSlice<u8>),
    combine: &dyn Fn(*mut u8, *const u8, usize),
) {
    let mut tile = Tile(MaybeUninit::uninit());
    let total = tile.0.as_mut_ptr().cast::<u8>();
    let heap_of = |rank| ctx.route(0, rank).address().unwrap_or(ctx.state.heap);
    for done in (0..dest.len()).step_by(TILE) {
        let bytes = TILE.min(dest.len() - done);
        let part = |buffer: SymSlice<u8>, rank| (heap_of(rank) + buffer.offset() + done) as *mut u8;
        // SAFETY: the parts are within the buffers, and the tile has room for their padding.
        unsafe {
            total
                .add(bytes)
                .write_bytes(0, bytes.wrapping_neg() % CHUNK);
            copy_nonoverlapping(part(source, 0), total, bytes);
            (1..team.size).for_each(|rank| combine(total, part(source, rank), bytes));
            (0..receivers)
                .for_each(|i| copy_nonoverlapping(total, part(dest, team.ahead(i)), bytes));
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
