//! The transport of an observed job: it tells the probe, and passes each operation on.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use foldhash::fast::FixedState;
use rushmem_core::BackendError;
use rushmem_core::transport::{
    Amo, AmoOp, Completion, ContextId, Limits, Pending, Reply, Session, Target, Transport, Window,
};

use crate::lent::{Loan, Loans, Purpose, digest};
use crate::op::{Op, Span, Transfer, Update};
use crate::{Probe, Scrambler, lock};

type Done = Result<(), BackendError>;

/// Stands in for both the window and the transport of a job.
pub struct Observed {
    probe: &'static Probe,
    /// When checking, it delays all that it may.
    inner: Box<dyn Transport>,
    loans: Mutex<Loans>,
}

impl Observed {
    /// `mapped` reaches the PEs of `window`, and `network` the others.
    pub fn new(
        probe: &'static Probe,
        (window, mapped): (Window, Arc<dyn Transport>),
        network: Arc<dyn Transport>,
    ) -> Self {
        let whole = Whole {
            window,
            mapped,
            network,
        };
        Self {
            probe,
            inner: match probe.seed() {
                Some(seed) => Box::new(Scrambler::brisk(whole, seed)),
                None => Box::new(whole),
            },
            loans: Mutex::default(),
        }
    }

    fn checks(&self) -> bool {
        self.probe.seed().is_some()
    }

    fn transfer(&self, target: Target, local: usize, bytes: usize, when: Completion) -> Transfer {
        Transfer {
            remote: span(target, bytes),
            local: self.probe.locate(local, bytes),
            context: target.context,
            is_lent: when == Completion::OnQuiet,
            digest: 0,
        }
    }

    /// # Safety
    /// The buffer is valid until a quiet for `target`.
    unsafe fn lend(&self, target: Target, (address, bytes): (usize, usize), to: Purpose) -> Done {
        if lock(&self.loans).is_full() {
            self.settle(Pending::All)?;
        }
        let loan = Loan {
            who: self.probe.who(),
            target,
            address,
            bytes,
            purpose: to,
        };
        // SAFETY: the caller's promise, and every quiet settles.
        unsafe { lock(&self.loans).add(loan) };
        Ok(())
    }

    fn settle(&self, pending: Pending) -> Done {
        // Under the lock, so that another thread's quiet cannot return before the results are in.
        lock(&self.loans).settle(pending, &*self.inner, |loan| {
            self.probe.report_touched(loan)
        })
    }

    /// # Safety
    /// As for [`Transport::put_signal`].
    unsafe fn put_maybe_signal(
        &self,
        target: Target,
        (source, bytes): (*const u8, usize),
        mut when: Completion,
        signal: Option<(Target, Amo)>,
    ) -> Done {
        let mut put = self.transfer(target, source.addr(), bytes, when);
        // SAFETY: the caller's promise.
        unsafe {
            if self.checks() {
                put.digest = digest(source.addr(), bytes);
                if put.is_lent {
                    self.lend(target, (source.addr(), bytes), Purpose::Source(put.digest))?;
                    // Only the loan looks at the source later, and takes care that it is still there.
                    when = Completion::OnReturn;
                }
            }
            let op = Op::Put(put, signal.map(|(cell, _)| cell.offset));
            self.probe.around(op, || match signal {
                Some(signal) => self.inner.put_signal(target, source, bytes, when, signal),
                None => self.inner.put(target, source, bytes, when),
            })
        }
    }
}

fn span(target: Target, bytes: usize) -> Span {
    Span {
        pe: target.pe,
        start: target.offset,
        bytes,
    }
}

// SAFETY: buffers go to the inner transport, or into loans that the completing quiet settles.
unsafe impl Transport for Observed {
    fn limits(&self) -> Limits {
        self.inner.limits()
    }

    unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        when: Completion,
    ) -> Done {
        // SAFETY: the caller's promise.
        unsafe { self.put_maybe_signal(target, (source, bytes), when, None) }
    }

    unsafe fn put_signal(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        when: Completion,
        signal: (Target, Amo),
    ) -> Done {
        // SAFETY: the caller's promise.
        unsafe { self.put_maybe_signal(target, (source, bytes), when, Some(signal)) }
    }

    unsafe fn get(&self, target: Target, dest: *mut u8, bytes: usize, when: Completion) -> Done {
        let mut get = self.transfer(target, dest.addr(), bytes, when);
        get.digest = FixedState::default().hash_one(get.remote);
        // Junk in the destination would be junk in the source too.
        let is_in_place = get.local == get.remote;
        // SAFETY: the caller's promise.
        self.probe.around(Op::Get(get), || unsafe {
            match self.checks() && get.is_lent && !is_in_place {
                true => self.lend(target, (dest.addr(), bytes), Purpose::Dest),
                false => self.inner.get(target, dest, bytes, when),
            }
        })
    }

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Done {
        let lent = reply.filter(|reply| self.checks() && reply.completion == Completion::OnQuiet);
        let update = Update {
            cell: span(target, amo.bytes),
            context: target.context,
            op: amo.op,
            is_awaited: reply.is_some_and(|reply| reply.completion == Completion::OnReturn),
        };
        let mut old = 0_u64;
        let now = lent.map(|_| Reply {
            dest: (&raw mut old).cast(),
            completion: Completion::OnReturn,
        });
        // SAFETY: the caller's promise, and `old` outlives the call.
        self.probe.around(Op::Atomic(update), || unsafe {
            self.inner.atomic(target, amo, now.or(reply))
        })?;
        if reply.is_some() || amo.op == AmoOp::Fetch {
            self.probe.note(Op::Saw(update.cell));
        }
        lent.map_or(Ok(()), |Reply { dest, .. }| {
            let place = self.probe.locate(dest.addr(), amo.bytes);
            self.probe.note(Op::Lend(place, target.context, target.pe));
            // SAFETY: the caller's promise.
            unsafe { self.lend(target, (dest.addr(), amo.bytes), Purpose::Result(old)) }
        })
    }

    fn quiet(&self, pending: Pending) -> Done {
        let op = match pending {
            Pending::Peer(context, pe) => Op::Quiet(Some(context), Some(pe)),
            Pending::Context(context) => Op::Quiet(Some(context), None),
            Pending::All => Op::Quiet(None, None),
        };
        self.probe.around(op, || {
            self.settle(pending)?;
            self.inner.quiet(pending)
        })
    }

    fn fence(&self, context: ContextId) -> Done {
        self.probe
            .around(Op::Fence(context), || self.inner.fence(context))
    }

    fn session(&self, context: ContextId, session: Option<Session>) {
        self.inner.session(context, session);
    }

    fn progress(&self) -> Done {
        self.inner.progress()
    }
}

/// Reaches every PE the way that the job would if it were not observed.
struct Whole {
    window: Window,
    mapped: Arc<dyn Transport>,
    network: Arc<dyn Transport>,
}

impl Whole {
    fn towards(&self, target: Target) -> &dyn Transport {
        match target.pe.wrapping_sub(self.window.first) < self.window.pes {
            true => &*self.mapped,
            false => &*self.network,
        }
    }
}

// SAFETY: it only forwards, and each PE is always reached the same way.
unsafe impl Transport for Whole {
    fn limits(&self) -> Limits {
        self.network.limits()
    }

    unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        when: Completion,
    ) -> Done {
        // SAFETY: the caller's promise.
        unsafe { self.towards(target).put(target, source, bytes, when) }
    }

    unsafe fn get(&self, target: Target, dest: *mut u8, bytes: usize, when: Completion) -> Done {
        // SAFETY: the caller's promise.
        unsafe { self.towards(target).get(target, dest, bytes, when) }
    }

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Done {
        // SAFETY: the caller's promise.
        unsafe { self.towards(target).atomic(target, amo, reply) }
    }

    fn quiet(&self, pending: Pending) -> Done {
        self.mapped.quiet(pending)?;
        self.network.quiet(pending)
    }

    fn fence(&self, context: ContextId) -> Done {
        self.mapped.fence(context)?;
        self.network.fence(context)
    }

    fn progress(&self) -> Done {
        self.network.progress()
    }
}
