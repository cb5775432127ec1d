//! Copies between mapped addresses, shared out among the threads of a group.
//!
//! A GPU thread issues in order, so its rate is the bytes that it has in flight over the memory's
//! latency. The bulk therefore moves in 16-byte accesses, several loads before the first store,
//! whatever the alignment of the two ends.

use core::array::from_fn;

use crate::chunk::{CHUNK, Chunk};
use crate::{Ctx, Group};

/// One thread's part in a job that a group shares.
#[derive(Clone, Copy)]
pub(crate) struct Turn {
    pub(crate) rank: usize,
    pub(crate) size: usize,
}

impl Turn {
    /// The thread's share of `0..count`.
    #[inline(always)]
    pub(crate) fn share(self, count: usize) -> impl Iterator<Item = usize> {
        let mut next = self.rank;
        core::iter::from_fn(move || {
            let index = next;
            next = next.wrapping_add(self.size);
            (index < count).then_some(index)
        })
    }
}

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
        // SAFETY: the caller's promise.
        unsafe {
            if self.lane.is_host_thread() {
                core::ptr::copy(source as *const u8, dest as *mut u8, bytes);
            } else if !(dest | source | bytes).is_multiple_of(CHUNK) || bytes > CHUNK * self.size()
            {
                copy_shared(self.turn(), dest, source, bytes);
            } else if self.rank() * CHUNK < bytes {
                // One chunk each at most: the general case's instructions would cost more than that.
                let chunk = (source as *const u128).add(self.rank()).read();
                (dest as *mut u128).add(self.rank()).write(chunk);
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
    let mut head = dest.wrapping_neg() % CHUNK;
    if head < skew {
        head += CHUNK;
    }
    let head = head.min(bytes);
    let chunks = (bytes - head).saturating_sub(skew.wrapping_neg() % CHUNK) / CHUNK;
    let tail = head + chunks * CHUNK;
    let (to, from) = (dest + head, (source + head).wrapping_sub(skew));
    // SAFETY: head, chunks and tail partition the caller's ranges, and `to` and `from` are aligned
    // if there are any chunks.
    unsafe {
        match (skew, skew as u32 % 4 * 8) {
            // An integer stays in registers, where LLVM would copy a struct through the stack.
            (0, _) => copy_units::<u128, 8>(turn, to, from, chunks),
            (..4, bits) => copy_skewed::<0>(turn, to, from, chunks, bits),
            (..8, bits) => copy_skewed::<1>(turn, to, from, chunks, bits),
            (..12, bits) => copy_skewed::<2>(turn, to, from, chunks, bits),
            (_, bits) => copy_skewed::<3>(turn, to, from, chunks, bits),
        }
        let (mut start, mut end) = if head > 0 { (0, head) } else { (tail, bytes) };
        while start < end {
            let (to, from, size) = (dest + start, source + start, end - start);
            match (to | from | size).trailing_zeros() {
                0 => copy_units::<u8, 1>(turn, to, from, size),
                1 => copy_units::<u16, 1>(turn, to, from, size / 2),
                2 => copy_units::<u32, 1>(turn, to, from, size / 4),
                _ => copy_units::<u64, 1>(turn, to, from, size / 8),
            }
            (start, end) = (tail.max(end), bytes);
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
            ..2 => copy_units::<u8, 1>(turn, dest, source, bytes),
            2..4 => copy_units::<u32, 1>(turn, dest, source, bytes / 4),
            _ => copy_units::<u128, 1>(turn, dest, source, bytes / CHUNK),
        }
    }
}

#[inline(always)]
unsafe fn copy_units<U: Copy, const DEPTH: usize>(
    turn: Turn,
    to: usize,
    from: usize,
    count: usize,
) {
    let (to, from) = (to as *mut U, from as *const U);
    // SAFETY: the caller passes `count` aligned units at both addresses.
    unsafe {
        pipeline::<U, DEPTH>(
            turn,
            count,
            |i| from.add(i).read(),
            |i, u| to.add(i).write(u),
        )
    }
}

/// Copies chunks that start `WORDS` words and `bits` bits after the aligned address `from`.
#[inline(always)]
unsafe fn copy_skewed<const WORDS: usize>(
    turn: Turn,
    to: usize,
    from: usize,
    count: usize,
    bits: u32,
) {
    let (to, from) = (to as *mut Chunk, from as *const Chunk);
    let cut = |[low, high]: [Chunk; 2]| {
        let word = |i: usize| u64::from(if i < 4 { low.0[i] } else { high.0[i - 4] });
        Chunk(from_fn(|i| {
            ((word(WORDS + i + 1) << 32 | word(WORDS + i)) >> (bits & 31)) as u32
        }))
    };
    // SAFETY: the caller passes `count` chunks at `to` and one more at `from`.
    unsafe {
        let load = |i: usize| [from.add(i).read(), from.add(i + 1).read()];
        pipeline::<_, 4>(turn, count, load, |i, pair| to.add(i).write(cut(pair)));
    }
}

/// Loads and stores the thread's share of `count` items, with `DEPTH` loads in flight.
#[inline(always)]
pub(crate) fn pipeline<U: Copy, const DEPTH: usize>(
    Turn { rank, size }: Turn,
    count: usize,
    load: impl Fn(usize) -> U,
    store: impl Fn(usize, U),
) {
    let mut next = rank;
    macro_rules! batch {
        ($is_full:literal) => {
            let is_real = |step: usize| $is_full || next + step * size < count;
            let mut items = [load(next); DEPTH];
            // Iterating by pointer would keep the items out of an AMD GPU's registers.
            for step in 1..DEPTH {
                if is_real(step) {
                    items[step] = load(next + step * size);
                }
            }
            for step in 0..DEPTH {
                if is_real(step) {
                    store(next + step * size, items[step]);
                }
            }
        };
    }
    while next + (DEPTH - 1) * size < count {
        batch!(true);
        next += DEPTH * size;
    }
    if DEPTH > 1 && next < count {
        batch!(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(16))]
    struct Aligned([u8; 1024]);

    #[test]
    fn every_alignment_and_tail_copies_exactly() {
        let source = Aligned(from_fn(|i| (i % 251 + 1) as u8));
        for (size, from, to) in (0..3 * 256).map(|i| ([1, 3, 32][i / 256], i / 16 % 16, i % 16)) {
            for bytes in (0..=65).chain([255, 256, 700, 991]) {
                let mut dest = Aligned([0; 1024]);
                for rank in 0..size {
                    let dest = dest.0[to..].as_mut_ptr() as usize;
                    let source = source.0[from..].as_ptr() as usize;
                    // SAFETY: both arrays have room for `bytes` after the offset.
                    unsafe { copy_shared(Turn { rank, size }, dest, source, bytes) };
                }
                let mut expected = [0; 1024];
                expected[to..][..bytes].copy_from_slice(&source.0[from..][..bytes]);
                assert_eq!(
                    dest.0, expected,
                    "{size} threads, {from} to {to}, {bytes} B"
                );
            }
        }
    }
}
