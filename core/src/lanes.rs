//! Lanes of one wave that act together.

use crate::LaneMask;
use crate::arch::{self, Lane};

/// The calling lane and its companions. On a GPU it is just the mask.
#[derive(Clone, Copy)]
pub(crate) struct Lanes<'a> {
    pub(crate) lane: Lane<'a>,
    pub(crate) mask: LaneMask,
}

impl<'a> Lanes<'a> {
    /// Captures the active lanes. An operation that does so more than once numbers its `step`s.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn active(lane: Lane<'a>, step: u8) -> Self {
        let mask = lane.active_mask(step);
        Self { lane, mask }
    }

    /// The same lanes, for exchanges that come after some of them have waited.
    ///
    /// ptxas takes a mask of active lanes to be the same for all lanes that run together. But while
    /// one spins, an NVIDIA GPU lets the rest go on, and join others that came to the same function
    /// apart. They would then shuffle without their source. A mask that seems to differ from lane to
    /// lane is checked at each use.
    #[inline(always)]
    pub(crate) fn lasting(self) -> Self {
        let own = u64::from(arch::LANES_REGROUP) << self.lane.lane_id();
        let mask = LaneMask(self.mask.0 | own);
        Self { mask, ..self }
    }

    /// The same lanes with a mask that is a constant, if they are a whole wave.
    #[inline(always)]
    pub(crate) fn whole_wave(self) -> Option<Self> {
        let mask = LaneMask::first(self.lane.wave_size());
        (self.mask == mask).then_some(Self { mask, ..self })
    }

    /// Runs `work` on these lanes, as a separate copy for a whole wave where that is faster.
    #[inline(always)]
    pub(crate) fn specialise<R>(self, work: impl Fn(Self) -> R) -> R {
        match self.whole_wave() {
            Some(whole) if arch::CONSTANT_MASKS_ARE_FASTER => work(whole),
            _ => work(self),
        }
    }

    /// The lanes below the caller.
    #[inline(always)]
    pub(crate) fn below(self) -> LaneMask {
        self.mask.below(self.lane.lane_id())
    }

    /// Whether the caller is the lane that acts for all: the highest, which is the quickest to
    /// find, and where a scan ends.
    #[inline(always)]
    pub(crate) fn acts(self) -> bool {
        self.lane.lane_id() == self.mask.highest()
    }

    #[inline(always)]
    pub(crate) fn sync(self) {
        self.lane.sync_wave(self.mask);
    }

    /// The low `bytes` of lane `from`'s `word`.
    #[inline(always)]
    pub(crate) fn shuffle(self, word: u64, bytes: usize, from: u32) -> u64 {
        self.lane.shuffle(self.mask, word, bytes, from)
    }

    /// The low `bytes` of the acting lane's `word`.
    #[inline(always)]
    pub(crate) fn actors(self, word: u64, bytes: usize) -> u64 {
        self.shuffle(word, bytes, self.mask.highest())
    }

    /// Whether all lanes pass the same `word`, which has at most `bytes` bytes.
    #[inline(always)]
    pub(crate) fn is_uniform(self, word: u64, bytes: usize) -> bool {
        self.lane.all(self.mask, self.actors(word, bytes) == word)
    }

    /// The lanes that pass the same `word` as the caller.
    #[inline(always)]
    pub(crate) fn matching(self, word: u64) -> LaneMask {
        if let Some(alike) = self.lane.matching(self.mask, word) {
            return alike;
        }
        let (mut left, mut own) = (self.mask, self.mask);
        while !left.is_empty() {
            let is_alike = self.shuffle(word, 8, left.lowest()) == word;
            let alike = self.lane.ballot(self.mask, is_alike);
            own = if is_alike { alike } else { own };
            left.0 &= !alike.0;
        }
        own
    }

    /// Runs `work` in the acting lane, after all that the others did before and before all that
    /// they do next. They get 0.
    #[inline(always)]
    pub(crate) fn once(self, work: impl FnOnce() -> u64) -> u64 {
        self.sync();
        let result = if self.acts() { work() } else { 0 };
        self.sync();
        result
    }
}
