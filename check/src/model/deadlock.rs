//! Decides when the PEs' waits will never end.

use std::time::{Duration, Instant};

use rushmem_core::observe::Wait;

use crate::op::Who;

/// All PEs must say this often that they still wait, with no other news from any.
const ROUNDS: u32 = 3;
const ROUND: Duration = Duration::from_millis(200);

/// The most waits of one PE that a report lists.
const LISTED: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Waits {
    /// One for each place in the program. `None` is a wait at the launcher.
    pub(super) listed: Vec<(Who, Option<Wait>)>,
    is_heard: bool,
    has_other_threads: bool,
}

pub(super) struct Standstill {
    pub(super) pes: Vec<Waits>,
    /// When the first wait was heard of, when the last round ended, and how many have.
    progress: Option<(Instant, Instant, u32)>,
    /// How long other threads, which may yet end a wait, are given.
    patience: Option<Duration>,
}

impl Standstill {
    pub(super) fn new(pes: u32, patience: Option<Duration>) -> Self {
        Self {
            pes: vec![Waits::default(); pes as usize],
            progress: None,
            patience,
        }
    }

    pub(super) fn interrupt(&mut self) {
        if self.progress.take().is_some() {
            self.pes.fill(Waits::default());
        }
    }

    /// Returns whether it is a deadlock.
    pub(super) fn hear(&mut self, who: Who, wait: Option<Wait>, has_other_threads: bool) -> bool {
        let (now, pe) = (Instant::now(), &mut self.pes[who.pe as usize]);
        (pe.is_heard, pe.has_other_threads) = (true, has_other_threads);
        if pe.listed.len() < LISTED && pe.listed.iter().all(|it| it.0.site != who.site) {
            pe.listed.push((who, wait));
        }
        let (start, last, rounds) = self.progress.get_or_insert((now, now, 0));
        if now - *last < ROUND || self.pes.iter().any(|pe| !pe.is_heard) {
            return false;
        }
        (*last, *rounds) = (now, *rounds + 1);
        self.pes.iter_mut().for_each(|pe| pe.is_heard = false);
        let is_overdue = self.patience.is_some_and(|it| now - *start >= it);
        *rounds >= ROUNDS && (is_overdue || self.pes.iter().all(|pe| !pe.has_other_threads))
    }
}
