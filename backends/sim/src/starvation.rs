//! Notices lanes that stand still in lock-step while others of their wave spin.

use std::time::{Duration, Instant};

use rushmem_core::LaneMask;

const PATIENCE: Duration = Duration::from_secs(3);

/// Lanes that have not run, and since when.
#[derive(Default)]
pub(crate) struct Starvation {
    lanes: u64,
    since: Option<Instant>,
}

impl Starvation {
    pub(crate) fn release(&mut self, lanes: LaneMask) {
        self.lanes &= !lanes.0;
    }

    /// Hears that the wave gives way to others while the lanes in `held` could go on.
    pub(crate) fn lane_held_for_long(&mut self, held: u64) -> Option<u32> {
        if self.lanes == 0 {
            (self.lanes, self.since) = (held, (held != 0).then(Instant::now));
            return None;
        }
        (self.since?.elapsed() > PATIENCE).then(|| LaneMask(self.lanes).lowest())
    }
}
