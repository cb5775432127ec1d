//! The transport, from connecting to stopping.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use rushmem_core::BackendError;
use rushmem_core::transport::{
    Amo, Completion, ContextId, Limits, Pending, Reply, Target, Transport, Word,
};

use crate::engine::Engine;
use crate::policy::Policy;
use crate::regions::OwnRegions;
use crate::self_test::Scratch;
use crate::sender::Sender;
use crate::server::Server;
use crate::shared::Shared;
use crate::wire::{HEADER_WORDS, RECORD_WORDS};
use crate::{Fabric, Place, Result, Setup, handshake, progress};

/// Reaches a job's PEs through a [`Fabric`].
///
/// To end a job, every PE makes a last quiet, meets the others, calls [`stop`](Network::stop),
/// meets them again, and drops it. Otherwise a PE may take another's leaving for a fault.
pub struct Network {
    sender: Sender,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// After `sender`, since it is registered with the fabric.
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
            Place::Staged => false,
            Place::Cuda { .. } => abilities.hardware && abilities.gpu_memory,
        };
        let regions = OwnRegions::new(can_register, 8 * link.max_words);
        let engine = Engine::new(link, Server::new(setup.heap.clone(), regions));
        let network = Shared::new(engine, setup.yields).map(|shared| Self {
            sender: Sender {
                shared: Arc::new(shared),
                policy: Policy::new(&abilities, setup.operations, atomics),
                fences: AtomicU64::new(0),
                max_piece,
                my_pe: setup.my_pe,
                heap: setup.heap.clone(),
            },
            thread: Mutex::new(None),
            _scratch: scratch,
        });
        let network = network.and_then(|network| network.with_thread(&setup));
        handshake::agree(&setup, network.as_ref().map(drop).map_err(Clone::clone))?;
        network
    }

    fn with_thread(mut self, setup: &Setup) -> Result<Self> {
        let (shared, timeout, on_failure) =
            (self.sender.shared.clone(), setup.timeout, setup.on_failure);
        let thread = thread::Builder::new()
            .name("rushmem network".into())
            .spawn(move || progress::run(&shared, timeout, on_failure))
            .map_err(|error| BackendError::new(format_args!("cannot start a thread: {error}")))?;
        self.thread = Mutex::new(Some(thread));
        Ok(self)
    }

    /// Whether atomics use the library's own, on all PEs. If so, a PE's atomics on its own heap
    /// must come through here too.
    pub fn uses_library_atomics(&self) -> bool {
        self.sender.policy.library_atomics
    }

    /// Stops all polling. Afterwards `progress` and `quiet` do nothing unless something had failed
    /// or was incomplete, and operations fail.
    pub fn stop(&self) {
        self.sender.shared.stopped.store(true, Relaxed);
        self.sender.shared.ring();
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
        self.sender
            .shared
            .lock()
            .failure
            .get_or_insert_with(stopped);
    }

    /// After `stop`, there is nothing to wait for unless something was left.
    #[cold]
    fn unless_stopped(&self, error: &BackendError) -> Result {
        let mut state = self.sender.shared.lock();
        match *error == stopped() && state.engine.incomplete(Pending::All).is_empty() {
            true => Ok(()),
            false => Err(error.clone()),
        }
    }
}

fn stopped() -> BackendError {
    BackendError::new("the network has been stopped")
}

impl Drop for Network {
    fn drop(&mut self) {
        self.stop();
    }
}

// SAFETY: a buffer is copied at once, or lent until a ticket that its completion waits for.
unsafe impl Transport for Network {
    fn limits(&self) -> Limits {
        Limits::new(usize::MAX)
    }

    unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.sender.put(target, source, bytes, completion) }.map_err(|error| *error)
    }

    unsafe fn get(
        &self,
        target: Target,
        dest: *mut u8,
        bytes: usize,
        completion: Completion,
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.sender.get(target, dest, bytes, completion) }.map_err(|error| *error)
    }

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.sender.atomic(target, amo, reply) }.map_err(|error| *error)
    }

    unsafe fn put_signal(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
        signal: (Target, Amo),
    ) -> Result {
        // SAFETY: the caller's promise.
        unsafe {
            self.sender
                .put_signal(target, source, bytes, completion, signal)
        }
        .map_err(|error| *error)
    }

    unsafe fn put_words(&self, context: ContextId, words: &[Word]) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.sender.put_words(context, words) }.map_err(|error| *error)
    }

    fn quiet(&self, pending: Pending) -> Result {
        self.sender
            .quiet(pending)
            .or_else(|error| self.unless_stopped(&error))
    }

    fn fence(&self, _: ContextId) -> Result {
        self.sender.fences.fetch_add(1, Relaxed);
        Ok(())
    }

    fn progress(&self) -> Result {
        self.sender
            .progress()
            .or_else(|error| self.unless_stopped(&error))
    }
}
