//! What a PE knows of everyone's progress.

use rushmem_core::transport::ContextId;

/// Contexts share this many classes, which only ever hides a race, and keeps clocks small.
const CONTEXT_CLASSES: u32 = 8;

/// A class of contexts on one PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Queue {
    pub(super) pe: u32,
    pub(super) class: u8,
}

impl Queue {
    pub(super) const CLASSES: usize = CONTEXT_CLASSES as usize;

    /// The default context has a class to itself.
    pub(super) fn new(pe: u32, context: ContextId) -> Self {
        let class = (context.0.checked_sub(1)).map_or(0, |id| 1 + id % (CONTEXT_CLASSES - 1));
        let class = class as u8;
        Self { pe, class }
    }
}

/// Something that holds for a PE's steps up to some time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fact {
    /// Its calls have returned.
    Returned(u32),
    /// Its plain stores are visible.
    Stored(u32),
    /// These operations are complete.
    Complete(Queue),
    /// Those of them that aim at one PE are.
    Arrived(Queue, u32),
}

/// A vector clock, sorted by fact.
#[derive(Clone, Debug, Default)]
pub(super) struct Clock(Vec<(Fact, u64)>);

impl Clock {
    /// Times start at 1.
    pub(super) fn knows(&self, fact: Fact, time: u64) -> bool {
        let found = self.0.binary_search_by_key(&fact, |entry| entry.0);
        time <= found.map_or(0, |index| self.0[index].1)
    }

    pub(super) fn learn(&mut self, fact: Fact, time: u64) {
        match self.0.binary_search_by_key(&fact, |entry| entry.0) {
            Ok(index) => self.0[index].1 = self.0[index].1.max(time),
            Err(index) => self.0.insert(index, (fact, time)),
        }
    }

    pub(super) fn facts(&self) -> impl Iterator<Item = (Fact, u64)> {
        self.0.iter().copied()
    }
}
