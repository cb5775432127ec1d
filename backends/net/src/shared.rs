//! The engine behind its lock, as application threads and the progress thread share it.

use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use rushmem_core::BackendError;
use rustix::event::{EventfdFlags, eventfd};

use crate::engine::Engine;

/// The error is boxed, since moving its 400 bytes about would double the cost of a small put.
pub(crate) type Result<T = ()> = crate::Result<T, Box<BackendError>>;

/// How long a wait on a core of its own polls in vain before it yields between polls. A library's
/// own threads may need the core, but yielding to a stranger can cost milliseconds.
const PATIENCE: Duration = Duration::from_micros(200);

/// How many polls share one look at the clock.
const POLLS_A_LOOK: u32 = 32;

pub(crate) struct Shared {
    state: Mutex<State>,
    /// Threads that are blocked on the lock. Pollers make way for them, as it is not fair.
    contenders: AtomicU32,
    /// Counts the polls of application threads. It changes only under the lock.
    polls: AtomicU64,
    pub(crate) stopped: AtomicBool,
    /// Wakes the progress thread.
    pub(crate) bell: OwnedFd,
    pub(crate) yields: bool,
}

pub(crate) struct State {
    pub(crate) engine: Engine,
    /// Once it is set, the engine is not moved again.
    pub(crate) failure: Option<BackendError>,
    /// The progress thread will look at no batch until it is woken.
    pub(crate) thread_sleeps: bool,
    /// A signal has been sent on its own since the last poll.
    pub(crate) signalled: bool,
}

/// An application thread's hold on the state.
pub(crate) struct Guard<'a> {
    shared: &'a Shared,
    state: MutexGuard<'a, State>,
    /// Nothing had been called for a while.
    pub(crate) was_idle: bool,
}

impl Shared {
    pub(crate) fn new(engine: Engine, yields: bool) -> crate::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|error| BackendError::new(format_args!("cannot make an eventfd: {error}")))?;
        Ok(Self {
            state: Mutex::new(State {
                engine,
                failure: None,
                thread_sleeps: false,
                signalled: false,
            }),
            contenders: AtomicU32::new(0),
            polls: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            bell,
            yields,
        })
    }

    pub(crate) fn polls(&self) -> u64 {
        self.polls.load(Relaxed)
    }

    #[cold]
    pub(crate) fn ring(&self) {
        // It fails only if it has been rung too often to count.
        let _ = rustix::io::write(&self.bell, &1_u64.to_ne_bytes());
    }

    #[inline(always)]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, State>> {
        match self.state.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::WouldBlock) => None,
            Err(TryLockError::Poisoned(poison)) => Some(after_panic(poison)),
        }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.try_lock().unwrap_or_else(|| self.contend())
    }

    #[cold]
    fn contend(&self) -> MutexGuard<'_, State> {
        self.contenders.fetch_add(1, Relaxed);
        let state = self.state.lock().unwrap_or_else(after_panic);
        self.contenders.fetch_sub(1, Relaxed);
        state
    }

    #[inline(always)]
    pub(crate) fn is_contended(&self) -> bool {
        self.contenders.load(Relaxed) > 0
    }

    #[inline(always)]
    pub(crate) fn enter(&self) -> Result<Guard<'_>> {
        self.guard(self.lock())
    }

    #[inline(always)]
    pub(crate) fn guard<'a>(&'a self, mut state: MutexGuard<'a, State>) -> Result<Guard<'a>> {
        if let Some(failure) = &state.failure {
            return Err(failure.clone().into());
        }
        // Any use of the library may undo its arming.
        let was_idle = std::mem::take(&mut state.thread_sleeps);
        if was_idle {
            self.ring();
        }
        Ok(Guard {
            shared: self,
            state,
            was_idle,
        })
    }
}

#[cold]
fn after_panic(poison: PoisonError<MutexGuard<State>>) -> MutexGuard<State> {
    let mut state = poison.into_inner();
    let failure = BackendError::new("a thread panicked inside the network transport");
    state.failure.get_or_insert(failure);
    state
}

impl State {
    /// Runs a step of the engine, and keeps its error for all later calls.
    #[inline(always)]
    pub(crate) fn run<T>(
        &mut self,
        step: impl FnOnce(&mut Engine) -> crate::Result<T>,
    ) -> Result<T> {
        step(&mut self.engine).map_err(|error| self.failure.insert(error).clone().into())
    }
}

impl Guard<'_> {
    /// Handles what has arrived, and returns whether anything happened.
    #[inline]
    pub(crate) fn poll(&mut self) -> Result<bool> {
        self.shared.polls.store(self.shared.polls() + 1, Relaxed);
        self.signalled = false;
        self.run(Engine::poll)
    }

    /// Sends and polls until `is_over`, and lets other threads in meanwhile.
    #[inline(never)]
    pub(crate) fn wait(mut self, mut is_over: impl FnMut(&mut Engine) -> bool) -> Result<Self> {
        let (shared, mut lull) = (self.shared, Lull::default());
        while !is_over(&mut self.engine) {
            if shared.is_contended() || lull.is_long || shared.yields && lull.polls > 0 {
                drop(self);
                thread::yield_now();
                self = shared.enter()?;
            }
            self.run(Engine::flush)?;
            match self.poll()? {
                true => lull = Lull::default(),
                false => lull.lengthen(),
            }
        }
        Ok(self)
    }
}

/// A run of polls that found nothing.
#[derive(Default)]
struct Lull {
    polls: u32,
    since: Option<Instant>,
    is_long: bool,
}

impl Lull {
    fn lengthen(&mut self) {
        self.polls = self.polls.saturating_add(1);
        if self.polls.is_multiple_of(POLLS_A_LOOK) {
            self.is_long = self.since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        }
    }
}

impl Deref for Guard<'_> {
    type Target = State;

    #[inline(always)]
    fn deref(&self) -> &State {
        &self.state
    }
}

impl DerefMut for Guard<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut State {
        &mut self.state
    }
}
