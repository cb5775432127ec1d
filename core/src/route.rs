//! The one place that decides how an operation reaches its PE.

use crate::cpu::Host;
use crate::fault::{self, Cause};
use crate::transport::{Amo, Completion, Pending, Reply, Target};
use crate::{BackendError, Ctx, Group, arch};

/// The way to a place in a PE's heap.
#[derive(Clone, Copy)]
pub(crate) enum Route<'a> {
    /// The place is mapped at this address.
    Mapped(usize),
    Remote(Remote<'a>),
}

impl Route<'_> {
    #[inline(always)]
    pub(crate) fn address(self) -> Option<usize> {
        match self {
            Self::Mapped(address) => Some(address),
            Self::Remote(_) => None,
        }
    }
}

impl<'a, G: Group> Ctx<'a, G> {
    /// Ends the job if there is no such PE.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn route(&self, offset: usize, pe: u32) -> Route<'a> {
        let (state, pe) = (
            &self.state,
            match self.team {
                Some(team) => team.checked_pe(pe),
                None => pe,
            },
        );
        if pe < state.mapped_pes {
            return Route::Mapped(state.window + pe as usize * state.stride + offset);
        }
        match self.lane.host() {
            Some(host) if pe < state.n_pes => {
                let context = self.id;
                let target = Target {
                    context,
                    pe,
                    offset,
                };
                Route::Remote(Remote { host, target })
            }
            _ => arch::raise(Cause::NoSuchPe, [pe.into(), state.n_pes.into(), 0]),
        }
    }

    /// The host, if any PE is reached through its transport.
    #[inline(always)]
    pub(crate) fn network(&self) -> Option<&'a Host<'a>> {
        let all_mapped = self.state.mapped_pes == self.state.n_pes;
        self.lane.host().filter(|_| !all_mapped)
    }
}

/// A place that the transport reaches.
#[derive(Clone, Copy)]
pub(crate) struct Remote<'a> {
    pub(crate) host: &'a Host<'a>,
    pub(crate) target: Target,
}

impl Remote<'_> {
    /// Pieces that fit the transport: the target, the distance from the start, and the size.
    fn fragments(self, bytes: usize) -> impl Iterator<Item = (Target, usize, usize)> {
        let most = self.host.limits.max_transfer;
        (0..bytes)
            .step_by(most)
            .map(move |done| (self.after(done).target, done, most.min(bytes - done)))
    }

    /// # Safety
    /// `source` is readable until `completion`.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn put(self, source: usize, bytes: usize, completion: Completion) {
        for (target, done, bytes) in self.fragments(bytes) {
            let source = (source + done) as *const u8;
            // SAFETY: a part of the caller's buffer.
            succeed(unsafe { self.host.transport.put(target, source, bytes, completion) });
        }
    }

    /// # Safety
    /// `dest` is writable until `completion`.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn get(self, dest: usize, bytes: usize, completion: Completion) {
        for (target, done, bytes) in self.fragments(bytes) {
            let dest = (dest + done) as *mut u8;
            // SAFETY: a part of the caller's buffer.
            succeed(unsafe { self.host.transport.get(target, dest, bytes, completion) });
        }
    }

    /// # Safety
    /// `source` is readable until `completion`.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn put_signal(
        self,
        source: usize,
        bytes: usize,
        cell: usize,
        amo: Amo,
        completion: Completion,
    ) {
        let (transport, signal) = (
            self.host.transport,
            Target {
                offset: cell,
                ..self.target
            },
        );
        // SAFETY: the caller's promise, and the signal has no reply.
        unsafe {
            if (1..=self.host.limits.max_transfer).contains(&bytes) {
                return succeed(transport.put_signal(
                    self.target,
                    source as _,
                    bytes,
                    completion,
                    (signal, amo),
                ));
            }
            if bytes > 0 {
                self.put(source, bytes, completion);
                succeed(transport.fence(signal.context));
            }
            succeed(transport.atomic(signal, amo, None));
        }
    }

    /// The place `bytes` further on.
    #[inline]
    pub(crate) fn after(mut self, bytes: usize) -> Self {
        self.target.offset += bytes;
        self
    }

    /// Completes this context's operations on this PE.
    #[inline(never)]
    #[track_caller]
    pub(crate) fn quiet(self) {
        succeed(
            self.host
                .transport
                .quiet(Pending::Peer(self.target.context, self.target.pe)),
        );
    }

    /// # Safety
    /// The reply's address is aligned, and writable until its completion.
    #[inline(never)]
    #[track_caller]
    pub(crate) unsafe fn atomic(self, amo: Amo, reply: Option<Reply>) {
        // SAFETY: the caller's promise.
        succeed(unsafe { self.host.transport.atomic(self.target, amo, reply) });
    }

    #[inline]
    #[track_caller]
    pub(crate) fn update(self, amo: Amo) {
        // SAFETY: there is no reply.
        unsafe { self.atomic(amo, None) }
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

/// Ends the job if the transport failed.
#[inline]
#[track_caller]
pub(crate) fn succeed(result: Result<(), BackendError>) {
    if let Err(error) = result {
        fault::fail(&format_args!("the transport failed: {error}"));
    }
}
