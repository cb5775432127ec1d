//! Copies between mapped addresses, shared out among the threads of a group.
//!
//! A GPU thread issues in order, so its rate is the bytes that it has in flight over the memory's
//! latency. The bulk therefore moves in 16-byte accesses, several loads before the first store,
//! whatever the alignment of the two ends.

use core::hint::select_unpredictable;

use crate::chunk::{CHUNK, Chunk};
use crate::turn::Turn;
use crate::{Ctx, Group, arch, host_copy};

/// The chunks that a thread has in flight.
const DEPTH: usize = 8;

/// So many threads, if there are as many, move neighbouring chunks.
pub(crate) const CREW: usize = 32;

impl<G: Group> Ctx<'_, G> {
    #[inline(always)]
    pub(crate) fn turn(&self) -> Turn {
        Turn {
            rank: self.rank(),
            size: self.size(),
        }
    }

    /// Does the calling thread's part of a copy, without synchronising the group.
    ///
    /// # Safety
    /// Both ranges are mapped. They may be written concurrently, so they must not be behind a
    /// reference to anything but the caller's own plain data.
    #[inline(always)]
    pub(crate) unsafe fn copy(&self, dest: usize, source: usize, bytes: usize) {
        // One unit each at most: the general case's instructions would cost more than the copy.
        let fits = |unit: usize| {
            let is_aligned =
                (dest as u32 | source as u32 | bytes as u32).is_multiple_of(unit as u32);
            !self.lane.is_host_thread() && is_aligned && bytes <= self.size() * unit
        };
        macro_rules! copy_one {
            ($unit:ty, $start:expr) => {
                if $start < bytes {
                    // SAFETY: an aligned part of the caller's ranges.
                    unsafe {
                        ((dest + $start) as *mut $unit)
                            .write(((source + $start) as *const $unit).read())
                    }
                }
            };
        }
        if fits(CHUNK) {
            return copy_one!(u128, self.rank() * CHUNK);
        } else if fits(4) || fits(8) {
            // The two share their addresses, which a loop around the call keeps in registers.
            let start = self.rank() * if fits(8) { 8 } else { 4 };
            return match fits(8) {
                true => copy_one!(u64, start),
                false => copy_one!(u32, start),
            };
        }
        // SAFETY: the caller's promise.
        unsafe { self.copy_in_turn(self.turn(), dest, source, bytes) }
    }

    /// The same for some of the group's threads.
    ///
    /// # Safety
    /// As for [`copy`](Self::copy).
    #[inline(always)]
    pub(crate) unsafe fn copy_in_turn(&self, turn: Turn, dest: usize, source: usize, bytes: usize) {
        let is_aligned = (dest | source | bytes).is_multiple_of(CHUNK);
        // SAFETY: the caller's promise.
        unsafe {
            match self.lane.is_host_thread() {
                true => host_copy::copy(dest as *mut u8, source as *const u8, bytes),
                // A guest's call saves and restores more than a short copy moves. More loads in
                // flight would take registers that its kernel may not have.
                false if arch::IS_GUEST && is_aligned && turn.is_short(bytes) => {
                    let count = bytes / CHUNK;
                    match turn.size >= CREW {
                        true => copy_units::<u128, CREW, { DEPTH / 2 }>(turn, dest, source, count),
                        false => copy_units::<u128, 1, 2>(turn, dest, source, count),
                    }
                }
                false if is_aligned => {
                    copy_shared_chunks(turn, dest, source, bytes / CHUNK);
                }
                false => copy_shared(turn, dest, source, bytes),
            }
        }
    }
}

/// Kept out of line: it is large, and a kernel needs only one.
///
/// # Safety
/// Both ranges are mapped.
#[inline(never)]
pub(crate) unsafe fn copy_shared(turn: Turn, dest: usize, source: usize, bytes: usize) {
    let skew = source.wrapping_sub(dest) % CHUNK;
    // A skewed chunk is cut from two aligned ones, and those must lie within the source too.
    // A crew's stores also fill whole sectors of 32 bytes.
    let unit = if turn.size < CREW { CHUNK } else { 2 * CHUNK };
    let mut head = dest.wrapping_neg() & (unit - 1);
    if head < skew {
        head += unit;
    }
    let head = head.min(bytes);
    let chunks = (bytes - head).saturating_sub(skew.wrapping_neg() % CHUNK) / CHUNK;
    let tail = head + chunks * CHUNK;
    let (to, from) = (dest + head, (source + head).wrapping_sub(skew));
    // SAFETY: head, chunks and tail partition the caller's ranges, and `to` and `from` are aligned
    // if there are any chunks.
    unsafe {
        // The ends come first, so that nothing else needs registers while the chunks do.
        let (mut start, mut end) = if head > 0 { (0, head) } else { (tail, bytes) };
        while start < end {
            let (turn, to, from, size) =
                (turn.reversed(), dest + start, source + start, end - start);
            match (to | from | size).trailing_zeros() {
                0 => copy_units::<u8, 1, 1>(turn, to, from, size),
                1 => copy_units::<u16, 1, 1>(turn, to, from, size / 2),
                2 => copy_units::<u32, 1, 1>(turn, to, from, size / 4),
                _ => copy_units::<u64, 1, 1>(turn, to, from, size / 8),
            }
            (start, end) = (tail.max(end), bytes);
        }
        match skew {
            0 => copy_shared_chunks(turn, to, from, chunks),
            _ if turn.size < CREW => copy_skewed::<1>(turn, to, from, chunks, skew as u32),
            // Where the words of the skew are a constant, choosing them costs nothing.
            1..4 => copy_skewed::<CREW>(turn, to, from, chunks, skew as u32 % 4),
            4..8 => copy_skewed::<CREW>(turn, to, from, chunks, 4 + skew as u32 % 4),
            8..12 => copy_skewed::<CREW>(turn, to, from, chunks, 8 + skew as u32 % 4),
            _ => copy_skewed::<CREW>(turn, to, from, chunks, 12 + skew as u32 % 4),
        }
    }
}

/// # Safety
/// Both ranges are mapped and aligned.
#[inline(never)]
unsafe fn copy_shared_chunks(turn: Turn, dest: usize, source: usize, chunks: usize) {
    // An integer stays in registers, where LLVM would copy a struct through the stack.
    // SAFETY: the caller's promise.
    unsafe {
        match turn.size >= CREW {
            true => copy_units::<u128, CREW, DEPTH>(turn, dest, source, chunks),
            false => copy_units::<u128, 1, DEPTH>(turn, dest, source, chunks),
        }
    }
}

/// A copy by one thread that takes few registers and little code, for a path that is seldom taken.
///
/// # Safety
/// Both ranges are mapped.
#[inline(always)]
pub(crate) unsafe fn copy_alone(dest: usize, source: usize, bytes: usize) {
    let turn = Turn { rank: 0, size: 1 };
    // SAFETY: the caller's promise, in units that all three are aligned to.
    unsafe {
        match (dest | source | bytes).trailing_zeros() {
            ..2 => copy_units::<u8, 1, 1>(turn, dest, source, bytes),
            2..4 => copy_units::<u32, 1, 1>(turn, dest, source, bytes / 4),
            _ => copy_units::<u128, 1, 1>(turn, dest, source, bytes / CHUNK),
        }
    }
}

#[inline(always)]
unsafe fn copy_units<U: Copy, const LANES: usize, const DEPTH: usize>(
    turn: Turn,
    to: usize,
    from: usize,
    count: usize,
) {
    let (to, from) = (to as *mut U, from as *const U);
    // SAFETY: the caller passes `count` aligned units at both addresses.
    unsafe {
        turn.pipeline::<U, LANES, DEPTH>(count, |i| from.add(i).read(), |i, u| to.add(i).write(u));
    }
}

/// Copies chunks that start `skew` bytes after the aligned address `from`.
#[inline(always)]
unsafe fn copy_skewed<const LANES: usize>(
    turn: Turn,
    to: usize,
    from: usize,
    count: usize,
    skew: u32,
) {
    let (to, from) = (to as *mut Chunk, from as *const Chunk);
    let cut = |[Chunk([a, b, c, d]), Chunk([e, f, g, h])]: [Chunk; 2]| {
        let pick = |bit: u32, near, far| select_unpredictable(skew & bit == 0, near, far);
        let (a, b, c) = (pick(8, a, c), pick(8, b, d), pick(8, c, e));
        let (d, e, f) = (pick(8, d, f), pick(8, e, g), pick(8, f, h));
        let (a, b, c) = (pick(4, a, b), pick(4, b, c), pick(4, c, d));
        let (d, e) = (pick(4, d, e), pick(4, e, f));
        let join = |low, high| ((u64::from(high) << 32 | u64::from(low)) >> (skew % 4 * 8)) as u32;
        Chunk([join(a, b), join(b, c), join(c, d), join(d, e)])
    };
    // SAFETY: the caller passes `count` chunks at `to` and one more at `from`.
    unsafe {
        let load = |i: usize| [from.add(i).read(), from.add(i + 1).read()];
        turn.pipeline::<_, LANES, { DEPTH / 2 }>(count, load, |i, pair| to.add(i).write(cut(pair)));
    }
}

#[cfg(test)]
mod tests {
    use core::array::from_fn;

    use super::*;

    #[repr(align(16))]
    struct Aligned([u8; 9216]);

    #[test]
    fn every_alignment_and_tail_copies_exactly() {
        let source = Aligned(from_fn(|i| (i % 251 + 1) as u8));
        for (size, from, to) in (0..4 * 256).map(|i| ([1, 3, 32, 75][i / 256], i / 16 % 16, i % 16))
        {
            for bytes in (0..=65).chain([255, 256, 700, 991, 4500, 9001]) {
                let mut dest = Aligned([0; 9216]);
                for rank in 0..size {
                    let dest = dest.0[to..].as_mut_ptr() as usize;
                    let source = source.0[from..].as_ptr() as usize;
                    // SAFETY: both arrays have room for `bytes` after the offset.
                    unsafe { copy_shared(Turn { rank, size }, dest, source, bytes) };
                }
                let mut expected = [0; 9216];
                expected[to..][..bytes].copy_from_slice(&source.0[from..][..bytes]);
                assert_eq!(
                    dest.0, expected,
                    "{size} threads, {from} to {to}, {bytes} B"
                );
            }
        }
    }
}
