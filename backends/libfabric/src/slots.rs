//! What each posted operation owns: a context for the provider, and a registered buffer.

use std::ffi::c_void;
use std::ptr;

use rushmem_net::{Endpoint, Token};

use crate::library::Object;
use crate::sys::{fi_context2, fid_mr};

/// The size of a buffer. rxm sends this much without a rendezvous.
pub(crate) const SLOT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) enum Use {
    #[default]
    Free,
    Receive,
    Send(Endpoint),
    Operation {
        endpoint: Endpoint,
        token: Token,
        result: Outcome,
        /// The caller's buffer, if the provider needs it registered.
        _region: Option<Object<fid_mr>>,
    },
}

/// What an operation leaves at the start of its buffer.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Nothing,
    Data { dest: *mut u8, bytes: usize },
    Old { bytes: usize },
}

/// The provider writes to contexts and buffers at any time, so they are only reached by pointer.
pub(crate) struct Slots {
    contexts: *mut [fi_context2],
    buffers: *mut [u64],
    pub(crate) uses: Vec<Use>,
}

impl Slots {
    pub(crate) fn new(count: usize) -> Self {
        Self {
            contexts: Box::into_raw(vec![fi_context2::default(); count].into()),
            buffers: Box::into_raw(vec![0; count * SLOT_BYTES / 8].into()),
            uses: (0..count).map(|_| Use::Free).collect(),
        }
    }

    /// The address and size of all buffers.
    pub(crate) fn memory(&self) -> (usize, usize) {
        (self.buffer(0) as usize, self.uses.len() * SLOT_BYTES)
    }

    pub(crate) fn buffer(&self, slot: usize) -> *mut u8 {
        self.buffers.cast::<u8>().wrapping_add(slot * SLOT_BYTES)
    }

    pub(crate) fn context(&self, slot: usize) -> *mut c_void {
        self.contexts
            .cast::<fi_context2>()
            .wrapping_add(slot)
            .cast()
    }

    /// `None` for what was posted without a context.
    pub(crate) fn with_context(&self, context: *mut c_void) -> Option<usize> {
        let distance = context.addr().checked_sub(self.context(0).addr())?;
        Some(distance / size_of::<fi_context2>()).filter(|&slot| slot < self.uses.len())
    }

    /// # Safety
    /// The slot is not posted, and `source` has that many bytes, at most `SLOT_BYTES`.
    pub(crate) unsafe fn fill(&mut self, slot: usize, source: *const u8, bytes: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { ptr::copy_nonoverlapping(source, self.buffer(slot), bytes) };
        self.buffer(slot)
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        // SAFETY: both came from boxes, and the endpoint that used them is closed.
        drop(unsafe { (Box::from_raw(self.contexts), Box::from_raw(self.buffers)) });
    }
}
