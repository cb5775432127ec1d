//! A host thread's copy: the C library's, but for two cases in which that is slow.

use core::ptr;

/// Above this, glibc uses `rep movsb`.
const PIECE: usize = 2048;

/// Two buffers of this size push each other out of the last cache anyway.
const UNCACHED: usize = 16 << 20;

/// Like [`ptr::copy`].
///
/// # Safety
/// As for that.
#[inline(always)]
pub(crate) unsafe fn copy(dest: *mut u8, source: *const u8, bytes: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match cfg!(target_arch = "x86_64") && bytes > PIECE {
            true => copy_long(dest, source, bytes),
            false => ptr::copy(source, dest, bytes),
        }
    }
}

#[inline(never)]
unsafe fn copy_long(dest: *mut u8, source: *const u8, bytes: usize) {
    let are_apart = dest.addr().abs_diff(source.addr()) >= bytes;
    // `rep movsb` then takes the buffers to overlap, and is 17 times slower on an AMD Zen 3.
    // Symmetric buffers often start at the same place in their pages.
    let is_just_ahead = (1..64).contains(&(dest.addr().wrapping_sub(source.addr()) % 4096));
    // SAFETY: the caller's promise, and pieces of ranges that do not overlap.
    unsafe {
        if are_apart && bytes >= UNCACHED {
            copy_past_the_cache(dest, source, bytes);
        } else if are_apart && is_just_ahead {
            for done in (0..bytes).step_by(PIECE) {
                ptr::copy(source.add(done), dest.add(done), PIECE.min(bytes - done));
            }
        } else {
            ptr::copy(source, dest, bytes);
        }
    }
}

/// Spares reading the destination first. The ranges are apart, and longer than a cache line.
unsafe fn copy_past_the_cache(dest: *mut u8, source: *const u8, bytes: usize) {
    const LINE: usize = 64;
    let head = dest.addr().wrapping_neg() % LINE;
    let tail = if cfg!(target_arch = "x86_64") {
        bytes - (bytes - head) % LINE
    } else {
        head
    };
    // SAFETY: the caller's ranges, with aligned stores, and every x86-64 has SSE2. The fence orders
    // these stores like any others before anything else touches the destination.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            use core::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
            for at in (head..tail).step_by(16) {
                _mm_stream_si128(dest.add(at).cast(), _mm_loadu_si128(source.add(at).cast()));
            }
            _mm_sfence();
        }
        ptr::copy(source, dest, head);
        ptr::copy(source.add(tail), dest.add(tail), bytes - tail);
    }
}

#[cfg(test)]
mod tests {
    extern crate std;

    use super::*;

    #[test]
    fn every_way_copies_like_a_move() {
        let far = UNCACHED + 8192;
        let before = std::vec::Vec::from_iter((0..2 * far + 100).map(|i| (i % 251) as u8));
        for bytes in [PIECE + 1, 3 * PIECE, 9001, UNCACHED + 77] {
            for (to, from) in [(far + 5, 0), (far, 3), (7, far), (9, 0), (0, 4090)] {
                let (mut wanted, mut found) = (before.clone(), before.clone());
                wanted.copy_within(from..from + bytes, to);
                let start = found.as_mut_ptr();
                // SAFETY: both ranges are within the vector.
                unsafe { copy(start.add(to), start.add(from), bytes) };
                assert!(wanted == found, "{bytes} bytes from {from} to {to}");
            }
        }
    }
}
