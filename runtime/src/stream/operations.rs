//! Transfers, signals and waits on a stream.

use bytemuck::Pod;
use rushmem_core::proxy::RINGS;
use rushmem_core::{Cells, Cmp, Dest, Signal, Source, Strides, Sym, SymSlice, Workgroup};
use rushmem_stream_kernels::point_to_point::{
    Awaitable, Transfer, rushmem_put_signal, rushmem_quiet, rushmem_transfer,
    rushmem_transfer_strided,
};

use super::{ONE_THREAD, Stream};
use crate::{Error, Shape};

/// Point-to-point operations, as the [`Ctx`](crate::Ctx) methods of the same names. Each starts
/// after the stream's earlier work, and is complete at its target before later work starts. A local
/// buffer is a [`SymSlice`], or [`Cells`] of the device's memory.
///
/// ```
/// use rushmem::{Cmp, Signal};
///
/// rushmem::run(|job| {
///     let (outbox, inbox) = (job.alloc_from(&[job.my_pe(); 1000])?, job.alloc(1000)?);
///     let (arrived, next) = (job.alloc_zeroed(1)?, (job.my_pe() + 1) % job.n_pes());
///     let stream = job.stream();
///     stream.put_signal(inbox.all(), outbox.all(), arrived.at(0), Signal::Set(1), next)?;
///     stream.wait_until(arrived.at(0), Cmp::Eq, 1)?;
///     assert_eq!((job.read(inbox.all())?[999] + 1) % job.n_pes(), job.my_pe());
///     Ok::<_, rushmem::Error>(())
/// })?;
/// # Ok::<_, rushmem::Error>(())
/// ```
impl Stream<'_> {
    /// Writes all of `source` to the start of `dest` on `pe`.
    #[track_caller]
    pub fn put<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: impl Source<T, Workgroup>,
        pe: u32,
    ) -> Result<(), Error> {
        self.transfer(self.put_ends(dest, source, pe)?.trimmed::<T>()?)
    }

    /// Reads all of `source` on `pe` into the start of `dest`.
    #[track_caller]
    pub fn get<T: Pod>(
        &self,
        dest: impl Dest<T, Workgroup>,
        source: SymSlice<T>,
        pe: u32,
    ) -> Result<(), Error> {
        self.transfer(self.get_ends(dest, source, pe)?.trimmed::<T>()?)
    }

    /// Writes the elements that `strides` picks.
    #[track_caller]
    pub fn put_strided<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: impl Source<T, Workgroup>,
        strides: Strides,
        pe: u32,
    ) -> Result<(), Error> {
        self.transfer_strided::<T>(self.put_ends(dest, source, pe)?, strides)
    }

    /// Reads the elements that `strides` picks.
    #[track_caller]
    pub fn get_strided<T: Pod>(
        &self,
        dest: impl Dest<T, Workgroup>,
        source: SymSlice<T>,
        strides: Strides,
        pe: u32,
    ) -> Result<(), Error> {
        self.transfer_strided::<T>(self.get_ends(dest, source, pe)?, strides)
    }

    /// Writes `source` to `dest` on `pe`, and then changes `cell` there.
    #[track_caller]
    pub fn put_signal<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: impl Source<T, Workgroup>,
        cell: Sym<u64>,
        signal: Signal,
        pe: u32,
    ) -> Result<(), Error> {
        let mut put = self.put_ends(dest, source, pe)?.trimmed::<T>()?;
        // Workgroups cannot wait for each other, so a large put goes ahead by itself.
        if self.shape_for(put.local.len()).workgroups > 1 {
            self.transfer(put)?;
            put.local = put.local.slice(..0);
        }
        self.builtin(
            self.shape_for(put.local.len()),
            rushmem_put_signal(put, cell, signal),
        )
    }

    /// Changes `cell` on `pe`.
    #[track_caller]
    pub fn signal(&self, cell: Sym<u64>, signal: Signal, pe: u32) -> Result<(), Error> {
        let nothing = cell.as_slice().slice(..0);
        self.put_signal(nothing, nothing, cell, signal, pe)
    }

    /// Holds later work back until this PE's `cell` compares with `value` as `cmp` says.
    #[track_caller]
    pub fn wait_until<T: Awaitable>(&self, cell: Sym<T>, cmp: Cmp, value: T) -> Result<(), Error> {
        self.wait_until_all(cell.as_slice(), cmp, value)
    }

    /// Holds later work back until each of this PE's `cells` has compared with `value` as `cmp`
    /// says.
    #[track_caller]
    pub fn wait_until_all<T: Awaitable>(
        &self,
        cells: SymSlice<T>,
        cmp: Cmp,
        value: T,
    ) -> Result<(), Error> {
        self.wait_each(cells, cmp, (value, nothing()), nothing())
    }

    /// Completes what the stream's earlier kernels issued on the default context.
    #[track_caller]
    pub fn quiet(&self) -> Result<(), Error> {
        match self.job.state().maps_all() {
            // The end of a kernel completes what it did in mapped heaps.
            true => self.settle(),
            false => self.builtin(ONE_THREAD, rushmem_quiet()),
        }
    }

    fn put_ends<'a, T: Pod>(
        &self,
        dest: SymSlice<'a, T>,
        source: impl Source<T, Workgroup>,
        pe: u32,
    ) -> Result<Ends<'a>, Error> {
        let span = source.span(self.job.state().heap);
        self.ends(true, dest, (span.address, span.len), pe)
    }

    fn get_ends<'a, T: Pod>(
        &self,
        dest: impl Dest<T, Workgroup>,
        source: SymSlice<'a, T>,
        pe: u32,
    ) -> Result<Ends<'a>, Error> {
        let span = dest.span(self.job.state().heap);
        self.ends(false, source, (span.address, span.len), pe)
    }

    fn ends<'a, T: Pod>(
        &self,
        is_put: bool,
        remote: SymSlice<'a, T>,
        (address, len): (usize, usize),
        pe: u32,
    ) -> Result<Ends<'a>, Error> {
        self.job.check_pe(pe)?;
        // SAFETY: a group's buffer is a part of the heap, which outlives the stream's work, or
        // `Cells`, whose maker has vouched for them wherever and whenever they are used.
        let local = unsafe { Cells::from_raw_parts(address as *mut u8, len * size_of::<T>()) };
        Ok(Ends(Transfer {
            is_put,
            pe,
            remote: remote.cast(),
            local,
        }))
    }

    /// More workgroups than the proxy has rings would only queue up.
    fn shape_towards(&self, pe: u32, bytes: usize) -> Shape {
        let mut shape = self.shape_for(bytes);
        if !self.job.state().maps(pe) {
            shape.workgroups = shape.workgroups.min(RINGS as u32);
        }
        shape
    }

    #[track_caller]
    fn transfer(&self, transfer: Transfer) -> Result<(), Error> {
        self.builtin(
            self.shape_towards(transfer.pe, transfer.local.len()),
            rushmem_transfer(transfer),
        )
    }

    #[track_caller]
    fn transfer_strided<T>(&self, ends: Ends, strides: Strides) -> Result<(), Error> {
        let (dest, source) = ends.lengths::<T>();
        strides.verify(dest, source)?;
        if strides.block == 0 {
            return Ok(());
        }
        let strides = strides.in_bytes::<T>();
        // Scattered elements cost a thread as much as whole chunks do.
        let shape = self.shape_towards(
            ends.0.pe,
            strides.count.saturating_mul(strides.block.max(16)),
        );
        self.builtin(shape, rushmem_transfer_strided(ends.0, strides))
    }
}

fn nothing<T: Pod>() -> Cells<'static, T> {
    // SAFETY: there are no elements.
    unsafe { Cells::from_raw_parts(std::ptr::dangling_mut(), 0) }
}

/// A transfer whose lengths are not checked yet.
struct Ends<'a>(Transfer<'a>);

impl<'a> Ends<'a> {
    /// The elements of the destination and of the source.
    fn lengths<T>(&self) -> (usize, usize) {
        let (remote, local) = (
            self.0.remote.len() / size_of::<T>(),
            self.0.local.len() / size_of::<T>(),
        );
        if self.0.is_put {
            (remote, local)
        } else {
            (local, remote)
        }
    }

    /// Cuts the destination to the source's length.
    fn trimmed<T>(self) -> Result<Transfer<'a>, Error> {
        let (dest, source) = self.lengths::<T>();
        Strides::elements(1, 1, source).verify(dest, source)?;
        let (Transfer { remote, local, .. }, bytes) = (self.0, source * size_of::<T>());
        Ok(Transfer {
            remote: remote.slice(..bytes),
            local: local.slice(..bytes),
            ..self.0
        })
    }
}
