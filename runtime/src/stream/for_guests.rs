//! What bindings need of streams beyond the public methods.

use rushmem_core::device::{StreamId, launch_result};
use rushmem_core::transport::Amo;
use rushmem_core::{AnyReduction, Cells, Cmp, SymSlice, Team};
use rushmem_stream_kernels::collective::Kind;
use rushmem_stream_kernels::point_to_point::{Awaitable, rushmem_wait};
use rushmem_stream_kernels::words::{Word, rushmem_word};

use super::{Mode, ONE_THREAD, Stream};
use crate::Error;

#[doc(hidden)]
impl Stream<'_> {
    /// A handle that queues on the program's own stream `id`.
    ///
    /// # Safety
    /// That is a stream of the job's device. Collectives through all handles from `self` come one
    /// after another, and are over before `self` is dropped.
    pub unsafe fn on(&self, id: StreamId) -> Stream<'_> {
        self.in_mode(Mode::Foreign(id))
    }

    /// Queues an atomic, or to a cell of 1 or 2 bytes a `p` of its operand.
    pub fn update(&self, cell: SymSlice<u8>, amo: Amo, pe: u32) -> Result<(), Error> {
        self.word(cell, amo, pe, launch_result(self.index).cast().slice(..0))
    }

    /// Waits for an atomic, and returns the old value. One thread at a time calls it on a stream.
    pub fn fetch(&self, cell: SymSlice<u8>, amo: Amo, pe: u32) -> Result<u64, Error> {
        let old = launch_result(self.index).cast().slice(..1);
        self.word(cell, amo, pe, old)?;
        Ok(self.job.read(self.id(), old, self.job.link.my_pe())?[0])
    }

    fn word(&self, cell: SymSlice<u8>, amo: Amo, pe: u32, old: SymSlice<u64>) -> Result<(), Error> {
        self.job.check_pe(pe)?;
        let Amo {
            op,
            operand,
            compare,
            ..
        } = amo;
        self.builtin(
            ONE_THREAD,
            rushmem_word(
                Word {
                    cell,
                    pe,
                    op,
                    operand,
                    compare,
                },
                old,
            ),
        )
    }

    /// Like [`wait_all`](Self::wait_all). A cell's own value, if there is one, replaces the common
    /// one, and a cell is left out if `skipped` has anything but 0 for it.
    pub fn wait_each<T: Awaitable>(
        &self,
        cells: SymSlice<T>,
        cmp: Cmp,
        (common, own): (T, Cells<T>),
        skipped: Cells<i32>,
    ) -> Result<(), Error> {
        // SAFETY: the bytes of those cells, which are plain data and are borrowed for as long.
        let own = unsafe { Cells::from_raw_parts(own.as_ptr().cast(), own.len() * size_of::<T>()) };
        let call = rushmem_wait(T::awaited(cells, common), cmp, own, skipped);
        self.builtin(self.shape_for(0), call)
    }

    /// Queues a reduction that is chosen at run time, and `scatters` its result or not.
    pub fn reduce_any(
        &self,
        team: Team,
        (op, scatters): (AnyReduction, bool),
        dest: SymSlice<u8>,
        source: SymSlice<u8>,
    ) -> Result<(), Error> {
        let kind = if scatters {
            Kind::ReduceScatter
        } else {
            Kind::Reduce
        };
        self.collective(kind(op), team, dest, source)
    }
}
