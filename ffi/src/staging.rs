//! Symmetric room for the source of a collective that is a constant, or not symmetric at all.

use std::ptr;
use std::sync::Mutex;

use rushmem::{Error, Job, SymBuf, SymSlice};

use crate::failure::{fail, require_buffer};
use crate::pe::Pe;

const BYTES: usize = 256 << 10;

pub struct Staging(Mutex<SymBuf<'static, u8>>);

impl Staging {
    pub fn new(job: &'static Job) -> Result<Self, Error> {
        Ok(Self(job.alloc(BYTES)?.into()))
    }
}

impl Pe {
    /// Gives `collective` a symmetric name for the `bytes` at `source`, which only a PE that
    /// `sends` needs to have.
    #[inline(always)]
    pub unsafe fn with_source(
        &self,
        source: *const u8,
        bytes: usize,
        sends: bool,
        collective: impl Fn(SymSlice<u8>),
    ) {
        match self.find(source, bytes) {
            Some(source) => collective(source),
            // SAFETY: the caller's promise.
            None => unsafe { self.stage(source, bytes, sends, &collective) },
        }
    }

    #[cold]
    unsafe fn stage(
        &self,
        source: *const u8,
        bytes: usize,
        sends: bool,
        collective: &dyn Fn(SymSlice<u8>),
    ) {
        require_buffer("source", source, bytes);
        // Waiting for another thread's collective could deadlock.
        let Some(room) = self.staging.0.try_lock().ok().filter(|_| bytes <= BYTES) else {
            fail!(
                "the source of {bytes} bytes at {source:p} is constant or not symmetric, which \
                 works only up to {BYTES} bytes and in one thread at a time"
            );
        };
        let copy = room.slice(..bytes);
        if sends {
            // SAFETY: the caller's buffer, and as much room.
            unsafe { ptr::copy(source, self.job.as_ptr(copy), bytes) };
        }
        collective(copy);
    }
}
