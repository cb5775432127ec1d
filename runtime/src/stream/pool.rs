//! The streams that a job has.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use rushmem_core::device::{Device, GRID_BARRIERS, StreamId};

use crate::Error;
use crate::process::lock;

/// The stream that `Job::stream` returns.
pub(super) const DEFAULT: usize = 0;
/// The stream for the runtime's own work, which must not wait behind a user's kernel.
const SERVICE: usize = 1;

/// A job's streams. Each has the grid barrier of its index.
pub(crate) struct Streams {
    device: Arc<dyn Device>,
    slots: Box<[Slot]>,
    /// The slots from here on have never been used.
    used: AtomicUsize,
}

#[derive(Default)]
struct Slot {
    id: Mutex<Option<StreamId>>,
    /// Keeps a stream in order on devices that run a launch on the calling thread.
    launching: Mutex<()>,
    /// Until its id has been asked for, a stream can have no work.
    is_known: AtomicBool,
}

impl Streams {
    pub(crate) fn new(device: Arc<dyn Device>) -> Result<Self, Error> {
        let slots = (0..GRID_BARRIERS).map(|_| Slot::default()).collect();
        let streams = Self {
            device,
            slots,
            used: 0.into(),
        };
        for _ in [DEFAULT, SERVICE] {
            streams.create()?;
        }
        Ok(streams)
    }

    pub(super) fn create(&self) -> Result<usize, Error> {
        for (index, slot) in self.slots.iter().enumerate() {
            if let id @ None = &mut *lock(&slot.id) {
                self.used.fetch_max(index + 1, Ordering::AcqRel);
                *id = Some(self.device.create_stream(false)?);
                return Ok(index);
            }
        }
        Err(Error::Invalid(format!(
            "a PE can create at most {} streams",
            GRID_BARRIERS - 2
        )))
    }

    /// Those that may have work. Every `free` asks, also in programs that use no stream.
    fn used(&self) -> impl Iterator<Item = &Slot> {
        let created = &self.slots[..self.used.load(Ordering::Acquire)];
        (created.iter()).filter(|slot| slot.is_known.load(Ordering::Acquire))
    }

    /// Keeps other threads from launching on the stream.
    pub(super) fn turn(&self, index: usize) -> MutexGuard<'_, ()> {
        lock(&self.slots[index].launching)
    }

    pub(super) fn id(&self, index: usize) -> StreamId {
        let slot = &self.slots[index];
        slot.is_known.store(true, Ordering::Release);
        lock(&slot.id).unwrap_or_default()
    }

    pub(crate) fn service(&self) -> StreamId {
        self.id(SERVICE)
    }

    /// Whether no stream has work, without waiting for any.
    pub(crate) fn are_idle(&self) -> bool {
        self.used().all(|slot| {
            let in_use = slot.launching.try_lock();
            // SAFETY: the device's own stream, which the lock keeps alive.
            in_use.is_ok() && { *lock(&slot.id) }
                .is_none_or(|id| unsafe { self.device.is_idle(id) })
        })
    }

    pub(crate) fn synchronize_all(&self) -> Result<(), Error> {
        for slot in self.used() {
            // Holding the lock keeps the stream from being destroyed meanwhile.
            let _in_use = lock(&slot.launching);
            if let Some(id) = { *lock(&slot.id) } {
                // SAFETY: the device's own stream.
                unsafe { self.device.synchronize(id) }?;
            }
        }
        Ok(())
    }

    /// The next stream takes over the grid barrier, so this one's work must be over first.
    pub(super) fn destroy(&self, index: usize) {
        let slot = &self.slots[index];
        let _in_use = lock(&slot.launching);
        if let Some(id) = { *lock(&slot.id) } {
            // SAFETY: the device's own stream, which the slot forgets.
            unsafe {
                // A device that failed fails the next call too.
                let _ = self.device.synchronize(id);
                self.device.destroy_stream(id);
            }
            *lock(&slot.id) = None;
        }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        for id in self.slots.iter().filter_map(|slot| *lock(&slot.id)) {
            // SAFETY: the device's own stream, which is not used again.
            unsafe { self.device.destroy_stream(id) };
        }
    }
}
