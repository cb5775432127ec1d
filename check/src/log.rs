//! The queue through which all PEs of a machine report to one reader.
//!
//! Its order agrees with real time. Writes are logged before they can take effect and reads after
//! they have, so the reader meets every write before the reads that saw it.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::op::{Entry, Label};

const SLOTS: usize = 8192;

/// Places in a program beyond these go unnamed.
pub(crate) const LABELS: usize = 8192;

/// A longer label loses its beginning. It is padded with zeros.
type Text = [u8; 256];

#[repr(C, align(128))]
struct Slot {
    /// The ticket of the entry here, plus 1.
    filled: AtomicU64,
    entry: UnsafeCell<MaybeUninit<Entry>>,
}

#[repr(C, align(128))]
struct Counter(AtomicU64);

/// A PE's part of the shared memory. Only PE 0's queue is used.
#[repr(C)]
struct Part {
    tickets: Counter,
    taken: Counter,
    slots: [Slot; SLOTS],
    labels: [UnsafeCell<Text>; LABELS],
}

/// One PE's view of the log.
#[derive(Clone, Copy)]
pub struct Log {
    base: usize,
    stride: usize,
    my_pe: u32,
}

impl Log {
    /// The shared memory that each PE brings.
    pub const BYTES: usize = size_of::<Part>();

    /// # Safety
    /// Each PE has [`BYTES`](Self::BYTES) at `base + pe * stride`, aligned to a page, that started
    /// as zeros and stay mapped. Only logs use them.
    pub unsafe fn new(base: usize, stride: usize, my_pe: u32) -> Self {
        Self {
            base,
            stride,
            my_pe,
        }
    }

    fn part(&self, pe: u32) -> &Part {
        // SAFETY: the promise made to `new`, and zeros are a valid `Part`.
        unsafe { &*((self.base + pe as usize * self.stride) as *const Part) }
    }

    /// Waits while the log is full.
    pub(crate) fn push(&self, entry: Entry) {
        let queue = self.part(0);
        let ticket = queue.tickets.0.fetch_add(1, Ordering::SeqCst);
        while ticket >= queue.taken.0.load(Ordering::Acquire) + SLOTS as u64 {
            thread::sleep(Duration::from_micros(100));
        }
        let slot = &queue.slots[ticket as usize % SLOTS];
        // SAFETY: the reader is done with the slot's last entry, and the ticket is this thread's.
        unsafe { (*slot.entry.get()).write(entry) };
        slot.filled.store(ticket + 1, Ordering::Release);
    }

    /// Hands `read` some of the entries that are ready and then `None`, and returns how many. One
    /// thread calls it.
    pub(crate) fn take<E>(
        &self,
        mut read: impl FnMut(Option<Entry>) -> Result<(), E>,
    ) -> Result<u64, E> {
        let queue = self.part(0);
        let first = queue.taken.0.load(Ordering::Relaxed);
        let mut next = first;
        while let slot = &queue.slots[next as usize % SLOTS]
            && next < first + SLOTS as u64 / 8
            && slot.filled.load(Ordering::Acquire) == next + 1
        {
            // SAFETY: its writer has finished, and the next waits for `taken`.
            read(Some(unsafe { (*slot.entry.get()).assume_init() }))?;
            next += 1;
        }
        read(None)?;
        queue.taken.0.store(next, Ordering::Release);
        Ok(next - first)
    }

    /// Waits until all that was logged so far has passed the reader, or for `patience`.
    pub(crate) fn await_reader(&self, patience: Duration) {
        let (queue, start) = (self.part(0), Instant::now());
        let logged = queue.tickets.0.load(Ordering::SeqCst);
        while queue.taken.0.load(Ordering::Acquire) < logged && start.elapsed() < patience {
            thread::sleep(Duration::from_micros(100));
        }
    }

    /// Each label is defined once, before any entry names it.
    pub(crate) fn define(&self, label: Label, text: &str) {
        let mut padded: Text = [0; _];
        let end = &text.as_bytes()[text.len().saturating_sub(padded.len())..];
        padded[..end.len()].copy_from_slice(end);
        // SAFETY: nothing reads it yet.
        unsafe { *self.part(self.my_pe).labels[label.0 as usize].get() = padded };
    }

    pub(crate) fn text(&self, pe: u32, label: Label) -> String {
        // SAFETY: it was defined before the entry that names it was logged.
        let text = unsafe { &*self.part(pe).labels[label.0 as usize].get() };
        String::from_utf8_lossy(text).trim_end_matches('\0').into()
    }
}
