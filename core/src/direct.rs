//! A host thread's calls to the transport.

use core::panic::Location;

use crate::arch;
use crate::cpu::Host;
use crate::observe::{Event, tell};
use crate::transport::{Amo, Completion, Pending, Reply, Target, Transport};

/// A place that a host thread reaches through the transport.
#[derive(Clone, Copy)]
pub(crate) struct Direct<'a> {
    pub(crate) host: &'a Host<'a>,
    pub(crate) target: Target,
    /// The caller's number in its wave.
    pub(crate) lane: u32,
}

impl<'a> Direct<'a> {
    #[inline(always)]
    #[track_caller]
    fn transport(self) -> &'a dyn Transport {
        tell(Location::caller(), Event::Call);
        self.host.transport
    }

    /// # Safety
    /// `source` is readable until `completion`.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn put(self, source: usize, bytes: usize, completion: Completion) {
        for (target, done, bytes) in self.host.limits.fragments(self.target, bytes) {
            let source = (source + done) as *const u8;
            // SAFETY: a part of the caller's buffer.
            self.host
                .succeed(unsafe { self.transport().put(target, source, bytes, completion) });
        }
    }

    /// # Safety
    /// `dest` is writable until `completion`.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn get(self, dest: usize, bytes: usize, completion: Completion) {
        for (target, done, bytes) in self.host.limits.fragments(self.target, bytes) {
            let dest = (dest + done) as *mut u8;
            // SAFETY: a part of the caller's buffer.
            self.host
                .succeed(unsafe { self.transport().get(target, dest, bytes, completion) });
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn put_word(self, bytes: usize, value: u64) {
        // SAFETY: the value outlives the call.
        unsafe {
            self.put(
                &raw const value as usize,
                bytes.min(8),
                Completion::OnReturn,
            )
        }
    }

    #[inline]
    #[track_caller]
    pub(crate) fn get_word(self, bytes: usize) -> u64 {
        let mut value = 0_u64;
        // SAFETY: the value outlives the call.
        unsafe { self.get(&raw mut value as usize, bytes.min(8), Completion::OnReturn) };
        value
    }

    /// # Safety
    /// `source` is readable until `completion`.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn put_signal(
        self,
        (source, bytes): (usize, usize),
        (cell, amo): (usize, Amo),
        completion: Completion,
    ) {
        let (transport, signal) = (
            self.transport(),
            Target {
                offset: cell,
                ..self.target
            },
        );
        // SAFETY: the caller's promise, and the signal has no reply.
        unsafe {
            if (1..=self.host.limits.max_transfer).contains(&bytes) {
                return self.host.succeed(transport.put_signal(
                    self.target,
                    source as _,
                    bytes,
                    completion,
                    (signal, amo),
                ));
            }
            if bytes > 0 {
                self.put(source, bytes, completion);
                self.fence();
            }
            self.host.succeed(transport.atomic(signal, amo, None));
        }
    }

    #[inline(never)]
    #[track_caller]
    pub(crate) fn fence(self) {
        self.host
            .succeed(self.transport().fence(self.target.context));
    }

    #[inline(never)]
    #[track_caller]
    pub(crate) fn quiet(self, pending: Pending) {
        self.host.succeed(self.transport().quiet(pending));
    }

    /// # Safety
    /// The reply's address is aligned, and writable until its completion.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn atomic(self, amo: Amo, reply: Option<Reply>) {
        // SAFETY: the caller's promise.
        self.host
            .succeed(unsafe { self.transport().atomic(self.target, amo, reply) });
    }

    #[inline(never)]
    #[track_caller]
    pub(crate) fn fetch(self, amo: Amo) -> u64 {
        let mut old = 0_u64;
        let reply = Reply {
            dest: (&raw mut old).cast(),
            completion: Completion::OnReturn,
        };
        // SAFETY: `old` is aligned and large enough for either width, and outlives the call.
        unsafe {
            self.atomic(amo, Some(reply));
            arch::load(reply.dest as usize, amo.bytes, arch::Order::Acquire)
        }
    }
}
