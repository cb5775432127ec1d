//! The choices that a GPU is free to make.

use std::cell::RefCell;

use fastrand::Rng;
use rushmem_core::LaneMask;

/// Always the plainest choice for seed 0, and a random one otherwise.
pub(crate) struct Schedule(Option<RefCell<Rng>>);

impl Schedule {
    pub(crate) fn new(seed: u64) -> Self {
        Self((seed != 0).then(|| RefCell::new(Rng::with_seed(seed))))
    }

    /// A number below `bound`, plainly 0.
    pub(crate) fn pick(&self, bound: usize) -> usize {
        self.0
            .as_ref()
            .map_or(0, |rng| rng.borrow_mut().usize(..bound))
    }

    /// Whether to do something unusual: plainly never, or else one time in `odds`.
    pub(crate) fn deviates(&self, odds: usize) -> bool {
        self.pick(odds) == 1
    }

    /// `0..count`, plainly from 0, or else from anywhere and around.
    pub(crate) fn rotation(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        let start = self.pick(count.max(1));
        (start..count).chain(0..start)
    }

    /// Some of `lanes`, at least one, and plainly all.
    pub(crate) fn split(&self, lanes: LaneMask) -> LaneMask {
        let part = match &self.0 {
            Some(rng) if self.deviates(4) => LaneMask(lanes.0 & rng.borrow_mut().u64(..)),
            _ => lanes,
        };
        if part.is_empty() { lanes } else { part }
    }
}
