//! The handle that every operation is called on.

use core::marker::PhantomData;
use core::sync::atomic::Ordering;

use bytemuck::Pod;

use crate::arch::{Lane, Order};
use crate::cpu::{Host, SimThread};
use crate::device::{CONTROL_BYTES, RESERVED_WORKGROUP_BYTES, State};
use crate::fault::{Cause, require};
use crate::sym::{nonzero_size, require_aligned};
use crate::transport::ContextId;
use crate::{Cells, Grid, Group, SymSlice, Team, Thread, Wave, Workgroup};

/// A communication context, in the hands of one thread.
///
/// `G` says who takes part in each call. `p`, `g` and atomics exist for [`Thread`] only.
/// All others also exist for a [`wave`](Ctx::wave), a
/// [`workgroup`](Ctx::workgroup) and the [`grid`](Ctx::grid): every thread of the group makes the
/// same call with the same arguments, and the call synchronises them before and after.
///
/// A bad argument ends the job with a message that names the cause and the caller's line.
#[derive(Clone, Copy)]
pub struct Ctx<'a, G: Group = Thread> {
    pub(crate) state: State,
    pub(crate) lane: Lane<'a>,
    pub(crate) id: ContextId,
    pub(crate) fetch_order: Order,
    pub(crate) merges: bool,
    /// `None` for the world, which spares the translation.
    pub(crate) team: Option<Team>,
    group: PhantomData<G>,
}

impl<'a> Ctx<'a> {
    #[inline(always)]
    pub(crate) fn new(state: State, lane: Lane<'a>) -> Self {
        Self {
            state,
            lane,
            id: ContextId::DEFAULT,
            fetch_order: Order::Acquire,
            merges: false,
            team: None,
            group: PhantomData,
        }
    }

    /// The default context of a host thread, or of a simulated one. For runtimes and devices.
    ///
    /// # Safety
    /// `state` describes a heap that the CPU can address for `'a`, whose first
    /// [`CONTROL_BYTES`] started as zeros on every PE, and `sim` has the workgroup memory that
    /// `state` claims.
    #[inline]
    pub unsafe fn on_cpu(state: State, host: &'a Host, sim: Option<&'a SimThread>) -> Self {
        Self::new(state, Lane::on_cpu(host, sim))
    }
}

impl<'a, G: Group> Ctx<'a, G> {
    /// This PE's number.
    #[inline(always)]
    pub fn my_pe(&self) -> u32 {
        self.team().rank
    }

    /// The number of PEs.
    #[inline(always)]
    pub fn n_pes(&self) -> u32 {
        self.team().size
    }

    #[inline(always)]
    pub(crate) fn with_group<H: Group>(&self) -> Ctx<'a, H> {
        Ctx {
            state: self.state,
            lane: self.lane,
            id: self.id,
            fetch_order: self.fetch_order,
            merges: self.merges,
            team: self.team,
            group: PhantomData,
        }
    }

    /// This context for calls by the thread alone.
    #[inline(always)]
    pub fn thread(&self) -> Ctx<'a> {
        self.with_group()
    }

    /// This context for calls by all threads of the wave.
    #[inline(always)]
    pub fn wave(&self) -> Ctx<'a, Wave> {
        self.with_group()
    }

    /// This context for calls by all threads of the workgroup.
    #[inline(always)]
    pub fn workgroup(&self) -> Ctx<'a, Workgroup> {
        self.with_group()
    }

    /// This context for calls by all threads of a cooperative launch.
    #[inline(always)]
    pub fn grid(&self) -> Ctx<'a, Grid> {
        self.with_group()
    }

    /// The thread's index in its workgroup. A host thread is the only one of its grid.
    #[inline(always)]
    pub fn thread_index(&self) -> usize {
        self.lane.thread_index() as usize
    }

    /// The workgroup's index in the grid.
    #[inline(always)]
    pub fn workgroup_index(&self) -> usize {
        self.lane.workgroup_index() as usize
    }

    /// The number of workgroups in the grid.
    #[inline(always)]
    pub fn workgroup_count(&self) -> usize {
        self.lane.workgroup_count() as usize
    }

    /// The lanes in a full wave: 32 or 64, and 1 on the host.
    #[inline(always)]
    pub fn wave_size(&self) -> u32 {
        self.lane.wave_size()
    }

    /// The device's clock, common to all its workgroups. Its rate is
    /// [`Properties::ticks_per_second`](crate::device::Properties::ticks_per_second).
    #[inline(always)]
    pub fn clock(&self) -> u64 {
        self.lane.clock()
    }

    /// The memory that the launch gave this workgroup. It starts with unspecified contents.
    #[inline(always)]
    pub fn workgroup_memory<T: Pod>(&self) -> Cells<'a, T> {
        const { assert!(align_of::<T>() <= 16, "workgroup memory is aligned to 16") };
        let start = self.lane.workgroup_memory() + RESERVED_WORKGROUP_BYTES;
        let len = self.state.workgroup_memory as usize / const { nonzero_size::<T>() };
        // SAFETY: the device gave the workgroup that much, and only `Cells` reach it.
        unsafe { Cells::from_raw_parts(start as *mut T, len) }
    }

    /// This PE's part of a symmetric object, for plain reads and writes.
    #[inline(always)]
    pub fn local<'s, T: Pod>(&self, object: SymSlice<'s, T>) -> Cells<'s, T>
    where
        'a: 's,
    {
        let start = self.state.heap + object.offset();
        // SAFETY: a symmetric slice is within the heap, which outlives it.
        unsafe { Cells::from_raw_parts(start as *mut T, object.len()) }
    }

    /// A peer's part of a symmetric object, if its heap is mapped (`shmem_ptr`).
    #[inline(always)]
    #[track_caller]
    pub fn peer<'s, T: Pod>(&self, object: SymSlice<'s, T>, pe: u32) -> Option<Cells<'s, T>>
    where
        'a: 's,
    {
        let start = self.unobserved().route(object.offset(), pe).address()?;
        // SAFETY: a symmetric slice is within every PE's heap, and this one is mapped.
        Some(unsafe { Cells::from_raw_parts(start as *mut T, object.len()) })
    }

    /// Whether operations on `pe` are the processor's own loads and stores, which the end of a
    /// kernel completes.
    #[doc(hidden)]
    #[inline(always)]
    pub fn is_direct(&self, pe: u32) -> bool {
        self.state.maps(pe)
    }

    /// The symmetric name of `len` elements at an address in this PE's heap. An address that is
    /// misaligned or outside the heap ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn symmetric<T: Pod>(&self, start: *const T, len: usize) -> SymSlice<'a, T> {
        let (address, bytes) = (start as usize, len.saturating_mul(size_of::<T>()));
        let heap_len = match self.lane.host() {
            Some(host) => host.heap_len.load(Ordering::Acquire),
            None => self.state.heap_len,
        };
        // Nothing is ever read or written through an empty slice, so any address will do.
        let offset = match len {
            0 => CONTROL_BYTES,
            _ => address.wrapping_sub(self.state.heap),
        };
        let inside = (CONTROL_BYTES..=heap_len).contains(&offset) && bytes <= heap_len - offset;
        require(inside, Cause::OutsideHeap, [address, bytes]);
        require_aligned::<T>(self.state.heap + offset);
        // SAFETY: checked above; all heaps have the same size and never shrink.
        unsafe { SymSlice::from_offset(offset, len) }
    }
}
