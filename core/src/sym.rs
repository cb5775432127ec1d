//! Names for symmetric memory.
//!
//! A name is an offset into the heap, so it means the same object on every PE. It is checked
//! against the heap once, when it is made, and gives no reference to the memory behind it.

use core::marker::PhantomData;
use core::ops::{Bound, Range, RangeBounds};

use bytemuck::Pod;

use crate::fault::{Cause, require};

/// One symmetric element.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Sym<'a, T> {
    offset: usize,
    element: PhantomData<&'a T>,
}

impl<'a, T: Pod> Sym<'a, T> {
    /// The element's distance in bytes from the start of the heap.
    #[inline(always)]
    pub fn offset(self) -> usize {
        self.offset
    }

    /// The element as a slice of one.
    #[inline(always)]
    pub fn as_slice(self) -> SymSlice<'a, T> {
        SymSlice {
            first: self,
            len: 1,
        }
    }
}

/// A run of symmetric elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct SymSlice<'a, T> {
    first: Sym<'a, T>,
    len: usize,
}

impl<'a, T: Pod> SymSlice<'a, T> {
    /// Names `len` elements at `offset` bytes into the heap.
    ///
    /// # Safety
    /// They are aligned, and within the heap of every job that the slice is used with.
    #[inline(always)]
    pub const unsafe fn from_offset(offset: usize, len: usize) -> Self {
        let element = PhantomData;
        let first = Sym { offset, element };
        Self { first, len }
    }

    /// The first element's distance in bytes from the start of the heap.
    #[inline(always)]
    pub fn offset(self) -> usize {
        self.first.offset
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

    /// The element at `index`. An index out of range ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn at(self, index: usize) -> Sym<'a, T> {
        require(index < self.len, Cause::Index, [index, self.len]);
        let offset = self.offset() + index * size_of::<T>();
        Sym {
            offset,
            ..self.first
        }
    }

    /// The elements in `range`. A range out of bounds ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn slice(self, range: impl RangeBounds<usize>) -> Self {
        let Range { start, end } = checked_range(range, self.len);
        // SAFETY: a part of `self`.
        unsafe { Self::from_offset(self.offset() + start * size_of::<T>(), end - start) }
    }

    /// Part `index` of consecutive parts of `len` elements. One out of range ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn part(self, index: usize, len: usize) -> Self {
        let start = index.saturating_mul(len);
        self.slice(start..start.saturating_add(len))
    }

    /// For slices that are known not to be empty.
    #[inline(always)]
    pub(crate) const fn first(self) -> Sym<'a, T> {
        self.first
    }

    /// The same memory as whole elements of `U`. A misaligned start ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn cast<U: Pod>(self) -> SymSlice<'a, U> {
        require_aligned::<U>(self.offset());
        let len = self.len * size_of::<T>() / const { nonzero_size::<U>() };
        // SAFETY: aligned, and no longer than `self`.
        unsafe { SymSlice::from_offset(self.offset(), len) }
    }
}

pub(crate) const fn nonzero_size<T>() -> usize {
    assert!(size_of::<T>() > 0, "elements cannot be zero-sized");
    size_of::<T>()
}

#[inline(always)]
#[track_caller]
pub(crate) fn require_aligned<T>(address: usize) {
    let aligned = address.is_multiple_of(align_of::<T>());
    require(aligned, Cause::Misaligned, [address, align_of::<T>()]);
}

#[inline(always)]
#[track_caller]
pub(crate) fn checked_range(range: impl RangeBounds<usize>, len: usize) -> Range<usize> {
    let start = match range.start_bound() {
        Bound::Included(&start) => start,
        Bound::Excluded(&before) => before.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match range.end_bound() {
        Bound::Included(&last) => last.saturating_add(1),
        Bound::Excluded(&end) => end,
        Bound::Unbounded => len,
    };
    require(start <= end && end <= len, Cause::Range, [start, end, len]);
    start..end
}
