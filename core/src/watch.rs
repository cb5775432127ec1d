//! Waiting for all, any or some of several cells.

use core::panic::Location;

use crate::arch::Order;
use crate::control::SEARCHES;
use crate::long_wait::{Kind, Wait};
use crate::observe::Place;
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

    /// Calls `search` once, or if `waits`, until it finds something or nothing is watched.
    #[inline(always)]
    fn look(
        &self,
        (shmem, place): (&Ctx, Place),
        waits: bool,
        mut search: impl FnMut(&mut Looker<T, V, S>) -> usize,
    ) -> u64 {
        let mut looker = Looker {
            watch: self,
            shmem,
            place,
            missing: Wait::plain(Kind::Any),
        };
        if waits && (0..self.cells.len()).any(|index| self.watches(index)) {
            return shmem.spin_until(
                place,
                |wait| wait,
                || match search(&mut looker) {
                    0 => Err(looker.missing),
                    found => Ok(found as u64),
                },
            );
        }
        let found = search(&mut looker);
        shmem.poll(place, found != 0);
        found as u64
    }
}

/// Reads cells for a search, and remembers the last that did not meet its condition.
struct Looker<'a, T, V, S> {
    watch: &'a Watch<'a, T, V, S>,
    shmem: &'a Ctx<'a>,
    place: Place,
    missing: Wait,
}

impl<T: Scalar, V: ByIndex<T>, S: ByIndex<bool>> Looker<'_, T, V, S> {
    #[inline(always)]
    fn is_met(&mut self, index: usize) -> bool {
        let (cell, cmp, value) = (
            self.watch.cells.at(index),
            self.watch.cmp,
            (self.watch.value)(index),
        );
        let found = self.shmem.check(self.place, cell, cmp, value);
        found
            .map_err(|seen| self.missing = Wait::new(Kind::Any, cell.offset(), cmp, value, seen))
            .is_ok()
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
            let (cell, value) = (watch.cells.at(index), (watch.value)(index));
            self.await_cell(Location::caller(), Kind::All, cell, watch.cmp, value);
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
        let place = Location::caller();
        1 == self.by_leader(|shmem| {
            watch.look((shmem, place), false, |looker| {
                (0..watch.cells.len())
                    .all(|index| !watch.watches(index) || looker.is_met(index))
                    .into()
            })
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
        let place = Location::caller();
        let one_more = self.by_leader(|shmem| {
            // Scrambled, so that no pattern of calls always starts a search at the same cells.
            let (count, len) = (shmem.read_own(SEARCHES, Order::Relaxed), watch.cells.len());
            shmem.write_own(SEARCHES, count.wrapping_add(1));
            let scrambled = count.wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let start = ((u128::from(scrambled) * len as u128) >> 64) as usize;
            watch.look((shmem, place), waits, |looker| {
                let mut indices = (start..len).chain(0..start);
                let found = indices.find(|&index| watch.watches(index) && looker.is_met(index));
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
        let place = Location::caller();
        self.by_leader(|shmem| {
            watch.look((shmem, place), waits, |looker| {
                let met = (0..watch.cells.len()).filter(|&i| watch.watches(i) && looker.is_met(i));
                met.fold(0, |found, index| {
                    indices.set(found, index);
                    found + 1
                })
            })
        }) as usize
    }
}
