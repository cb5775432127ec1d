//! Waiting for all, any or some of several cells.

use crate::arch::Order;
use crate::control::SEARCHES;
use crate::rma::require_room;
use crate::{Cells, Cmp, Ctx, Dest, Group, Scalar, SymSlice};

/// A condition on each of several cells of this PE.
///
/// ```
/// use rushmem_core::{Cmp, Ctx, SymSlice, Watch};
///
/// /// Waits until every other PE has raised its flag here.
/// fn wait_for_peers(shmem: &Ctx, flags: SymSlice<u32>) {
///     let me = shmem.my_pe() as usize;
///     shmem.wait_all(Watch::new(flags, Cmp::Ne, 0).skipping(|pe| pe == me));
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Watch<'a, T, V = fn(usize) -> T, S = fn(usize) -> bool> {
    cells: SymSlice<'a, T>,
    cmp: Cmp,
    value: V,
    skipped: S,
}

/// A function of a cell's index.
pub trait ByIndex<T>: Fn(usize) -> T + Copy {}
impl<T, F: Fn(usize) -> T + Copy> ByIndex<T> for F {}

impl<'a, T: Scalar> Watch<'a, T> {
    /// Compares every cell with `value`.
    #[inline(always)]
    pub fn new(
        cells: SymSlice<'a, T>,
        cmp: Cmp,
        value: T,
    ) -> Watch<'a, T, impl ByIndex<T>, impl ByIndex<bool>> {
        Self::vector(cells, cmp, move |_| value)
    }

    /// Compares cell `i` with `value(i)`.
    #[inline(always)]
    pub fn vector<V: ByIndex<T>>(
        cells: SymSlice<'a, T>,
        cmp: Cmp,
        value: V,
    ) -> Watch<'a, T, V, impl ByIndex<bool>> {
        Watch {
            cells,
            cmp,
            value,
            skipped: |_| false,
        }
    }
}

impl<'a, T: Scalar, V: ByIndex<T>, S: ByIndex<bool>> Watch<'a, T, V, S> {
    /// Leaves out each cell `i` for which `skipped(i)` holds.
    #[inline(always)]
    pub fn skipping<F: ByIndex<bool>>(self, skipped: F) -> Watch<'a, T, V, F> {
        Watch {
            cells: self.cells,
            cmp: self.cmp,
            value: self.value,
            skipped,
        }
    }

    #[inline(always)]
    fn watches(&self, index: usize) -> bool {
        !(self.skipped)(index)
    }

    #[inline(always)]
    fn is_met(&self, shmem: &Ctx, index: usize) -> bool {
        let seen = shmem.read_own(self.cells.at(index), Order::Acquire);
        self.cmp.holds(seen, (self.value)(index))
    }

    /// Calls `search` once, or if `waits`, until it finds something or nothing is watched.
    #[inline(always)]
    fn look(&self, shmem: &Ctx, waits: bool, mut search: impl FnMut() -> usize) -> u64 {
        let mut found = 0;
        if waits && (0..self.cells.len()).any(|index| self.watches(index)) {
            shmem.spin_until(|| {
                found = search();
                found != 0
            });
        } else {
            found = search();
            shmem.poll(found != 0);
        }
        found as u64
    }
}

/// Waits and tests on several cells. As with one cell, whatever a cell's writer ordered before the
/// write is visible afterwards.
impl<G: Group> Ctx<'_, G> {
    /// Waits until each watched cell has met its condition.
    #[inline(always)]
    #[track_caller]
    pub fn wait_all<T: Scalar>(&self, watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>) {
        self.sync_threads();
        for index in self
            .share(watch.cells.len())
            .filter(|&index| watch.watches(index))
        {
            self.spin_until(|| watch.is_met(&self.thread(), index));
        }
        self.sync_threads();
    }

    /// Whether each watched cell meets its condition.
    #[inline(always)]
    #[track_caller]
    pub fn test_all<T: Scalar>(
        &self,
        watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>,
    ) -> bool {
        1 == self.by_leader(|shmem| {
            let is_fine = |index| !watch.watches(index) || watch.is_met(shmem, index);
            watch.look(shmem, false, || (0..watch.cells.len()).all(is_fine).into())
        })
    }

    /// Waits for a watched cell that meets its condition, and returns its index, or `None` if none
    /// is watched. If several do, repeated calls return each of them sooner or later.
    #[inline(always)]
    #[track_caller]
    pub fn wait_any<T: Scalar>(
        &self,
        watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>,
    ) -> Option<usize> {
        self.any(watch, true)
    }

    /// Like [`wait_any`](Self::wait_any), but returns `None` rather than wait.
    #[inline(always)]
    #[track_caller]
    pub fn test_any<T: Scalar>(
        &self,
        watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>,
    ) -> Option<usize> {
        self.any(watch, false)
    }

    /// Waits for a watched cell that meets its condition, puts the indices of all that do into
    /// `indices`, and returns how many they are, which is 0 if none is watched. `indices` needs
    /// room for every cell.
    #[inline(always)]
    #[track_caller]
    pub fn wait_some<T: Scalar>(
        &self,
        watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>,
        indices: impl Dest<usize, G>,
    ) -> usize {
        self.some(watch, indices, true)
    }

    /// Like [`wait_some`](Self::wait_some), but returns 0 rather than wait.
    #[inline(always)]
    #[track_caller]
    pub fn test_some<T: Scalar>(
        &self,
        watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>,
        indices: impl Dest<usize, G>,
    ) -> usize {
        self.some(watch, indices, false)
    }

    #[inline(always)]
    #[track_caller]
    fn any<T: Scalar>(
        &self,
        watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>,
        waits: bool,
    ) -> Option<usize> {
        let one_more = self.by_leader(|shmem| {
            // Scrambled, so that no pattern of calls always starts a search at the same cells.
            let (count, len) = (shmem.read_own(SEARCHES, Order::Relaxed), watch.cells.len());
            shmem.write_own(SEARCHES, count.wrapping_add(1));
            let scrambled = count.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let start = ((u128::from(scrambled) * len as u128) >> 64) as usize;
            watch.look(shmem, waits, || {
                let mut indices = (start..len).chain(0..start);
                let found =
                    indices.find(|&index| watch.watches(index) && watch.is_met(shmem, index));
                found.map_or(0, |index| index + 1)
            })
        });
        (one_more as usize).checked_sub(1)
    }

    #[inline(always)]
    #[track_caller]
    fn some<T: Scalar>(
        &self,
        watch: Watch<T, impl ByIndex<T>, impl ByIndex<bool>>,
        indices: impl Dest<usize, G>,
        waits: bool,
    ) -> usize {
        let indices = indices.span(self.state.heap);
        require_room(watch.cells.len(), indices.len);
        // SAFETY: the destination is writable, and borrowed until the call returns.
        let indices = unsafe { Cells::from_raw_parts(indices.address as *mut usize, indices.len) };
        self.by_leader(|shmem| {
            watch.look(shmem, waits, || {
                let met =
                    (0..watch.cells.len()).filter(|&i| watch.watches(i) && watch.is_met(shmem, i));
                met.fold(0, |found, index| {
                    indices.set(found, index);
                    found + 1
                })
            })
        }) as usize
    }
}
