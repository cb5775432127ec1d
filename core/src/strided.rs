//! Puts and gets of evenly spaced elements or blocks.

use bytemuck::Pod;

use crate::arch;
use crate::copy::CREW;
use crate::fault::{Cause, Fault};
use crate::proxy::Crew;
use crate::rma::Span;
use crate::route::{Remote, Route};
use crate::transport::Completion;
use crate::turn::Turn;
use crate::{Ctx, Dest, Group, KernelArg, Source, SymSlice};

/// A block of this many bytes for each thread is worth a copy of its own.
const LARGE_BLOCK: usize = 32;

/// Which elements a strided operation moves. All distances count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(C)]
pub struct Strides {
    /// From the start of one block to the next in the destination: at least `block`.
    pub dest: usize,
    /// From the start of one block to the next in the source: at least `block`.
    pub source: usize,
    /// The elements in a block.
    pub block: usize,
    /// The number of blocks.
    pub count: usize,
}

impl Strides {
    /// `count` single elements, as in `shmem_iput`.
    #[inline(always)]
    pub const fn elements(dest: usize, source: usize, count: usize) -> Self {
        Self {
            dest,
            source,
            block: 1,
            count,
        }
    }

    /// The same blocks of a `T`'s bytes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn in_bytes<T>(self) -> Self {
        let bytes = |elements: usize| elements.saturating_mul(size_of::<T>());
        Self {
            dest: bytes(self.dest),
            source: bytes(self.source),
            block: bytes(self.block),
            ..self
        }
    }

    /// Whether buffers of these lengths hold all blocks.
    #[doc(hidden)]
    #[inline(always)]
    pub fn verify(self, dest_len: usize, source_len: usize) -> Result<(), Fault> {
        let end = |stride: usize, len: usize| {
            let needed = (self.count - 1)
                .saturating_mul(stride)
                .saturating_add(self.block);
            Fault::unless(stride >= self.block, Cause::Stride, [stride, self.block])?;
            Fault::unless(needed <= len, Cause::TooShort, [needed, len])
        };
        match self.block == 0 || self.count == 0 {
            true => Ok(()),
            false => end(self.dest, dest_len).and(end(self.source, source_len)),
        }
    }

    /// Ends the job unless they do.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn check(self, dest_len: usize, source_len: usize) {
        if let Err(fault) = self.verify(dest_len, source_len) {
            arch::raise(fault.cause, fault.values);
        }
    }
}

impl<G: Group> Ctx<'_, G> {
    /// Like [`put`](Ctx::put), for the elements that `strides` picks (`shmem_iput`, `shmem_ibput`).
    #[inline(always)]
    #[track_caller]
    pub fn put_strided<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: impl Source<T, G>,
        strides: Strides,
        pe: u32,
    ) {
        let source = source.span(self.state.heap);
        strides.check(dest.len(), source.len);
        let route = self.route(dest.offset(), pe);
        self.sync_threads();
        // SAFETY: both ends hold all blocks, and the source is borrowed until the call returns.
        unsafe {
            match route {
                Route::Mapped(address) => self.copy_strided::<T>(address, source.address, strides),
                Route::Remote(remote) => self.each_block::<T>(strides, |crew, to, from, bytes| {
                    remote
                        .after(to)
                        .put(crew, source.address + from, bytes, Completion::OnReturn);
                }),
            }
        }
        self.sync_threads();
    }

    /// Like [`get`](Ctx::get), for the elements that `strides` picks (`shmem_iget`, `shmem_ibget`).
    #[inline(always)]
    #[track_caller]
    pub fn get_strided<T: Pod>(
        &self,
        dest: impl Dest<T, G>,
        source: SymSlice<T>,
        strides: Strides,
        pe: u32,
    ) {
        let dest = dest.span(self.state.heap);
        self.lane.share_time();
        self.sync_threads();
        // SAFETY: the destination is borrowed until the call returns, which is after the gets.
        let remote = unsafe { self.get_strided_part(dest, source, strides, pe) };
        if let Some(remote @ Remote::Direct(_)) = remote {
            remote.quiet_pe();
        }
        arch::finish_reads();
        self.sync_threads();
    }

    /// The calling thread's part of a strided get. If it returns a remote place, the data is there
    /// only after a quiet.
    ///
    /// # Safety
    /// `dest` is writable until then.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn get_strided_part<T: Pod>(
        &self,
        dest: Span,
        source: SymSlice<T>,
        strides: Strides,
        pe: u32,
    ) -> Option<Remote<'_>> {
        strides.check(dest.len, source.len());
        // SAFETY: both ends hold all blocks, and the caller answers for `dest`.
        unsafe {
            match self.route(source.offset(), pe) {
                Route::Mapped(address) => self.copy_strided::<T>(dest.address, address, strides),
                Route::Remote(remote) => {
                    self.each_block::<T>(strides, |crew, to, from, bytes| {
                        remote
                            .after(from)
                            .get(crew, dest.address + to, bytes, Completion::OnQuiet);
                    });
                    return Some(remote);
                }
            }
        }
        None
    }

    /// Gives the threads that move a block its distance into the destination and the source, and
    /// its size. Small blocks are shared out among the threads, and large ones among the waves.
    #[inline(always)]
    fn each_block<T>(&self, strides: Strides, transfer: impl Fn(Crew, usize, usize, usize)) {
        let Strides {
            dest,
            source,
            block,
            count,
        } = strides.in_bytes::<T>();
        let (crew, turn) = match block {
            0 => return,
            1..=LARGE_BLOCK => (self.thread().crew(), self.turn()),
            _ => self.crew().one_wave_each(),
        };
        turn.share(count)
            .for_each(|i| transfer(crew, i * dest, i * source, block));
    }

    /// # Safety
    /// All blocks are mapped.
    #[inline(always)]
    unsafe fn copy_strided<T: Pod>(&self, to: usize, from: usize, strides: Strides) {
        let Strides {
            dest,
            source,
            block,
            count,
        } = strides.in_bytes::<T>();
        // SAFETY: the caller's promise.
        unsafe {
            if block >= LARGE_BLOCK * self.size() {
                (0..count).for_each(|i| self.copy(to + i * dest, from + i * source, block));
            } else if block == 8 && (to | dest | from | source).is_multiple_of(8) {
                copy_in_units::<u64>(self.turn(), (to, dest), (from, source), 1, count);
            } else if block == 4 && (to | dest | from | source).is_multiple_of(4) {
                copy_in_units::<u32>(self.turn(), (to, dest), (from, source), 1, count);
            } else if block > 0 {
                copy_small_blocks(self.turn(), (to, dest), (from, source), block, count);
            }
        }
    }
}

/// Shares the blocks out in the widest units that fit them all. Each end is an address and a stride.
#[inline(never)]
unsafe fn copy_small_blocks(
    turn: Turn,
    to: (usize, usize),
    from: (usize, usize),
    block: usize,
    count: usize,
) {
    // SAFETY: the caller's promise, in units that everything is aligned to.
    unsafe {
        match (to.0 | to.1 | from.0 | from.1 | block).trailing_zeros() {
            0 => copy_in_units::<u8>(turn, to, from, block, count),
            1 => copy_in_units::<u16>(turn, to, from, block / 2, count),
            2 => copy_in_units::<u32>(turn, to, from, block / 4, count),
            3 => copy_in_units::<u64>(turn, to, from, block / 8, count),
            _ => copy_in_units::<u128>(turn, to, from, block / 16, count),
        }
    }
}

/// Copies `count` blocks of so many `units`, which are mapped and aligned.
#[inline(always)]
unsafe fn copy_in_units<U: Copy>(
    turn: Turn,
    to: (usize, usize),
    from: (usize, usize),
    units: usize,
    count: usize,
) {
    let place = |(start, stride): (usize, usize), i: usize| match units {
        0 | 1 => (start + i * stride) as *mut U,
        _ => ((start + i / units * stride) as *mut U).wrapping_add(i % units),
    };
    // SAFETY: every unit is a part of one of the caller's blocks.
    let load = |i| unsafe { place(from, i).read() };
    // SAFETY: as above.
    let store = |i, unit| unsafe { place(to, i).write(unit) };
    match turn.size >= CREW {
        true => turn.pipeline::<U, CREW, 4>(count * units, load, store),
        false => turn.pipeline::<U, 1, 4>(count * units, load, store),
    }
}
