//! The transport: cuts operations into pieces, picks their paths, and waits where it must.

use std::ptr::null_mut;
use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use rushmem_core::BackendError;
use rushmem_core::transport::{
    self, Amo, Completion, ContextId, Limits, Pending, Reply, Target, Transport, Word,
};

use crate::engine::Engine;
use crate::link::{Link, Remote};
use crate::outbox::{Flight, Outbox, Ticket};
use crate::policy::Policy;
use crate::regions::OwnRegions;
use crate::self_test::Scratch;
use crate::server::Server;
use crate::shared::{Guard, Shared};
use crate::wire::{HEADER_WORDS, RECORD_WORDS, Request};
use crate::{Fabric, Heap, Place, Result, Setup, Work, handshake, progress};

/// A blocking write up to this size is copied rather than waited for.
const MOST_COPIED: usize = 8192;

/// Reaches a job's PEs through a [`Fabric`].
///
/// To end a job, every PE makes a last quiet, meets the others, calls [`stop`](Network::stop),
/// meets them again, and drops it. Otherwise a PE may take another's leaving for a fault.
pub struct Network {
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
    policy: Policy,
    /// Counts fences, of all contexts. A peer hears of them with its next operation.
    fences: AtomicU64,
    /// The most bytes that one record moves.
    max_piece: usize,
    my_pe: u32,
    heap: Arc<dyn Heap>,
    /// After `shared`, since it is registered with the fabric.
    _scratch: Scratch,
}

impl Network {
    /// Joins the job. All PEs call it, and it fails on all or on none.
    pub fn connect(fabric: Box<dyn Fabric>, setup: Setup) -> Result<Self> {
        let (abilities, scratch) = (fabric.abilities(), Scratch::default());
        // SAFETY: here and in `Self`, the scratch is dropped after what holds the link.
        let (link, atomics) = unsafe { handshake::meet(fabric, &abilities, &scratch, &setup) }?;
        // A put leaves room for a fence before it, and for a fence and a signal after it.
        let max_piece = 8 * (link.max_words - HEADER_WORDS - 2 * (1 + RECORD_WORDS));
        let can_register = match setup.heap.place() {
            Place::Host => abilities.max_transfer > 0,
            Place::Cuda { .. } => abilities.hardware && abilities.gpu_memory,
        };
        let regions = OwnRegions::new(can_register, 8 * link.max_words);
        let engine = Engine::new(link, Server::new(setup.heap.clone(), regions));
        let network = Shared::new(engine, setup.yields).map(|shared| Self {
            shared: Arc::new(shared),
            thread: Mutex::new(None),
            policy: Policy::new(&abilities, setup.operations, atomics),
            fences: AtomicU64::new(0),
            max_piece,
            my_pe: setup.my_pe,
            heap: setup.heap.clone(),
            _scratch: scratch,
        });
        let network = network.and_then(|network| network.with_thread(&setup));
        handshake::agree(&setup, network.as_ref().map(drop).map_err(Clone::clone))?;
        network
    }

    fn with_thread(mut self, setup: &Setup) -> Result<Self> {
        let (shared, timeout, on_failure) = (self.shared.clone(), setup.timeout, setup.on_failure);
        let thread = thread::Builder::new()
            .name("rushmem-net".into())
            .spawn(move || progress::run(&shared, timeout, on_failure))
            .map_err(|error| BackendError::new(format_args!("cannot start a thread: {error}")))?;
        self.thread = Mutex::new(Some(thread));
        Ok(self)
    }

    /// Whether atomics use the library's own, on all PEs. If so, a PE's atomics on its own heap
    /// must come through here too.
    pub fn uses_library_atomics(&self) -> bool {
        self.policy.library_atomics
    }

    /// Stops all polling. Afterwards `progress` and `quiet` do nothing unless something had failed
    /// or was incomplete, and operations fail.
    pub fn stop(&self) {
        self.shared.stopped.store(true, Relaxed);
        self.shared.ring();
        let thread = self
            .thread
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        // `on_failure` may be what stops it.
        if let Some(thread) = thread.filter(|t| t.thread().id() != thread::current().id()) {
            thread.thread().unpark();
            // A panic there has poisoned the lock, which fails all calls.
            let _ = thread.join();
        }
        self.shared.lock().failure.get_or_insert_with(stopped);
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
        apply: impl FnOnce(&dyn Transport, Target) -> Result,
    ) -> Result {
        let (applier, context) = (self.heap.applier(), ContextId::DEFAULT);
        apply(applier, Target { context, ..target })?;
        applier.quiet(Pending::Context(context))
    }

    #[inline(always)]
    fn prefers_library_write(&self, target: Target, bytes: usize) -> Result<bool> {
        Ok(self.policy.library_writes(target.offset, bytes)
            && !(self.policy.batches_in_streams(bytes)
                && self.shared.enter()?.engine.outbox(target.pe).is_streaming()))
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
        if !library && Word::fits(target.offset, bytes) {
            let mut value = [0; 8];
            // SAFETY: the caller's promise, and `value` has room.
            unsafe { transport::copy(value.as_mut_ptr(), source, bytes) };
            let bytes = bytes as u8;
            self.post(
                &mut self.admit(target.pe)?,
                target,
                Request::Word { bytes, value },
            )?;
            return Ok(lent);
        }
        while done < bytes {
            let target = after(target, done);
            let (mut guard, remote, piece) = self.next_piece(target, bytes - done, library)?;
            // SAFETY: a part of the caller's buffer.
            let data = unsafe { slice::from_raw_parts(source.add(done), piece) };
            done += piece;
            let Some(at) = remote else {
                self.post(&mut guard, target, Request::Put(data))?;
                continue;
            };
            let copies = completion == Completion::OnReturn && piece <= MOST_COPIED;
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
        // Its target is waiting, and this PE may not. Only a stream of signals shares messages.
        if target.context == ContextId::COLLECTIVES || is_signal && !guard.signalled {
            guard.signalled = true;
            guard.run(Engine::flush)?;
        }
        Ok(ticket)
    }

    /// After `stop`, there is nothing to do unless something was left.
    fn unless_stopped(&self, outcome: Result) -> Result {
        outcome.or_else(|error| {
            let is_idle = || {
                self.shared
                    .lock()
                    .engine
                    .incomplete(Pending::All)
                    .is_empty()
            };
            if error == stopped() && is_idle() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }
}

fn stopped() -> BackendError {
    BackendError::new("the network has been stopped")
}

#[inline(always)]
fn after(target: Target, bytes: usize) -> Target {
    Target {
        offset: target.offset + bytes,
        ..target
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.stop();
    }
}

// SAFETY: a buffer is copied at once, or lent until a ticket that its completion waits for.
unsafe impl Transport for Network {
    fn limits(&self) -> Limits {
        Limits {
            max_transfer: usize::MAX,
        }
    }

    unsafe fn put(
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

    unsafe fn get(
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

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Result {
        // SAFETY: the caller's promise.
        let ticket = unsafe { self.start_atomic(target, amo, reply, false) }?;
        reply.map_or(Ok(()), |reply| {
            self.finish(target.pe, ticket, reply.completion)
        })
    }

    unsafe fn put_signal(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
        (signal, amo): (Target, Amo),
    ) -> Result {
        // Entering first keeps a put after a pause from being sent ahead, on its own.
        drop(self.shared.enter()?);
        // SAFETY: the caller's promise, and the signal has no reply.
        unsafe {
            let lent = self.start_put(target, source, bytes, completion)?;
            self.start_atomic(signal, amo, None, true)?;
            self.finish(target.pe, lent, completion)
        }
    }

    unsafe fn put_words(&self, context: ContextId, mut words: &[Word]) -> Result {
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

    fn quiet(&self, pending: Pending) -> Result {
        self.unless_stopped(self.shared.enter().and_then(|mut guard| {
            let mut tickets = guard.engine.incomplete(pending);
            for &(pe, ticket) in &tickets {
                guard.engine.ask(pe, ticket);
            }
            guard.run(Engine::flush)?;
            let is_over = |engine: &mut Engine| {
                let mut is_complete =
                    |&mut (pe, ticket): &mut _| engine.outbox(pe).has_completed(ticket);
                while tickets.pop_if(&mut is_complete).is_some() {}
                tickets.is_empty()
            };
            guard.wait(is_over).map(drop)
        }))
    }

    fn fence(&self, _: ContextId) -> Result {
        self.fences.fetch_add(1, Relaxed);
        Ok(())
    }

    fn progress(&self) -> Result {
        // Whoever holds the lock or is about to, or else the progress thread, sends the batches.
        let state = (!self.shared.is_contended()).then(|| self.shared.try_lock());
        let Some(state) = state.flatten() else {
            return Ok(());
        };
        self.unless_stopped(self.shared.guard(state).and_then(|mut guard| {
            guard.run(Engine::flush)?;
            guard.poll().map(drop)
        }))
    }
}
