//! Sets of lanes.

/// A set of lanes of one wave: bit `i` stands for lane `i`. The arithmetic holds for any wave size
/// up to 64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LaneMask(pub u64);

impl LaneMask {
    /// Lanes `0..count`.
    #[inline(always)]
    pub const fn first(count: u32) -> Self {
        Self(!u64::MAX.unbounded_shl(count))
    }

    /// The number of lanes.
    #[inline(always)]
    pub const fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether there is no lane.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether `lane` is in the set.
    #[inline(always)]
    pub const fn contains(self, lane: u32) -> bool {
        self.0.unbounded_shr(lane) & 1 != 0
    }

    /// The lowest lane, or 64 if there is none.
    #[inline(always)]
    pub const fn lowest(self) -> u32 {
        self.0.trailing_zeros()
    }

    /// The highest lane, or `u32::MAX` if there is none.
    #[inline(always)]
    pub const fn highest(self) -> u32 {
        63_u32.wrapping_sub(self.0.leading_zeros())
    }

    /// The lanes of the set that are below `lane`.
    #[inline(always)]
    pub const fn below(self, lane: u32) -> Self {
        Self(self.0 & Self::first(lane).0)
    }

    /// The lanes, from the lowest up.
    #[inline]
    pub fn lanes(self) -> impl Iterator<Item = u32> {
        let mut rest = self.0;
        core::iter::from_fn(move || {
            let lane = (rest != 0).then_some(rest.trailing_zeros());
            rest &= rest.wrapping_sub(1);
            lane
        })
    }
}
