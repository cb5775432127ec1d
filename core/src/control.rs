//! The layout of the library's own state, at the start of every heap.

use crate::{Sym, SymSlice};

/// Keeps words that different PEs poll in different cache lines, on CPUs and GPUs.
const LINE: usize = 128;

/// How many cooperative launches can run at once on a PE.
pub const GRID_BARRIERS: usize = 256;

/// The most rounds that a barrier takes.
pub(crate) const BARRIER_ROUNDS: usize = 11;

/// Bytes at the start of every heap that belong to the core. They must start as zeros.
pub const CONTROL_BYTES: usize = (GRID_BARRIERS + BARRIER_ROUNDS + 1) * LINE;

/// Where in the heap the word of grid barrier `index` is.
///
/// # Panics
/// If `index` is [`GRID_BARRIERS`] or more.
pub const fn grid_barrier_offset(index: usize) -> usize {
    assert!(index < GRID_BARRIERS);
    index * LINE
}

/// The state of one team.
#[derive(Clone, Copy)]
pub(crate) struct Slot;

impl Slot {
    #[inline(always)]
    fn line(self, index: usize) -> Sym<'static, u64> {
        // SAFETY: an aligned word of the control area, which every heap has.
        unsafe { SymSlice::from_offset((GRID_BARRIERS + index) * LINE, 1) }.at(0)
    }

    /// How many barriers this PE has entered.
    #[inline(always)]
    pub(crate) fn barriers(self) -> Sym<'static, u64> {
        self.line(0)
    }

    /// How many arrivals this PE has been told of in `round`.
    #[inline(always)]
    pub(crate) fn arrivals(self, round: usize) -> Sym<'static, u64> {
        self.line(1 + round % BARRIER_ROUNDS)
    }
}
