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
/// It is packed into one number, since comparing facts is most of the checker's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Fact(u64);

impl Fact {
    /// Its calls have returned.
    pub(super) fn returned(pe: u32) -> Self {
        Self(pe.into())
    }

    /// Its plain stores are visible.
    pub(super) fn stored(pe: u32) -> Self {
        Self(1 << 62 | u64::from(pe))
    }

    /// These operations are complete.
    pub(super) fn complete(queue: Queue) -> Self {
        Self(2 << 62 | u64::from(queue.class) << 56 | u64::from(queue.pe))
    }

    /// Those of them that aim at one PE are. A job has fewer than 2^28.
    pub(super) fn arrived(queue: Queue, to: u32) -> Self {
        Self(1 << 62 | u64::from(to) << 28 | Self::complete(queue).0)
    }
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
