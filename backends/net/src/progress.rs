//! The thread that moves operations along while the application does not.
//!
//! While application threads poll, it only naps and sends batches that were left behind. Once they
//! stop, it takes over, and sleeps on the library's descriptor.

use std::os::fd::{BorrowedFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rushmem_core::BackendError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::Sleep;
use crate::engine::Engine;
use crate::shared::{Result, Shared, State};

/// The longest that a batch waits for company.
const NAP: Duration = Duration::from_micros(500);

/// For a PE that makes fewer than `DENSE_POLLS` in a nap because it lacks a core. The threads of
/// many such PEs must not add up to one.
const CROWDED_NAP: Duration = Duration::from_millis(4);
const DENSE_POLLS: u64 = 100;

/// Timed polling slows down from the first of these to the second while nothing happens.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(5);

/// The longest between two looks at the time limit, and the longest sleep.
const LONGEST_TICK: Duration = Duration::from_millis(50);

/// How often in a row a library may refuse to be armed without showing any work.
const REFUSALS: u32 = 16;

pub(crate) fn run(shared: &Shared, timeout: Option<Duration>, on_failure: fn(&BackendError)) {
    let tick = timeout.map_or(LONGEST_TICK, |timeout| {
        (timeout / 16).clamp(Duration::from_millis(1), LONGEST_TICK)
    });
    let mut progress = Progress {
        shared,
        timeout,
        tick,
        last_tick: Instant::now(),
        polls_seen: 0,
        pause: SHORTEST_PAUSE,
        refusals: 0,
    };
    while !shared.stopped.load(Relaxed) {
        match progress.turn() {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => return on_failure(&error),
        }
    }
}

struct Progress<'a> {
    shared: &'a Shared,
    timeout: Option<Duration>,
    tick: Duration,
    last_tick: Instant,
    polls_seen: u64,
    pause: Duration,
    refusals: u32,
}

impl Progress<'_> {
    /// Returns false if an application thread has met a failure, which is then its to report.
    fn turn(&mut self) -> Result<bool> {
        let shared = self.shared;
        let polls = shared.polls();
        let new_polls = polls - std::mem::replace(&mut self.polls_seen, polls);
        let application_polls = new_polls > 0;
        let limit = self
            .timeout
            .filter(|_| self.last_tick.elapsed() >= self.tick);
        let state = match application_polls && limit.is_none() {
            true => shared.try_lock(),
            false => Some(shared.lock()),
        };
        let mut sleep = None;
        if let Some(mut state) = state {
            if state.failure.is_some() {
                return Ok(false);
            }
            state.thread_sleeps = false;
            state.run(Engine::flush)?;
            if let Some(timeout) = limit {
                self.last_tick = Instant::now();
                state.run(Engine::poll)?;
                state.run(|engine| engine.watch(self.tick, timeout))?;
            }
            if !application_polls {
                sleep = Some(self.take_over(&mut state)?);
            }
        }
        let called = match sleep {
            None => true,
            Some(Sleep::On(descriptor)) => self.sleep(Some(descriptor), self.tick),
            Some(Sleep::Briefly) => {
                let pause = self.pause.min(self.tick);
                self.pause = (pause + pause / 4).min(LONGEST_PAUSE);
                self.sleep(None, pause)
            }
            Some(Sleep::NotNow) => {
                if shared.is_contended() {
                    thread::yield_now();
                }
                false
            }
        };
        if called {
            self.pause = SHORTEST_PAUSE;
            let is_crowded = shared.yields && (1..DENSE_POLLS).contains(&new_polls);
            // Only stopping cuts a nap short.
            thread::park_timeout(if is_crowded { CROWDED_NAP } else { NAP });
        }
        Ok(true)
    }

    fn take_over(&mut self, state: &mut State) -> Result<Sleep> {
        if state.run(Engine::poll)? {
            (self.pause, self.refusals) = (SHORTEST_PAUSE, 0);
            return Ok(Sleep::NotNow);
        }
        let sleep = match state.run(Engine::arm)? {
            Sleep::NotNow if self.refusals < REFUSALS => {
                self.refusals += 1;
                return Ok(Sleep::NotNow);
            }
            Sleep::NotNow | Sleep::Briefly => Sleep::Briefly,
            Sleep::On(descriptor) => {
                (self.pause, self.refusals) = (SHORTEST_PAUSE, 0);
                Sleep::On(descriptor)
            }
        };
        state.thread_sleeps = true;
        Ok(sleep)
    }

    /// Returns whether the bell rang.
    fn sleep(&self, descriptor: Option<RawFd>, longest: Duration) -> bool {
        let bell = &self.shared.bell;
        // SAFETY: the descriptor is open as long as the fabric, which `shared` owns.
        let library = descriptor.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) });
        let mut watched = vec![PollFd::new(bell, PollFlags::IN)];
        watched.extend(library.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        // An interruption only makes for an early turn.
        let _ = poll(&mut watched, Timespec::try_from(longest).ok().as_ref());
        !watched[0].revents().is_empty() && rustix::io::read(bell, &mut [0; 8]).is_ok()
    }
}
