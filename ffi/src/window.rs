//! All that a call to a mapped PE needs to know, in one plain static.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;
use rushmem::cpu::Host;
use rushmem::device::{CONTROL_BYTES, State};
use rushmem::{Ctx, Job, Segment, SymSlice};

use crate::pe::Pe;

/// While the library is not initialized it is all zeros, so no address or PE passes its checks.
#[repr(C, align(64))]
pub struct Window {
    /// Where the heap's part for programs starts, and its length.
    heap: usize,
    heap_bytes: AtomicUsize,
    /// The largest run of static variables. Few programs have another.
    statics: Segment,
    pub state: State,
    host: MaybeUninit<&'static Host<'static>>,
    pub pe: Option<&'static Pe>,
}

struct Global(UnsafeCell<Window>);

// SAFETY: it changes only in `open` and `close`, while no other thread is in the library.
unsafe impl Sync for Global {}

const fn closed() -> Window {
    // SAFETY: zeros are valid for every field.
    unsafe { std::mem::zeroed() }
}

static WINDOW: Global = Global(UnsafeCell::new(closed()));

#[inline(always)]
pub fn get() -> &'static Window {
    // SAFETY: see `Global`.
    unsafe { &*WINDOW.0.get() }
}

/// # Safety
/// No other thread is in the library.
pub unsafe fn open(pe: &'static Pe) {
    let (state, host) = pe.job.ctx_parts();
    let largest = pe.job.statics().iter().max_by_key(|segment| segment.bytes);
    let window = Window {
        heap: state.heap + CONTROL_BYTES,
        heap_bytes: AtomicUsize::new(0),
        statics: largest.copied().unwrap_or(closed().statics),
        state,
        host: MaybeUninit::new(host),
        pe: Some(pe),
    };
    window.follow_heap(pe.job);
    // SAFETY: the caller's promise.
    unsafe { WINDOW.0.get().write(window) }
}

/// # Safety
/// No other thread is in the library.
pub unsafe fn close() {
    // SAFETY: the caller's promise.
    unsafe { WINDOW.0.get().write(closed()) }
}

impl Window {
    /// Takes note of how far the heap has grown.
    pub fn follow_heap(&self, job: &Job) {
        let bytes = job.ctx_parts().0.heap_len - CONTROL_BYTES;
        self.heap_bytes.store(bytes, Ordering::Relaxed);
    }

    /// The default context.
    ///
    /// # Safety
    /// The library is initialized.
    #[inline(always)]
    pub unsafe fn ctx(&self) -> Ctx<'static> {
        // SAFETY: the parts of a running job on the device `host`.
        unsafe { Ctx::on_cpu(self.state, self.host.assume_init(), None) }
    }

    /// The heap's part for programs.
    #[inline(always)]
    pub fn heap(&self) -> Segment {
        Segment {
            address: self.heap,
            bytes: self.heap_bytes.load(Ordering::Relaxed),
            offset: CONTROL_BYTES,
        }
    }

    /// The symmetric name of `len` elements, if they are in the heap or the largest run of statics.
    #[inline(always)]
    pub fn find<T: Pod>(&self, start: *const T, len: usize) -> Option<SymSlice<'static, T>> {
        // Up front, so that it is not tested once for each.
        start.is_aligned().then_some(())?;
        match find_in(&self.heap(), start, len) {
            None => find_in(&self.statics, start, len),
            found => found,
        }
    }
}

/// The symmetric name of `len` elements, if they are aligned and within `segment`.
#[inline(always)]
pub fn find_in<T: Pod>(
    segment: &Segment,
    start: *const T,
    len: usize,
) -> Option<SymSlice<'static, T>> {
    let distance = start.addr().wrapping_sub(segment.address);
    // Segments are whole pages, so an aligned word that starts in one ends in it.
    let is_word = len == 1 && size_of::<T>() > 1 && size_of::<T>() == align_of::<T>();
    let fits = distance < segment.bytes
        && start.is_aligned()
        && (is_word || len <= (segment.bytes - distance) / size_of::<T>());
    // SAFETY: aligned, and within a part of the heap.
    fits.then(|| unsafe { SymSlice::from_offset(segment.offset + distance, len) })
}
