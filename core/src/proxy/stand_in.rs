//! Lets a thread that waits do the [courier](super::courier)'s work.
//!
//! A [guest](crate::guest) starts unannounced and may fill the device, and the driver holds launches
//! back while it loads one, until all earlier kernels have ended. So in a job with guests the courier
//! cannot count on starting, and must not stay for a kernel that has not. Whoever depends on it is
//! waiting, though, and is on the device already.

use super::courier::Inbox;
use super::{Action, Bus, Memory, Request};
use crate::arch::{self, Order};
use crate::control::{INBOX_LOCK, STAND_IN_ORDERS, THREADS_WAIT};
use crate::copy::copy_alone;
use crate::transport::{Amo, AmoOp};
use crate::{Cmp, Ctx};

/// A wait that has failed this often may be one for the courier.
const PATIENCE: u32 = 64;

/// The bits of [`INBOX_LOCK`]. A stand-in takes it only when it is 0.
const STAND_IN: u64 = 1;
const COURIER: u64 = 2;

/// Where in the heap a runtime writes [`orders`] to let threads stand in.
pub const ORDERS_OFFSET: usize = STAND_IN_ORDERS;

/// For the [`Inbox`] at `inbox`, whose requests name places in the heaps that `state` maps.
pub fn orders(inbox: usize, state: &crate::device::State) -> [usize; 3] {
    [inbox, state.origin(), state.stride]
}

/// Every wait of a kernel that can use the network calls this between its `attempts`.
#[inline(always)]
pub(crate) fn while_waiting(heap: usize, attempts: u32) {
    // SAFETY: this PE's heap.
    unsafe {
        if attempts >= PATIENCE && Memory.load(heap + ORDERS_OFFSET) != 0 {
            stand_in(heap);
        }
    }
}

/// Applies the requests that have arrived, unless another thread or the courier is at it. It waits
/// for nothing, so it is safe in any wait.
#[cold]
#[inline(never)]
unsafe fn stand_in(heap: usize) {
    // SAFETY: words of the control area, and the orders name an inbox whose requests are for mapped
    // heaps. Each ticket owns its slot.
    unsafe {
        let order = |index: usize| Memory.load(heap + ORDERS_OFFSET + index * 8) as usize;
        let (lock, waiting) = (heap + INBOX_LOCK.offset(), heap + THREADS_WAIT.offset());
        let (inbox, holders, is_known) = (order(0), Memory.load(lock), Memory.load(waiting) != 0);
        if inbox != 0 && !is_known {
            Memory.store(waiting, 1);
        }
        if inbox == 0 || holders != 0 || change_lock(heap, Amo::compare_swap(0, STAND_IN)) != 0 {
            return;
        }
        let (ring, origin, stride) = (Inbox::new(Memory, inbox), order(1), order(2));
        let first = ring.freed();
        // One lap at most, since the caller's own wait may be over, and until the courier comes.
        for ticket in first..first + Inbox::SLOTS {
            let Some(request) = ring.peek(ticket) else {
                break;
            };
            let place = origin.wrapping_add(request.pe as usize * stride) + request.offset;
            let slot = ring.slot(ticket);
            Memory.fence();
            match request.action {
                Action::Put | Action::Get => {
                    let is_put = request.action == Action::Put;
                    let (to, from) = if is_put { (place, slot) } else { (slot, place) };
                    copy_alone(to, from, request.bytes);
                }
                _ => apply_word(request, place, slot),
            }
            ring.free(ticket + 1);
            if Memory.load(lock) != STAND_IN {
                break;
            }
        }
    }
    unlock(heap, STAND_IN);
}

/// Keeps stand-ins out from now on, and waits for one that is at work.
#[inline(always)]
pub(super) fn relieve(shmem: &Ctx) {
    change_lock(shmem.state.heap, Amo::new(AmoOp::Or, COURIER));
    shmem.wait_until(INBOX_LOCK, Cmp::Eq, COURIER);
}

/// Whether a thread has been ready to stand in since the last call.
#[inline(always)]
pub(super) fn has_waited(shmem: &Ctx) -> bool {
    let has_waited = shmem.read_own(THREADS_WAIT, Order::Relaxed) != 0;
    shmem.write_own(THREADS_WAIT, 0);
    has_waited
}

/// Undoes [`relieve`].
#[inline(always)]
pub(super) fn hand_back(shmem: &Ctx) {
    unlock(shmem.state.heap, COURIER);
}

#[inline(always)]
fn change_lock(heap: usize, amo: Amo) -> u64 {
    // SAFETY: a word of this PE's control area.
    unsafe { arch::fetch(heap + INBOX_LOCK.offset(), amo, Order::Acquire) }
}

#[inline(always)]
fn unlock(heap: usize, holder: u64) {
    Memory.fence();
    change_lock(heap, Amo::new(AmoOp::And, !holder));
}

/// Applies a request without data.
///
/// # Safety
/// `place` is the request's, and `slot` its ticket's.
#[inline(always)]
pub(super) unsafe fn apply_word(request: Request, place: usize, slot: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match request.action {
            Action::Atomic(op) if request.wants_reply => {
                let old = arch::fetch(place, request.amo(op), Order::Acquire);
                arch::store(slot, 8, old);
            }
            Action::Atomic(op) => arch::update(place, request.amo(op)),
            Action::PutWord => arch::store(place, request.bytes, request.value),
            _ => {}
        }
    }
}
