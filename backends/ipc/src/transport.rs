//! The transport over mapped heaps.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use rushmem_core::BackendError;
use rushmem_core::transport::{
    Amo, Completion, ContextId, Limits, Pending, Reply, Target, Transport, Window, copy,
};

use crate::Heaps;

/// Reaches peers through their mapped heaps. The core uses its window directly; the other methods
/// serve transports that wrap it, and work only on heaps in host memory.
pub struct Ipc(Arc<Heaps>);

impl Ipc {
    /// # Safety
    /// Operations name only PEs whose heaps are mapped, and none is issued if the CPU cannot
    /// address them.
    pub unsafe fn new(heaps: Arc<Heaps>) -> Self {
        Self(heaps)
    }

    fn locate(&self, target: Target) -> *mut u8 {
        (self.0.address(target.pe) + target.offset) as *mut u8
    }
}

// SAFETY: every operation is done on return, and the `Arc` keeps the window mapped.
unsafe impl Transport for Ipc {
    fn limits(&self) -> Limits {
        Limits::new(usize::MAX)
    }

    fn window(&self) -> Option<Window> {
        Some(self.0.window())
    }

    unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        _: Completion,
    ) -> Result<(), BackendError> {
        // SAFETY: the target is within a mapped heap, and the caller answers for the source.
        unsafe { copy(self.locate(target), source, bytes) };
        Ok(())
    }

    unsafe fn get(
        &self,
        target: Target,
        dest: *mut u8,
        bytes: usize,
        _: Completion,
    ) -> Result<(), BackendError> {
        // SAFETY: the target is within a mapped heap, and the caller answers for the destination.
        unsafe { copy(dest, self.locate(target), bytes) };
        Ok(())
    }

    unsafe fn atomic(
        &self,
        target: Target,
        amo: Amo,
        reply: Option<Reply>,
    ) -> Result<(), BackendError> {
        // SAFETY: the target is an aligned cell of a mapped heap, and the call has not returned.
        unsafe {
            let old = amo.apply(self.locate(target));
            reply.inspect(|reply| reply.deliver(amo, old));
        }
        Ok(())
    }

    fn fence(&self, _: ContextId) -> Result<(), BackendError> {
        fence(Ordering::AcqRel);
        Ok(())
    }

    fn quiet(&self, _: Pending) -> Result<(), BackendError> {
        fence(Ordering::SeqCst);
        Ok(())
    }
}
