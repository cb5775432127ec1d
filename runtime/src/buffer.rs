//! Symmetric allocations.

use std::ops::RangeBounds;

use bytemuck::Pod;
use rushmem_check::{Op, Span};
use rushmem_core::{Sym, SymSlice};

use crate::allocator::Request;
use crate::job::Shared;
use crate::observation::{called, note};
use crate::{Error, Job};

/// Symmetric elements that this PE owns its part of. Operations take views of it, which borrow it.
///
/// Dropping it involves no other PE and waits for nothing. A later allocation reuses the memory once
/// every PE has dropped it and been found with idle streams.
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
        self.job.allocator.dropped.add(self.elements.offset());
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
    #[track_caller]
    pub fn alloc<T: Pod>(&self, len: usize) -> Result<SymBuf<'_, T>, Error> {
        self.allocate("allocate", len, request::<T>(len))
    }

    /// Allocates `len` zeroed elements (`shmem_calloc`).
    #[track_caller]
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

    /// Allocates `len` elements at a multiple of `alignment`, a power of two up to 1 GiB
    /// (`shmem_align`).
    #[track_caller]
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
    #[track_caller]
    pub fn alloc_from<T: Pod>(&self, values: &[T]) -> Result<SymBuf<'_, T>, Error> {
        let buffer = self.alloc(values.len())?;
        let written = self.write(buffer.all(), values);
        self.0.agree("fill", written).map(|()| buffer)
    }

    /// Changes the number of elements, and keeps those that remain (`shmem_realloc`). After a
    /// failure the buffer is as it was.
    #[track_caller]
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
            self.0.copy(
                self.stream().id(),
                self.as_ptr(resized.all()) as usize,
                self.as_ptr(buffer.all()) as usize,
                kept,
            )
        };
        self.0.agree("move", copied)?;
        *buffer = resized;
        note(Op::Free(subject));
        Ok(())
    }

    /// Completes the work of this PE's streams and contexts, waits for all PEs, and frees
    /// `buffer` (`shmem_free`).
    #[track_caller]
    pub fn free<T: Pod>(&self, buffer: SymBuf<T>) -> Result<(), Error> {
        let subject = buffer.elements.offset();
        called();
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

    #[track_caller]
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
        called();
        let offset = self.0.allocator.step(&self.0, step, request)?;
        let span = Span {
            pe: self.my_pe(),
            start: offset,
            bytes: request.bytes,
        };
        note(Op::Allocate(span, self.0.wiring.state.heap + offset, false));
        // SAFETY: within this job's heap, and aligned to at least 128. The slice borrows the job,
        // and a process has only one at a time.
        let elements = unsafe { SymSlice::from_offset(offset, len) };
        Ok(SymBuf {
            job: &self.0,
            elements,
        })
    }
}
