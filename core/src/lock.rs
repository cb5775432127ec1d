//! A lock for the threads of all PEs.

use core::panic::Location;

use bytemuck::{Pod, Zeroable};

use crate::fault::{Cause, require};
use crate::long_wait::{Kind, Wait};
use crate::{Cmp, Ctx, Group, Sym};

/// A symmetric lock that is granted in the order in which it was asked for. Zeros mean unlocked.
///
/// It is a ticket lock, so any number of threads of a PE can queue for it. It is not recursive.
/// Where single threads contend, take it with [`Ctx::with_lock`], which works on every device.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Lock(#[allow(dead_code, reason = "only ever addressed as two halves")] u64);

// SAFETY: a plain integer.
unsafe impl Zeroable for Lock {}
// SAFETY: as above.
unsafe impl Pod for Lock {}

/// The next ticket, the ticket being served, and the PE that keeps both.
#[inline(always)]
fn parts<'a>(shmem: &Ctx, lock: Sym<'a, Lock>) -> (Sym<'a, u32>, Sym<'a, u32>, u32) {
    let halves = lock.as_slice().cast();
    // Neighbouring locks live on different PEs.
    let home = (lock.offset() / size_of::<Lock>()) as u32 % shmem.n_pes().max(1);
    (halves.at(0), halves.at(1), home)
}

/// Locks. A group takes and releases a lock as one.
impl<G: Group> Ctx<'_, G> {
    /// Runs `work` while it holds `lock`. Lanes that run in lock-step go one at a time.
    #[inline(always)]
    #[track_caller]
    pub fn with_lock<R>(&self, lock: Sym<Lock>, work: impl FnOnce() -> R) -> R {
        let (rivals, mut work, mut result) = (self.rivals_in_step(), Some(work), None);
        for turn in 0..rivals.map_or(1, |lanes| lanes.mask.count()) {
            let is_mine = rivals.is_none_or(|lanes| lanes.below().count() == turn);
            if let Some(work) = work.take_if(|_| is_mine) {
                self.lock(lock);
                result = Some(work());
                self.unlock(lock);
            }
            // The compiler cannot merge turns across this.
            if let Some(lanes) = rivals {
                lanes.sync();
            }
        }
        // SAFETY: fewer lanes are below the caller than there are turns, so one was its own.
        unsafe { result.unwrap_unchecked() }
    }

    /// Waits for its turn and takes `lock`.
    ///
    /// On AMD GPUs the lane that gets it could not go on while others of its wave wait for it. So
    /// lanes that ask for one lock at once end the job there. See [`with_lock`](Self::with_lock).
    #[inline(always)]
    #[track_caller]
    pub fn lock(&self, lock: Sym<Lock>) {
        if let Some(lanes) = self.rivals_in_step() {
            let (me, mine) = (self.lane.lane_id(), lock.offset() as u64);
            for other in lanes.mask.lanes() {
                let is_apart = lanes.shuffle(mine, 8, other) != mine || other == me;
                require(is_apart, Cause::LockInStep, [other as usize, me as usize]);
            }
        }
        let place = Location::caller();
        self.by_leader(|shmem| {
            let (next, serving, home) = parts(shmem, lock);
            let ticket = shmem.fetch_inc(next, home);
            // An observer would take polling for progress, so it hears only of the last look.
            let describe = |served| Wait::new(Kind::Lock, lock.offset(), Cmp::Eq, ticket, served);
            shmem.spin_until(place, describe, || {
                match shmem.unobserved().fetch(serving, home) {
                    served if served == ticket => Ok(served),
                    served => Err(served),
                }
            });
            if shmem.is_observed() {
                shmem.fetch(serving, home);
            }
            0
        });
    }

    /// Takes `lock` if nobody holds it or waits for it, and says whether it did.
    #[inline(always)]
    #[track_caller]
    #[must_use = "the lock may not have been taken"]
    pub fn try_lock(&self, lock: Sym<Lock>) -> bool {
        let place = Location::caller();
        1 == self.by_leader(|shmem| {
            let (next, serving, home) = parts(shmem, lock);
            let ticket = shmem.fetch(serving, home);
            let taken = shmem.compare_swap(next, ticket, ticket.wrapping_add(1), home) == ticket;
            shmem.poll(place, taken).into()
        })
    }

    /// Completes this context's operations and releases `lock`, which the caller holds.
    #[inline(always)]
    #[track_caller]
    pub fn unlock(&self, lock: Sym<Lock>) {
        let was_held = self.by_leader(|shmem| {
            let (next, serving, home) = parts(shmem, lock);
            let issued = shmem.unordered().fetch(next, home);
            shmem.quiet();
            (shmem.fetch_inc(serving, home) != issued).into()
        });
        require(was_held == 1, Cause::NotLocked, []);
    }
}
