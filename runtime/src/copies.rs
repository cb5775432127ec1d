//! Copies between the host's own memory and the heap.

use bytemuck::Pod;
use rushmem_check::{Op, Span};
use rushmem_core::device::StreamId;
use rushmem_core::observe::Event;
use rushmem_core::{Ctx, SymSlice};

use crate::job::Shared;
use crate::observation::{called, hear, note, traced};
use crate::{Error, Job};

/// Copies between host memory and the heap, wherever that lives. They come after the default
/// stream's earlier work, are complete on return, and need no call from the other PE.
impl Job {
    /// Returns this PE's part of `source`.
    #[track_caller]
    pub fn read<T: Pod>(&self, source: SymSlice<T>) -> Result<Vec<T>, Error> {
        self.get(source, self.my_pe())
    }

    /// Writes `values` to the start of this PE's part of `dest`.
    #[track_caller]
    pub fn write<T: Pod>(&self, dest: SymSlice<T>, values: &[T]) -> Result<(), Error> {
        self.put(dest, values, self.my_pe())
    }

    /// Returns `source` of `pe`.
    #[track_caller]
    pub fn get<T: Pod>(&self, source: SymSlice<T>, pe: u32) -> Result<Vec<T>, Error> {
        self.0.read(self.stream().id(), source, pe)
    }

    /// Writes `values` to the start of `dest` on `pe`.
    #[track_caller]
    pub fn put<T: Pod>(&self, dest: SymSlice<T>, values: &[T], pe: u32) -> Result<(), Error> {
        rushmem_core::Strides::elements(1, 1, values.len()).verify(dest.len(), values.len())?;
        called();
        match self.0.locate(dest, pe)? {
            // SAFETY: a part of a mapped heap, and a slice that is no longer.
            Some(to) => unsafe {
                hear(Event::Plain(to, size_of_val(values), true));
                note(Op::Publish);
                self.0.copy(
                    self.stream().id(),
                    to,
                    values.as_ptr() as usize,
                    size_of_val(values),
                )
            },
            None => self.0.over_network(self.stream().id(), |shmem| {
                shmem.put(dest, values, pe);
                shmem.quiet();
            }),
        }
    }

    /// The address of this PE's part of `object` as the device sees it, for other libraries.
    pub fn as_ptr<T: Pod>(&self, object: SymSlice<T>) -> *mut T {
        (self.0.state().heap + object.offset()) as *mut T
    }
}

impl Shared {
    #[track_caller]
    pub(crate) fn read<T: Pod>(
        &self,
        stream: StreamId,
        source: SymSlice<T>,
        pe: u32,
    ) -> Result<Vec<T>, Error> {
        let mut values = vec![T::zeroed(); source.len()];
        called();
        match self.locate(source, pe)? {
            // SAFETY: a part of a mapped heap, and a vector of the same size.
            Some(from) => unsafe {
                let bytes = size_of_val(&values[..]);
                note(Op::Read(Span {
                    pe,
                    start: source.offset(),
                    bytes,
                }));
                self.copy(stream, values.as_mut_ptr() as usize, from, bytes)
            }?,
            None => self.over_network(stream, |shmem| shmem.get(&mut values[..], source, pe))?,
        }
        Ok(values)
    }

    /// Runs `transfer`, between host memory and a PE that is not mapped, after the stream's work.
    fn over_network(&self, stream: StreamId, transfer: impl FnOnce(Ctx)) -> Result<(), Error> {
        // SAFETY: the job's own stream, and such a transfer touches no heap of this process.
        unsafe {
            self.open.device.synchronize(stream)?;
            transfer(self.unchecked_ctx());
        }
        Ok(())
    }

    /// The address of `object` on `pe`, if that PE's heap is mapped.
    fn locate<T: Pod>(&self, object: SymSlice<T>, pe: u32) -> Result<Option<usize>, Error> {
        self.check_pe(pe)?;
        let state = self.state();
        let heap = match pe == state.my_pe {
            true => Some(state.heap),
            false => state.maps(pe).then(|| state.mapped_heap(pe)),
        };
        Ok(heap.map(|heap| heap + object.offset()))
    }

    /// # Safety
    /// Both ranges are mapped and do not overlap, and the stream is the job's.
    pub(crate) unsafe fn copy(
        &self,
        stream: StreamId,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<(), Error> {
        if bytes > 0 {
            // SAFETY: the caller's promise.
            traced("copy", || unsafe {
                self.open.memory.copy(stream, to, from, bytes)
            })?;
        }
        Ok(())
    }
}
