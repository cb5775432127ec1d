//! Sets of PEs.

use crate::control::Slot;
use crate::{Ctx, Group};

/// A set of PEs that collectives run on.
#[derive(Clone, Copy, Debug)]
pub struct Team {
    pub(crate) size: u32,
    pub(crate) rank: u32,
}

impl Team {
    #[inline(always)]
    pub(crate) fn slot(self) -> Slot {
        Slot
    }

    #[inline(always)]
    pub(crate) fn pe(self, rank: u32) -> u32 {
        rank
    }
}

impl<G: Group> Ctx<'_, G> {
    /// All PEs of the job.
    #[inline(always)]
    pub fn world(&self) -> Team {
        Team {
            size: self.n_pes(),
            rank: self.my_pe(),
        }
    }
}
