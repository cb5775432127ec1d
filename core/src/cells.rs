//! Directly addressed memory that others may write.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ops::{Range, RangeBounds};
use core::panic::Location;

use bytemuck::Pod;

use crate::fault::{Cause, require};
use crate::observe::{Event, tell};
use crate::sym::checked_range;

/// Elements that are read and written by value, never by reference, because other threads or PEs
/// may write them too: workgroup memory, this PE's part of a symmetric object, or a mapped peer's.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Cells<'a, T> {
    address: usize,
    len: usize,
    elements: PhantomData<&'a [Cell<T>]>,
}

impl<T: Pod> Cells<'_, T> {
    /// Views `len` elements at `start`, such as a GPU buffer from another library.
    ///
    /// # Safety
    /// They are aligned, readable and writable wherever and whenever the view is used, and no
    /// reference to them exists meanwhile.
    #[inline(always)]
    pub unsafe fn from_raw_parts(start: *mut T, len: usize) -> Self {
        Self {
            address: start as usize,
            len,
            elements: PhantomData,
        }
    }

    /// The first element's address.
    #[inline(always)]
    pub fn as_ptr(self) -> *mut T {
        self.address as *mut T
    }

    /// The number of elements.
    #[inline(always)]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The elements in `range`. A range out of bounds ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let Range { start, end } = checked_range(range, self.len);
        // SAFETY: a part of `self`.
        unsafe { Self::from_raw_parts(self.as_ptr().wrapping_add(start), end - start) }
    }

    /// Reads the element at `index`. An index out of range ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn get(self, index: usize) -> T {
        crate::cpu::note_plain_read();
        // SAFETY: in bounds, and whatever bits a racing writer leaves are a valid `T`.
        unsafe { self.element(index, false).read_volatile() }
    }

    /// Writes the element at `index`. An index out of range ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn set(self, index: usize, value: T) {
        // SAFETY: in bounds, and no reference to the element exists.
        unsafe { self.element(index, true).write_volatile(value) }
    }

    #[inline(always)]
    #[track_caller]
    fn element(self, index: usize, writes: bool) -> *mut T {
        require(index < self.len, Cause::Index, [index, self.len]);
        let element = self.as_ptr().wrapping_add(index);
        tell(
            Location::caller(),
            Event::Plain(element as usize, size_of::<T>(), writes),
        );
        element
    }
}
