//! The local buffers of non-blocking operations, which a program must leave alone until a quiet.
//!
//! Plain stores in C leave no trace, so their effect is looked for. Results are held back until the
//! quiet, and their place is filled with junk, so that a load that comes too early goes wrong.

use std::hash::BuildHasher;
use std::slice;

use foldhash::fast::FixedState;
use rushmem_core::BackendError;
use rushmem_core::transport::{Completion, Pending, Target, Transport};
use rustix::mm::{MsyncFlags, msync};
use rustix::param::page_size;

use crate::op::Who;

const JUNK: u8 = 0xa5;

/// With this many buffers lent, their operations are completed early, which bounds the memory.
const MOST_LOANS: usize = 4096;

pub(crate) enum Purpose {
    /// A put reads it, and found this digest.
    Source(u64),
    Dest,
    /// It gets this result of an atomic.
    Result(u64),
}

pub(crate) struct Loan {
    pub(crate) who: Who,
    pub(crate) target: Target,
    pub(crate) address: usize,
    pub(crate) bytes: usize,
    pub(crate) purpose: Purpose,
}

#[derive(Default)]
pub(crate) struct Loans(Vec<Loan>);

/// # Safety
/// The bytes are readable.
pub(crate) unsafe fn digest(address: usize, bytes: usize) -> u64 {
    // SAFETY: the caller's promise.
    FixedState::default().hash_one(unsafe { slice::from_raw_parts(address as *const u8, bytes) })
}

impl Loan {
    fn is_untouched(&self) -> bool {
        // A large block that is freed goes back to the kernel.
        let page = self.address & !(page_size() - 1);
        let span = self.address + self.bytes - page;
        // SAFETY: it changes nothing, and fails if any of the pages is not mapped.
        let is_mapped = || unsafe { msync(page as _, span, MsyncFlags::ASYNC) }.is_ok();
        if self.bytes >= page_size() && !is_mapped() {
            return false;
        }
        // SAFETY: the promise made to `Loans::add`.
        unsafe {
            match self.purpose {
                Purpose::Source(found) => digest(self.address, self.bytes) == found,
                _ => slice::from_raw_parts(self.address as *const u8, self.bytes)
                    .iter()
                    .all(|&byte| byte == JUNK),
            }
        }
    }

    /// What the buffer is, for a report.
    pub(crate) fn role(&self) -> &'static str {
        match self.purpose {
            Purpose::Source(_) => "the source of a non-blocking put",
            Purpose::Dest => "the destination of a non-blocking get",
            Purpose::Result(_) => "the result of a non-blocking atomic",
        }
    }

    fn deliver(&self, transport: &dyn Transport) -> Result<(), BackendError> {
        let dest = self.address as *mut u8;
        // SAFETY: the promise made to `Loans::add`, and a result is a word that starts with its bytes.
        unsafe {
            match &self.purpose {
                Purpose::Source(_) => {}
                Purpose::Dest => {
                    transport.get(self.target, dest, self.bytes, Completion::OnReturn)?
                }
                Purpose::Result(word) => dest.copy_from(word.to_ne_bytes().as_ptr(), self.bytes),
            }
        }
        Ok(())
    }
}

impl Loans {
    /// # Safety
    /// The buffer is valid until [`settle`](Self::settle) has been called for its target.
    pub(crate) unsafe fn add(&mut self, loan: Loan) {
        if !matches!(loan.purpose, Purpose::Source(_)) {
            // SAFETY: the caller's promise.
            unsafe { (loan.address as *mut u8).write_bytes(JUNK, loan.bytes) };
        }
        self.0.push(loan);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MOST_LOANS
    }

    /// Delivers the results of `pending`, after telling `touched` of buffers that have changed.
    pub(crate) fn settle(
        &mut self,
        pending: Pending,
        transport: &dyn Transport,
        touched: impl Fn(&Loan),
    ) -> Result<(), BackendError> {
        let due = Vec::from_iter(self.0.extract_if(.., |loan| pending.includes(loan.target)));
        due.iter().filter(|it| !it.is_untouched()).for_each(touched);
        due.iter().try_for_each(|loan| loan.deliver(transport))
    }
}
