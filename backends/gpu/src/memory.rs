//! GPU memory that processes share, at addresses of the runtime's choice.

use std::collections::BTreeSet;
use std::iter;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use rushmem_core::device::{Memory, StreamId};

use crate::{Driver, Gpu, Result};

/// Where mappings start. An object can lie across several, but HIP checks a call against only one.
#[derive(Default)]
pub(crate) struct Seams(Mutex<BTreeSet<usize>>);

impl Seams {
    fn lock(&self) -> MutexGuard<'_, BTreeSet<usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Cuts `0..bytes` so that no piece crosses a seam, counted from any of the `starts`.
    fn pieces(&self, starts: &[usize], bytes: usize) -> impl Iterator<Item = Range<usize>> {
        let mut done = 0;
        iter::from_fn(move || {
            let seams = self.lock();
            let next_seam = |start: &usize| Some(seams.range(start + done + 1..).next()? - start);
            let piece = done..starts.iter().filter_map(next_seam).fold(bytes, usize::min);
            done = piece.end;
            (!piece.is_empty()).then_some(piece)
        })
    }
}

// SAFETY: the driver's promise, and `map` grants the GPU access.
unsafe impl<D: Driver> Memory for Gpu<D> {
    fn granularity(&self) -> usize {
        self.card.granularity
    }

    fn capacity(&self) -> usize {
        self.card.capacity
    }

    fn reserve(&self, bytes: usize) -> Result<usize> {
        // SAFETY: the driver picks addresses that are not in use.
        unsafe { self.bound()?.reserve(bytes, self.granularity()) }
    }

    fn create(&self, bytes: usize) -> Result<i32> {
        // SAFETY: the driver is bound.
        unsafe { self.bound()?.create(bytes) }
    }

    unsafe fn map(&self, address: usize, bytes: usize, fd: i32) -> Result {
        let driver = self.bound()?;
        // SAFETY: the caller passes a free, reserved range; the mapping keeps the allocation alive.
        unsafe {
            let allocation = driver.import(fd)?;
            let mapped = driver.map(address, bytes, allocation);
            let released = driver.release(allocation);
            mapped?;
            self.seams.lock().insert(address);
            released
                .and_then(|()| driver.allow_access(address, bytes))
                .inspect_err(|_| self.unmap(address, bytes))
        }
    }

    unsafe fn unmap(&self, address: usize, bytes: usize) {
        self.seams.lock().remove(&address);
        // SAFETY: the caller passes one whole mapping that is no longer used.
        let _ = self.bound().map(|it| unsafe { it.unmap(address, bytes) });
    }

    unsafe fn release(&self, address: usize, bytes: usize) {
        // SAFETY: the caller passes one whole, empty reservation.
        let _ = self
            .bound()
            .map(|it| unsafe { it.unreserve(address, bytes) });
    }

    fn allocate_on_host(&self, bytes: usize) -> Result<usize> {
        // SAFETY: the driver is bound, and the memory is as long as was asked.
        unsafe {
            let start = self.bound()?.allocate_on_host(bytes)?;
            (start as *mut u8).write_bytes(0, bytes);
            Ok(start)
        }
    }

    unsafe fn free_on_host(&self, address: usize, _: usize) {
        // SAFETY: the caller passes a whole allocation that is no longer used.
        let _ = self.bound().map(|it| unsafe { it.free_on_host(address) });
    }

    unsafe fn copy(&self, stream: StreamId, to: usize, from: usize, bytes: usize) -> Result {
        let driver = self.bound()?;
        // SAFETY: the caller passes mapped ranges, and the copy is over before this returns.
        unsafe {
            let queued = self.seams.pieces(&[to, from], bytes).try_for_each(|piece| {
                driver.queue_copy(stream, to + piece.start, from + piece.start, piece.len())
            });
            queued.and(driver.synchronize(stream))
        }
    }

    unsafe fn zero(&self, stream: StreamId, to: usize, bytes: usize) -> Result {
        let driver = self.bound()?;
        // SAFETY: the caller passes a mapped range.
        unsafe {
            for piece in self.seams.pieces(&[to], bytes) {
                driver.queue_zero(stream, to + piece.start, piece.len())?;
            }
            driver.synchronize(stream)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_end_at_the_seams_of_either_side() {
        let seams = Seams(Mutex::new([100, 200, 300, 1000].into()));
        let pieces = |starts: &[usize], bytes| {
            Vec::from_iter(seams.pieces(starts, bytes).map(|it| (it.start, it.end)))
        };
        assert_eq!(pieces(&[100], 100), [(0, 100)]);
        assert_eq!(pieces(&[199], 102), [(0, 1), (1, 101), (101, 102)]);
        assert_eq!(pieces(&[150, 980], 90), [(0, 20), (20, 50), (50, 90)]);
        assert_eq!(pieces(&[150], 0), []);
    }
}
