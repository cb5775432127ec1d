//! Symmetric allocations, and copies between them and the host.

use std::ops::RangeBounds;

use bytemuck::Pod;
use rushmem_core::{Sym, SymSlice};

use crate::allocator::Request;
use crate::job::Shared;
use crate::{Error, Job};

/// Symmetric elements that this PE owns its part of. Operations take views of it, which borrow it.
///
/// Dropping it involves no other PE. The memory is reused by a later allocation once all PEs have
/// dropped it and completed the work of their streams and default contexts.
pub struct SymBuf<'job, T: Pod> {
    job: &'job Shared,
    elements: SymSlice<'job, T>,
}

impl<T: Pod> SymBuf<'_, T> {
    /// All elements.
    #[inline]
    pub fn all(&self) -> SymSlice<'_, T> {
        self.elements
    }

    /// The element at `index`. An index out of range ends the job.
    #[inline]
    #[track_caller]
    pub fn at(&self, index: usize) -> Sym<'_, T> {
        self.elements.at(index)
    }

    /// The elements in `range`. A range out of bounds ends the job.
    #[inline]
    #[track_caller]
    pub fn slice(&self, range: impl RangeBounds<usize>) -> SymSlice<'_, T> {
        self.elements.slice(range)
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }
}

impl<T: Pod> Drop for SymBuf<'_, T> {
    fn drop(&mut self) {
        self.job.allocator.forget(self.elements.offset());
    }
}

fn request<T>(len: usize) -> Request {
    Request {
        bytes: len.saturating_mul(size_of::<T>()),
        alignment: align_of::<T>(),
        ..Request::default()
    }
}

/// The symmetric heap, which grows on demand. All PEs make these calls together, with the same
/// arguments; if not, or if any PE has no room, the call fails on all.
impl Job {
    /// Allocates `len` elements with unspecified contents (`shmem_malloc`).
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<SymBuf<'_, T>, Error> {
        self.allocate("allocate", len, request::<T>(len))
    }

    /// Allocates `len` zeroed elements (`shmem_calloc`).
    pub fn alloc_zeroed<T: Pod>(&self, len: usize) -> Result<SymBuf<'_, T>, Error> {
        self.allocate(
            "allocate",
            len,
            Request {
                zeroed: true,
                ..request::<T>(len)
            },
        )
    }

    /// Allocates `len` elements at a multiple of `alignment`, a power of two up to 2 MiB
    /// (`shmem_align`).
    pub fn alloc_aligned<T: Pod>(
        &self,
        len: usize,
        alignment: usize,
    ) -> Result<SymBuf<'_, T>, Error> {
        self.allocate(
            "allocate",
            len,
            Request {
                alignment,
                ..request::<T>(len)
            },
        )
    }

    /// Allocates as many elements as `values` has, and fills each PE's part with its own `values`.
    pub fn alloc_from<T: Pod>(&self, values: &[T]) -> Result<SymBuf<'_, T>, Error> {
        let buffer = self.alloc(values.len())?;
        let written = self.write(buffer.all(), values);
        self.0.link.agree("fill", written).map(|()| buffer)
    }

    /// Changes the number of elements, and keeps those that remain (`shmem_realloc`). After a
    /// failure the buffer is as it was.
    pub fn realloc<'job, T: Pod>(
        &'job self,
        buffer: &mut SymBuf<'job, T>,
        len: usize,
    ) -> Result<(), Error> {
        let subject = buffer.elements.offset();
        let resized = self.allocate(
            "reallocate",
            len,
            Request {
                subject,
                ..request::<T>(len)
            },
        )?;
        let kept = len.min(buffer.len()) * size_of::<T>();
        // SAFETY: two allocations, each of at least `kept` bytes.
        let copied = unsafe {
            self.copy(
                self.address(resized.all()),
                self.address(buffer.all()),
                kept,
            )
        };
        self.0.link.agree("move", copied)?;
        *buffer = resized;
        Ok(())
    }

    /// Completes the work of this PE's streams and default context, waits for all PEs, and frees
    /// `buffer` (`shmem_free`).
    pub fn free<T: Pod>(&self, buffer: SymBuf<T>) -> Result<(), Error> {
        let subject = buffer.elements.offset();
        drop(buffer);
        self.0
            .allocator
            .step(
                &self.0,
                "free",
                Request {
                    subject,
                    ..Request::default()
                },
            )
            .map(drop)
    }

    fn allocate<T: Pod>(
        &self,
        step: &str,
        len: usize,
        request: Request,
    ) -> Result<SymBuf<'_, T>, Error> {
        const {
            assert!(
                size_of::<T>() > 0 && align_of::<T>() <= 128,
                "not a symmetric type"
            )
        };
        let offset = self.0.allocator.step(&self.0, step, request)?;
        // SAFETY: within this job's heap, and aligned to at least 128. The slice borrows the job,
        // and a process has only one at a time.
        let elements = unsafe { SymSlice::from_offset(offset, len) };
        Ok(SymBuf {
            job: &self.0,
            elements,
        })
    }
}

/// Copies between the host and this PE's part of the heap, wherever that lives. They come after the
/// default stream's earlier work, and involve no other PE.
impl Job {
    /// Returns this PE's part of `source`.
    pub fn read<T: Pod>(&self, source: SymSlice<T>) -> Result<Vec<T>, Error> {
        let mut values = vec![T::zeroed(); source.len()];
        // SAFETY: a part of the heap, and a vector of the same size.
        unsafe {
            self.copy(
                values.as_mut_ptr() as usize,
                self.address(source),
                size_of_val(&values[..]),
            )
        }?;
        Ok(values)
    }

    /// Writes `values` to the start of this PE's part of `dest`. Too many end the job.
    #[track_caller]
    pub fn write<T: Pod>(&self, dest: SymSlice<T>, values: &[T]) -> Result<(), Error> {
        let dest = self.address(dest.slice(..values.len()));
        // SAFETY: a part of the heap, and a slice of the same size.
        unsafe { self.copy(dest, values.as_ptr() as usize, size_of_val(values)) }
    }

    /// The address of this PE's part of `object` as the device sees it, for other libraries.
    pub fn as_ptr<T: Pod>(&self, object: SymSlice<T>) -> *mut T {
        self.address(object) as *mut T
    }

    fn address<T: Pod>(&self, object: SymSlice<T>) -> usize {
        self.0.state().heap + object.offset()
    }

    /// # Safety
    /// Both ranges are mapped and do not overlap.
    unsafe fn copy(&self, to: usize, from: usize, bytes: usize) -> Result<(), Error> {
        if bytes > 0 {
            // SAFETY: the caller's promise, and the device's own stream.
            unsafe { self.0.open.memory.copy(self.stream().id(), to, from, bytes) }?;
        }
        Ok(())
    }
}
