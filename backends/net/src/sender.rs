//! Cuts operations into pieces, picks their paths, and waits where it must.

use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rushmem_core::transport::{
    self, Amo, Completion, ContextId, Pending, Reply, Target, Transport, Word,
};
use rustix::mm::{Advice, madvise};

use crate::engine::Engine;
use crate::link::{Link, Remote};
use crate::outbox::{Flight, Outbox, Ticket};
use crate::policy::Policy;
use crate::shared::{Guard, Result, Shared};
use crate::wire::Request;
use crate::{Heap, Work};

/// A blocking write up to this size is copied rather than waited for.
const MOST_COPIED: usize = 8192;

pub(crate) struct Sender {
    pub(crate) shared: Arc<Shared>,
    pub(crate) policy: Policy,
    /// Counts fences, of all contexts. A peer hears of them with its next operation.
    pub(crate) fences: AtomicU64,
    /// The most bytes that one record moves.
    pub(crate) max_piece: usize,
    pub(crate) my_pe: u32,
    pub(crate) heap: Arc<dyn Heap>,
}

impl Sender {
    /// # Safety
    /// As for the transport's method.
    #[inline]
    pub(crate) unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
    ) -> Result {
        // SAFETY: the caller's promise.
        let lent = unsafe { self.start_put(target, source, bytes, completion) }?;
        self.finish(target.pe, lent, completion)
    }

    /// # Safety
    /// As for the transport's method.
    #[inline]
    pub(crate) unsafe fn get(
        &self,
        target: Target,
        dest: *mut u8,
        bytes: usize,
        completion: Completion,
    ) -> Result {
        if self.copies_locally(target)? {
            // SAFETY: the caller's promise.
            return self.apply_locally(target, |applier, target| unsafe {
                applier.get(target, dest, bytes, Completion::OnReturn)
            });
        }
        let library = self.policy.library_reads(target.offset, bytes);
        let (mut ticket, mut done) = (Ticket::default(), 0);
        while done < bytes {
            let (target, dest) = (after(target, done), dest.wrapping_add(done));
            let (mut guard, remote, bytes) = self.next_piece(target, bytes - done, library)?;
            done += bytes;
            // SAFETY: a part of the caller's buffer, and the piece ends within the region.
            unsafe {
                if let Some(at) = remote {
                    let (work, flight) = (Work::Read { dest, bytes }, Flight::default());
                    ticket.operations = self.operate(&mut guard, (target, at), work, flight)?;
                } else {
                    ticket.messages =
                        self.fetch(&mut guard, target, Request::Get { bytes }, dest)?;
                }
            }
        }
        self.finish(target.pe, ticket, completion)
    }

    /// # Safety
    /// As for the transport's method.
    #[inline]
    pub(crate) unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Result {
        // SAFETY: the caller's promise.
        let ticket = unsafe { self.start_atomic(target, amo, reply, false) }?;
        reply.map_or(Ok(()), |reply| {
            self.finish(target.pe, ticket, reply.completion)
        })
    }

    /// # Safety
    /// As for the transport's method.
    #[inline]
    pub(crate) unsafe fn put_signal(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
        (signal, amo): (Target, Amo),
    ) -> Result {
        if bytes <= self.max_piece && self.policy.joins_signal(target.offset, bytes) {
            // SAFETY: the caller's promise.
            let (put, guard) = (
                unsafe { put_request(target, source, bytes) },
                &mut self.admit(target.pe)?,
            );
            self.issue(guard, target, |outbox, link| {
                outbox.record_with_signal(link, (target.offset, put), (signal.offset, amo));
            })?;
            return hasten(guard, target.context, true);
        }
        // SAFETY: the caller's promise, and the signal has no reply.
        unsafe {
            let lent = self.start_put(target, source, bytes, completion)?;
            self.start_atomic(signal, amo, None, true)?;
            self.finish(target.pe, lent, completion)
        }
    }

    /// # Safety
    /// As for the transport's method.
    #[inline]
    pub(crate) unsafe fn put_words(&self, context: ContextId, mut words: &[Word]) -> Result {
        let is_stream = words.len() > 1 && self.policy.batches_in_streams(8);
        while let Some(word) = words.first() {
            let (target, bytes) = (word.target(context), word.bytes as usize);
            let taken = if !is_stream && self.policy.library_writes(word.offset, bytes) {
                // SAFETY: the value outlives the call.
                unsafe { self.put(target, word.value.as_ptr(), bytes, Completion::OnReturn) }?;
                1
            } else {
                let guard = &mut self.admit(word.pe)?;
                self.issue(guard, target, |outbox, link| {
                    outbox.record_words(link, words)
                })?
            };
            words = &words[taken..];
        }
        Ok(())
    }

    pub(crate) fn quiet(&self, pending: Pending) -> Result {
        let mut guard = self.shared.enter()?;
        let mut tickets = guard.engine.incomplete(pending);
        for &(pe, ticket) in &tickets {
            guard.engine.ask(pe, ticket);
        }
        guard.run(Engine::flush)?;
        let is_over = |engine: &mut Engine| {
            while let Some(&(pe, ticket)) = tickets.last()
                && engine.outbox(pe).has_completed(ticket)
            {
                tickets.pop();
            }
            tickets.is_empty()
        };
        guard.wait(is_over).map(drop)
    }

    #[inline]
    pub(crate) fn progress(&self) -> Result {
        // Whoever holds the lock or is about to, or else the progress thread, sends the batches.
        let state = (!self.shared.is_contended()).then(|| self.shared.try_lock());
        if let Some(state) = state.flatten() {
            let mut guard = self.shared.guard(state)?;
            guard.run(Engine::flush)?;
            guard.poll()?;
        }
        Ok(())
    }

    /// Takes the lock once the peer's outbox has room.
    #[inline(always)]
    fn admit(&self, pe: u32) -> Result<Guard<'_>> {
        let mut guard = self.shared.enter()?;
        if guard.engine.outbox(pe).is_full() {
            return guard.wait(|engine| !engine.outbox(pe).is_full());
        }
        Ok(guard)
    }

    /// Lets `add` add to the target's outbox, and sends what need not wait for company.
    #[inline(always)]
    fn issue<T>(
        &self,
        guard: &mut Guard,
        Target { context, pe, .. }: Target,
        add: impl FnOnce(&mut Outbox, &mut Link) -> T,
    ) -> Result<T> {
        let fences = self.fences.load(Relaxed);
        let (outcome, has_queue) = guard.engine.issue(context, pe, fences, |outbox, link| {
            (add(outbox, link), outbox.has_queue())
        });
        if has_queue {
            guard.run(|engine| engine.drain(pe))?;
            guard.poll()?;
        } else if guard.was_idle {
            guard.run(Engine::flush)?;
        }
        Ok(outcome)
    }

    /// Issues a request that fetches nothing.
    #[inline(always)]
    fn post(&self, guard: &mut Guard, target: Target, request: Request) -> Result {
        self.issue(
            guard,
            target,
            #[inline(always)]
            |outbox, link| {
                // SAFETY: nothing is fetched.
                unsafe { outbox.record(link, target.offset, request, null_mut()) }
            },
        )
    }

    /// Issues a request that fetches into `dest`, and returns what to wait for.
    ///
    /// # Safety
    /// `dest` has room for it until then.
    unsafe fn fetch(
        &self,
        guard: &mut Guard,
        target: Target,
        request: Request,
        dest: *mut u8,
    ) -> Result<u64> {
        self.issue(guard, target, |outbox, link| {
            // SAFETY: the caller's promise.
            unsafe { outbox.record(link, target.offset, request, dest) };
            outbox.issued().messages
        })
    }

    /// Issues one of the library's operations, and returns what to wait for.
    ///
    /// # Safety
    /// It lies within the region, and its buffer is valid until then.
    unsafe fn operate(
        &self,
        guard: &mut Guard,
        (target, at): (Target, Remote),
        work: Work,
        flight: Flight,
    ) -> Result<u64> {
        self.issue(guard, target, |outbox, link| {
            // SAFETY: the caller's promise.
            unsafe { outbox.operate(link, at, work, flight) };
            outbox.issued().operations
        })
    }

    /// Like `admit`. Also returns how the library reaches the target, if it can, and for how many
    /// bytes that holds.
    fn locate(&self, target: Target) -> Result<(Guard<'_>, Option<Remote>, usize)> {
        let Target { pe, offset, .. } = target;
        loop {
            let mut guard = self.admit(pe)?;
            if let Some(region) = guard.engine.outbox(pe).region_holding(offset) {
                let bytes = (region.end - offset).min(self.policy.max_transfer);
                return Ok((guard, region.remote(offset), bytes));
            }
            self.issue(&mut guard, target, |outbox, link| {
                outbox.ask_for_region(link, offset)
            })?;
            guard.wait(|engine| engine.outbox(pe).region_holding(offset).is_some())?;
        }
    }

    /// `locate` if the library is `wanted`, else `admit`. Returns the size of the next piece.
    #[inline(always)]
    fn next_piece(
        &self,
        target: Target,
        bytes: usize,
        wanted: bool,
    ) -> Result<(Guard<'_>, Option<Remote>, usize)> {
        let (guard, remote, reach) = match wanted {
            true => self.locate(target)?,
            false => (self.admit(target.pe)?, None, 0),
        };
        let most = if remote.is_some() {
            reach
        } else {
            self.max_piece
        };
        Ok((guard, remote, bytes.min(most)))
    }

    fn finish(&self, pe: u32, ticket: Ticket, completion: Completion) -> Result {
        if completion == Completion::OnReturn && ticket != Ticket::default() {
            let is_over = |engine: &mut Engine| engine.outbox(pe).has_completed(ticket);
            self.shared.enter()?.wait(is_over)?;
        }
        Ok(())
    }

    /// This PE's own heap needs no network, unless a fence may be waiting for something there.
    #[inline(always)]
    fn copies_locally(&self, target: Target) -> Result<bool> {
        Ok(target.pe == self.my_pe && self.shared.enter()?.engine.outbox(target.pe).is_idle())
    }

    fn apply_locally(
        &self,
        target: Target,
        apply: impl FnOnce(&dyn Transport, Target) -> crate::Result,
    ) -> Result {
        let (applier, context) = (self.heap.applier(), ContextId::DEFAULT);
        apply(applier, Target { context, ..target })?;
        Ok(applier.quiet(Pending::Context(context))?)
    }

    #[inline(always)]
    fn prefers_library_write(&self, target: Target, bytes: usize) -> Result<bool> {
        Ok(self.policy.library_writes(target.offset, bytes)
            && !(self.policy.batches_in_streams(bytes)
                && self.shared.enter()?.engine.outbox(target.pe).is_streaming()))
    }

    /// Whether a card can be given `source`. UCX and verbs pin it for writing, which constants and
    /// files that are mapped for reading refuse.
    fn can_lend(&self, source: &[u8]) -> bool {
        let start = source.as_ptr().addr();
        let skew = start % rustix::param::page_size();
        let (page, advice) = ((start - skew) as *mut _, Advice::LinuxPopulateWrite);
        start.wrapping_sub(self.heap.address()) < self.heap.size()
            // SAFETY: it changes no byte, and the pinning would fault the same pages in.
            || unsafe { madvise(page, skew + source.len(), advice) }.is_ok()
    }

    /// Issues a put, and returns what must complete before its source is free.
    ///
    /// # Safety
    /// `source` is readable until then.
    #[inline(always)]
    unsafe fn start_put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
    ) -> Result<Ticket> {
        let (mut lent, mut done) = (Ticket::default(), 0);
        if self.copies_locally(target)? {
            // SAFETY: the caller's promise.
            self.apply_locally(target, |applier, target| unsafe {
                applier.put(target, source, bytes, Completion::OnReturn)
            })?;
            return Ok(lent);
        }
        let library = self.prefers_library_write(target, bytes)?;
        if !library && bytes <= self.max_piece {
            // SAFETY: the caller's promise.
            let put = unsafe { put_request(target, source, bytes) };
            return self
                .post(&mut self.admit(target.pe)?, target, put)
                .map(|()| lent);
        }
        while done < bytes {
            let target = after(target, done);
            let (mut guard, remote, piece) = self.next_piece(target, bytes - done, library)?;
            // SAFETY: a part of the caller's buffer.
            let data = unsafe { slice::from_raw_parts(source.add(done), piece) };
            done += piece;
            let Some(at) = remote else {
                // SAFETY: the same.
                self.post(&mut guard, target, unsafe {
                    put_request(target, data.as_ptr(), piece)
                })?;
                continue;
            };
            let copies = match piece <= MOST_COPIED {
                true => completion == Completion::OnReturn || self.policy.is_hardware,
                false => self.policy.is_hardware && !self.can_lend(data),
            };
            let copy = if copies { data.to_vec() } else { Vec::new() };
            let work = Work::Write {
                source: if copies { copy.as_ptr() } else { data.as_ptr() },
                bytes: piece,
            };
            // SAFETY: the piece ends within the region. The flight keeps its copy, or it is lent.
            let number =
                unsafe { self.operate(&mut guard, (target, at), work, Flight::keeping(copy)) }?;
            if !copies {
                lent.operations = number;
            }
        }
        Ok(lent)
    }

    /// Issues an atomic, and returns what to wait for to have its reply.
    ///
    /// # Safety
    /// The reply's address is aligned, and writable until then.
    #[inline(always)]
    unsafe fn start_atomic(
        &self,
        target: Target,
        amo: Amo,
        reply: Option<Reply>,
        is_signal: bool,
    ) -> Result<Ticket> {
        let (mut guard, remote, _) = self.next_piece(target, 0, self.policy.library_atomics)?;
        if is_signal {
            guard.engine.outbox(target.pe).fence();
        }
        let (fetches, mut ticket) = (reply.is_some(), Ticket::default());
        // SAFETY: the caller's promise, and a region holds whole cells.
        unsafe {
            if let Some(at) = remote {
                let (work, flight) = (Work::Atomic { amo, fetches }, Flight::replying(reply, amo));
                ticket.operations = self.operate(&mut guard, (target, at), work, flight)?;
            } else {
                let dest = reply.map_or(null_mut(), |reply| reply.dest);
                let request = Request::Atomic { amo, fetches };
                ticket.messages = self.fetch(&mut guard, target, request, dest)?;
            }
        }
        hasten(&mut guard, target.context, is_signal).map(|()| ticket)
    }
}

/// Sends an atomic at once if its target is likely to be waiting, since this PE may not wait next.
/// Only a stream of signals shares messages.
#[inline(always)]
fn hasten(guard: &mut Guard, context: ContextId, is_signal: bool) -> Result {
    if context == ContextId::COLLECTIVES || is_signal && !guard.signalled {
        guard.signalled = true;
        guard.run(Engine::flush)?;
    }
    Ok(())
}

/// # Safety
/// `source` is readable while the request lives.
#[inline(always)]
unsafe fn put_request<'a>(target: Target, source: *const u8, bytes: usize) -> Request<'a> {
    let mut value = [0; 8];
    // SAFETY: the caller's promise, and a word fits `value`.
    unsafe {
        if !Word::fits(target.offset, bytes) {
            return Request::Put(slice::from_raw_parts(source, bytes));
        }
        transport::copy(value.as_mut_ptr(), source, bytes);
    }
    let bytes = bytes as u8;
    Request::Word { bytes, value }
}

#[inline(always)]
fn after(target: Target, bytes: usize) -> Target {
    Target {
        offset: target.offset + bytes,
        ..target
    }
}
