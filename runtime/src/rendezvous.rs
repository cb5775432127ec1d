//! Lets PEs that map each other's host heaps find that they agree, without a trip to the hub.
//!
//! Each shows a digest in its own heap, and reads the others'. Whatever differs is settled at the
//! hub, which can say who differs and how.

use std::hash::{BuildHasher, Hash};
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::quality::FixedState;
use rushmem_core::device::RENDEZVOUS_OFFSET;
use rushmem_core::observe::{ATTEMPTS_A_LOOK, Kind};

use crate::job::Shared;
use crate::{Error, long_wait};

/// A digest is odd. This stands for a PE that is on its way to the hub.
const AT_THE_HUB: u64 = 0;

/// The steps that this PE has taken.
#[derive(Default)]
pub(crate) struct Rendezvous(AtomicU64);

impl Shared {
    /// Waits for all PEs, and says whether each has passed the same. If not, all must go to the hub.
    /// What a PE wrote before is then visible to all.
    pub(crate) fn is_unanimous(&self, step: &str, value: impl Hash) -> bool {
        let digest = FixedState::default().hash_one((step, value)) | 1;
        let Some(number) = self.show(digest) else {
            return false;
        };
        (0..self.link.n_pes()).all(|pe| {
            let ([shown, theirs], mut attempts, mut since) = (self.notice(pe, number), 0_u32, 0);
            while shown.load(Ordering::Acquire) != number {
                self.wiring.host.idle(attempts);
                attempts += 1;
                if attempts.is_multiple_of(ATTEMPTS_A_LOOK) {
                    since = long_wait::for_step(step, since);
                    attempts = attempts.min(1 << 30);
                }
            }
            theirs.load(Ordering::Relaxed) == digest
        })
    }

    /// Fails on all PEs if `outcome` is a failure on any.
    pub(crate) fn agree<T>(&self, step: &str, outcome: Result<T, Error>) -> Result<T, Error> {
        self.together(Kind::Allocate, || {
            if outcome.is_err() {
                self.head_for_hub();
            } else if self.is_unanimous(step, ()) {
                return outcome;
            }
            self.link.agree(step, outcome)
        })
    }

    /// Comes before a step at the hub that PEs might take in place of another, so that none waits
    /// here for this one.
    pub(crate) fn head_for_hub(&self) {
        self.show(AT_THE_HUB);
    }

    /// Returns the step's number, if the PEs can meet here.
    fn show(&self, digest: u64) -> Option<u64> {
        if !self.open.kind.has_host_heap() || !self.wiring.state.maps_all() {
            return None;
        }
        let number = self.rendezvous.0.fetch_add(1, Ordering::Relaxed) + 1;
        let [shown, own] = self.notice(self.link.my_pe(), number);
        own.store(digest, Ordering::Relaxed);
        shown.store(number, Ordering::Release);
        Some(number)
    }

    /// Every step waits for all PEs, here or at the hub, so two notices in turn are enough.
    fn notice(&self, pe: u32, number: u64) -> &[AtomicU64; 2] {
        let notices = self.wiring.state.mapped_heap(pe) + RENDEZVOUS_OFFSET;
        // SAFETY: the runtime's own words of a mapped heap in host memory.
        unsafe { &*(notices as *const [AtomicU64; 2]).add(number as usize % 2) }
    }
}
