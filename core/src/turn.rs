//! How the threads of a group share a job out.

use core::mem::MaybeUninit;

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

    /// The same threads from the last one down, which have the least of what came before.
    #[inline(always)]
    pub(crate) fn reversed(self) -> Self {
        let rank = self.size - 1 - self.rank;
        Self { rank, ..self }
    }

    /// Whether the memory's latency bounds a copy of `bytes`, and not its rate.
    #[inline(always)]
    pub(crate) fn is_short(self, bytes: usize) -> bool {
        bytes <= 256 * self.size
    }

    /// Divides the threads into whole waves for up to `copies` of `bytes` each, if one would not
    /// keep them all busy. Returns the part's turn among the parts, and the thread's in its part.
    #[inline(always)]
    pub(crate) fn divided(self, lanes: u32, copies: usize, bytes: usize) -> (Self, Self) {
        let (lanes, is_short) = (lanes as usize, self.is_short(bytes));
        let shift = match is_short && self.size.is_multiple_of(lanes) {
            true => ((self.size / lanes) | copies.next_power_of_two()).trailing_zeros(),
            false => 0,
        };
        let (wave, lane) = (self.rank / lanes, self.rank % lanes);
        let (part, size) = (wave & !(usize::MAX << shift), 1 << shift);
        let within = Self {
            rank: (wave >> shift) * lanes + lane,
            size: self.size >> shift,
        };
        (Self { rank: part, size }, within)
    }

    /// Loads and stores the thread's share of `count` items, with `DEPTH` loads in flight.
    ///
    /// Each `LANES` threads take a block of items at a time, so a thread's items are a constant apart
    /// and their addresses need no registers. There are at least that many threads.
    #[inline(always)]
    pub(crate) fn pipeline<U: Copy, const LANES: usize, const DEPTH: usize>(
        self,
        count: usize,
        load: impl Fn(usize) -> U,
        store: impl Fn(usize, U),
    ) {
        let (crew, crews) = (self.rank / LANES, self.size / LANES);
        if crew >= crews {
            return;
        }
        let mut next = crew * (LANES * DEPTH) + self.rank % LANES;
        macro_rules! batch {
            ($is_full:literal) => {
                let left = count.wrapping_sub(next) as u32;
                let is_real = |step: usize| $is_full || step == 0 || ((step * LANES) as u32) < left;
                // ptxas would keep registers that start undefined alive through the whole kernel.
                let mut items = [MaybeUninit::zeroed(); DEPTH];
                // Iterating by pointer would keep the items out of an AMD GPU's registers.
                for step in 0..DEPTH {
                    if is_real(step) {
                        items[step] = MaybeUninit::new(load(next + step * LANES));
                    }
                }
                for step in 0..DEPTH {
                    if is_real(step) {
                        // SAFETY: it was loaded above.
                        store(next + step * LANES, unsafe { items[step].assume_init() });
                    }
                }
            };
        }
        while next + (DEPTH - 1) * LANES < count {
            batch!(true);
            next += crews * (LANES * DEPTH);
        }
        if DEPTH > 1 && next < count {
            batch!(false);
        }
    }
}
