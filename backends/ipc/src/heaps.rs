//! The heaps of neighbouring PEs in one window of addresses.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rushmem_core::BackendError;
use rushmem_core::device::Memory;
use rushmem_core::transport::Window;

use crate::{Error, Link};

/// An eighth of the addresses that a process has.
const LARGEST_WINDOW: usize = 1 << 44;

/// Room for every neighbour's heap at a fixed distance from the last, so that a peer's address is a
/// multiply and an add, and heaps grow without moving.
pub struct Heaps {
    memory: Arc<dyn Memory>,
    link: &'static Link,
    reservation: (usize, usize),
    window: Window,
    len: AtomicUsize,
    /// The address and size of everything mapped.
    mappings: Mutex<Vec<(usize, usize)>>,
}

impl Heaps {
    /// Heaps grow by multiples of this.
    pub const ALIGNMENT: usize = 1 << 21;

    /// Every heap that can grow to this size starts at a multiple of it.
    pub const LARGEST_ALIGNMENT: usize = 1 << 30;

    /// Reserves the window. The heaps start empty.
    pub fn new(memory: Arc<dyn Memory>, link: &'static Link) -> Result<Self, BackendError> {
        let (pes, alignment) = (
            link.neighbours().len(),
            Self::ALIGNMENT.max(memory.granularity()),
        );
        let mut stride = memory
            .capacity()
            .min(LARGEST_WINDOW / pes)
            .next_power_of_two();
        // A limit on the address space (`ulimit -v`) only lowers the size that heaps can reach.
        let base_alignment = |stride: usize| stride.min(Self::LARGEST_ALIGNMENT).max(alignment);
        let reservation = loop {
            let bytes = stride * pes + base_alignment(stride);
            match memory.reserve(bytes) {
                Ok(start) => break (start, bytes),
                Err(error) if stride <= alignment => return Err(error),
                Err(_) => stride /= 2,
            }
        };
        let base = reservation.0.next_multiple_of(base_alignment(stride));
        Ok(Self {
            memory,
            link,
            reservation,
            window: Window {
                first: link.neighbours().start,
                pes: pes as u32,
                base,
                stride,
            },
            len: AtomicUsize::new(0),
            mappings: Mutex::default(),
        })
    }

    /// Where the heaps are.
    pub fn window(&self) -> Window {
        self.window
    }

    /// The address of the heap of `pe`, a neighbour.
    pub fn address(&self, pe: u32) -> usize {
        self.window.base + (pe - self.window.first) as usize * self.window.stride
    }

    /// The size of each heap.
    pub fn size(&self) -> usize {
        self.len.load(Ordering::Acquire)
    }

    /// Makes every PE's heap `bytes` longer, or fails on all PEs and changes nothing. All PEs call
    /// it, with the same multiple of the memory's granularity, and one thread at a time. Neighbours'
    /// heaps are mapped only if `map_peers`.
    pub fn grow(&self, bytes: usize, map_peers: bool) -> Result<(), Error> {
        self.append(self.create(bytes), bytes, map_peers)
    }

    /// Like [`grow`](Self::grow), with memory that each PE has already.
    pub fn adopt(
        &self,
        memory: io::Result<BorrowedFd>,
        bytes: usize,
        map_peers: bool,
    ) -> Result<(), Error> {
        let memory = self
            .check_room(bytes)
            .and(memory.map_err(BackendError::new));
        self.append(
            memory.and_then(|it| it.try_clone_to_owned().map_err(BackendError::new)),
            bytes,
            map_peers,
        )
    }

    fn append(
        &self,
        created: Result<OwnedFd, BackendError>,
        bytes: usize,
        map_peers: bool,
    ) -> Result<(), Error> {
        let descriptor = created.as_ref().ok().map(AsFd::as_fd);
        self.link
            .agree_with("grow the heap", created.as_ref().err(), descriptor)?;

        let mut mappings = self.mappings.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = mappings.len();
        let me = self.link.my_pe();
        let mapped = self
            .link
            .neighbours()
            .filter(|&pe| map_peers || pe == me)
            .try_for_each(|pe| {
                let peers = (pe != me).then(|| self.link.descriptor_of(pe));
                let peers = peers.transpose().map_err(BackendError::new)?;
                let descriptor = peers
                    .as_ref()
                    .map_or(created.as_ref(), Ok)
                    .map_err(Clone::clone)?;
                let address = self.address(pe) + self.size();
                // SAFETY: the range follows the heap's end and, as was checked, is within its room.
                unsafe { self.memory.map(address, bytes, descriptor.as_raw_fd()) }?;
                mappings.push((address, bytes));
                Ok::<_, BackendError>(())
            });
        // Published before the agreement, after which a peer may already address the new part.
        let before = self
            .len
            .fetch_add(if mapped.is_ok() { bytes } else { 0 }, Ordering::AcqRel);
        self.link
            .agree_with("map the heap", mapped.as_ref().err(), None)
            .inspect_err(|_| {
                self.len.store(before, Ordering::Release);
                self.unmap(mappings.drain(kept..));
            })
    }

    fn create(&self, bytes: usize) -> Result<OwnedFd, BackendError> {
        self.check_room(bytes)?;
        // SAFETY: `create` returns a descriptor that nobody else owns.
        Ok(unsafe { OwnedFd::from_raw_fd(self.memory.create(bytes)?) })
    }

    fn check_room(&self, bytes: usize) -> Result<(), BackendError> {
        let share = self.memory.capacity().min(self.window.stride);
        let wanted = self.size().saturating_add(bytes);
        if wanted > share {
            return Err(BackendError::new(format_args!(
                "a heap of {wanted} bytes is more than the {share} that this PE can have"
            )));
        }
        Ok(())
    }

    fn unmap(&self, mappings: impl IntoIterator<Item = (usize, usize)>) {
        for (address, bytes) in mappings {
            // SAFETY: the range was never handed out, or the heaps are being dropped.
            unsafe { self.memory.unmap(address, bytes) };
        }
    }
}

impl Drop for Heaps {
    fn drop(&mut self) {
        let mappings = self
            .mappings
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        let mappings = std::mem::take(mappings);
        self.unmap(mappings);
        // SAFETY: nothing is mapped any more.
        unsafe { self.memory.release(self.reservation.0, self.reservation.1) };
    }
}
