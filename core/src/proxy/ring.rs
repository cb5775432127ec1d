//! A queue with many senders and one receiver, which may be a GPU and a CPU.
//!
//! The two kinds of processor share no atomic but loads and stores, and a fence between them takes
//! as long as the trip. So tickets come from a counter in the senders' own memory, and every word
//! of a request carries the number of its lap, which makes it its own flag. The words lie in four
//! planes, so that the stores of a wave merge.

use super::request::{BITS, Packed, Request};
use crate::arch::{self, Fence, Order};
use crate::transport::{Amo, AmoOp};

/// The data that goes with one request.
pub const SLOT_BYTES: usize = 4096;

/// A sender far back in the queue looks at the ring once in this many attempts.
const RARE_LOOK: u32 = 128;

const REPLY_PLANE: usize = 4;
const COLLECTED_PLANE: usize = 6;
const PLANES: usize = 7;
const PRESENT: u64 = 1 << 32;

/// The accesses that a ring is made of. A model checker has its own.
#[allow(
    clippy::missing_safety_doc,
    reason = "each needs an aligned, mapped word"
)]
pub trait Bus: Copy {
    /// A relaxed load.
    unsafe fn load(self, address: usize) -> u64;
    /// An acquiring load.
    unsafe fn acquire(self, address: usize) -> u64;
    /// A relaxed store.
    unsafe fn store(self, address: usize, value: u64);
    /// A relaxed addition, which returns the old value.
    unsafe fn fetch_add(self, address: usize, amount: u64) -> u64;
    /// A fence that acquires and releases.
    fn fence(self);
}

/// The processor's own accesses, with system scope.
#[derive(Clone, Copy)]
pub struct Memory;

impl Bus for Memory {
    #[inline(always)]
    unsafe fn load(self, address: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { arch::load(address, 8, Order::Relaxed) }
    }

    #[inline(always)]
    unsafe fn acquire(self, address: usize) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { arch::load(address, 8, Order::Acquire) }
    }

    #[inline(always)]
    unsafe fn store(self, address: usize, value: u64) {
        // SAFETY: the caller's promise.
        unsafe { arch::store(address, 8, value) }
    }

    #[inline(always)]
    unsafe fn fetch_add(self, address: usize, amount: u64) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { arch::fetch(address, Amo::new(AmoOp::Add, amount), Order::Relaxed) }
    }

    #[inline(always)]
    fn fence(self) {
        arch::fence(Fence::AcquireRelease);
    }
}

/// One view of a ring. Ticket `t` owns slot `t % SLOTS` from when `t + 1 - SLOTS` tickets are freed
/// until it is freed itself. Whoever writes a slot's data fences before publishing or replying, and
/// whoever reads it fences after.
#[derive(Clone, Copy)]
pub struct Ring<B = Memory, const SLOTS: usize = 1024> {
    bus: B,
    base: usize,
}

impl<B: Bus, const SLOTS: usize> Ring<B, SLOTS> {
    /// The requests that it holds.
    pub const SLOTS: u64 = SLOTS as u64;

    /// Its size: a page for the count of freed tickets, the planes, and the slots.
    pub const BYTES: usize = SLOT_BYTES + SLOTS * (PLANES * 8 + SLOT_BYTES);

    /// # Safety
    /// [`BYTES`](Self::BYTES) at `base` started as zeros, are aligned to 16, stay mapped while the
    /// view is used, and are used for nothing else.
    #[inline(always)]
    pub unsafe fn new(bus: B, base: usize) -> Self {
        Self { bus, base }
    }

    /// The address of the slot of `ticket`.
    #[inline(always)]
    pub fn slot(self, ticket: u64) -> usize {
        self.word(PLANES, 0) + ticket as usize % SLOTS * SLOT_BYTES
    }

    /// Sends the request of `ticket`, which owns its slot.
    #[inline(always)]
    pub fn publish(self, ticket: u64, request: Request) {
        self.publish_packed(ticket, request.pack());
    }

    #[inline(always)]
    pub(super) fn publish_packed(self, ticket: u64, [a, b, c, d]: Packed) {
        let lap = Self::lap(ticket) << BITS;
        self.set(0, ticket, a | lap);
        self.set(1, ticket, b | lap);
        self.set(2, ticket, c | lap);
        self.set(3, ticket, d | lap);
    }

    /// The request of `ticket`, if all of it has arrived.
    #[inline(always)]
    pub fn peek(self, ticket: u64) -> Option<Request> {
        self.peek_packed(ticket).map(Request::unpack)
    }

    #[inline(always)]
    pub(super) fn peek_packed(self, ticket: u64) -> Option<Packed> {
        let (a, b) = (self.get(0, ticket), self.get(1, ticket));
        let (c, d) = (self.get(2, ticket), self.get(3, ticket));
        let lap = Self::lap(ticket) << BITS;
        ((a ^ lap | b ^ lap | c ^ lap | d ^ lap) >> BITS == 0).then_some([a, b, c, d])
    }

    /// Answers a request that wants a reply.
    #[inline(always)]
    pub fn reply(self, ticket: u64, value: u64) {
        self.set(REPLY_PLANE, ticket, PRESENT | value & (PRESENT - 1));
        self.set(REPLY_PLANE + 1, ticket, PRESENT | value >> 32);
    }

    /// The reply to `ticket`, if it has arrived.
    #[inline(always)]
    pub fn answer(self, ticket: u64) -> Option<u64> {
        let low = self.get(REPLY_PLANE, ticket);
        let high = self.get(REPLY_PLANE + 1, ticket);
        (low & high & PRESENT != 0).then_some(high << 32 | low & (PRESENT - 1))
    }

    /// Gives up the slot of a request that was answered.
    #[inline(always)]
    pub fn collect(self, ticket: u64) {
        self.set(COLLECTED_PLANE, ticket, 1);
    }

    /// Says that the first `count` tickets are dealt with.
    #[inline(always)]
    pub fn free(self, count: u64) {
        self.bus.fence();
        self.free_words(count);
    }

    /// The same for requests that have no data and want no reply. Their words have been read, or
    /// the caller would not know of them.
    #[inline(always)]
    pub fn free_words(self, count: u64) {
        // SAFETY: the first word of the memory that `new` was promised.
        unsafe { self.bus.store(self.base, count) }
    }

    /// How many tickets are dealt with.
    #[inline(always)]
    pub fn freed(self) -> u64 {
        // SAFETY: the first word of the memory that `new` was promised.
        unsafe { self.bus.acquire(self.base) }
    }

    #[inline(always)]
    fn lap(ticket: u64) -> u64 {
        (ticket / Self::SLOTS + 1) & 0xff
    }

    #[inline(always)]
    fn word(self, plane: usize, ticket: u64) -> usize {
        self.base + SLOT_BYTES + (plane * SLOTS + ticket as usize % SLOTS) * 8
    }

    #[inline(always)]
    fn get(self, plane: usize, ticket: u64) -> u64 {
        // SAFETY: every plane lies in the memory that `new` was promised.
        unsafe { self.bus.load(self.word(plane, ticket)) }
    }

    #[inline(always)]
    fn set(self, plane: usize, ticket: u64, value: u64) {
        // SAFETY: every plane lies in the memory that `new` was promised.
        unsafe { self.bus.store(self.word(plane, ticket), value) }
    }
}

/// Two words in the senders' own memory: the next ticket, and a count that has been seen freed,
/// which spares most senders the trip to the ring.
#[derive(Clone, Copy)]
pub struct Tickets<B = Memory, const SLOTS: usize = 1024> {
    ring: Ring<B, SLOTS>,
    address: usize,
}

impl<B: Bus, const SLOTS: usize> Tickets<B, SLOTS> {
    /// # Safety
    /// The two words at `address` started as zeros with the ring, stay mapped, and are used for
    /// nothing else.
    #[inline(always)]
    pub unsafe fn new(ring: Ring<B, SLOTS>, address: usize) -> Self {
        Self { ring, address }
    }

    /// Takes `count` tickets, at most `SLOTS`, and returns the first.
    #[inline(always)]
    pub fn take(self, count: u64) -> u64 {
        // SAFETY: the first of the words that `new` was promised.
        unsafe { self.ring.bus.fetch_add(self.address, count) }
    }

    /// Waits until the `count` tickets from `first` own their slots.
    #[inline(always)]
    pub fn await_slots(self, first: u64, count: u64, pause: impl FnMut(u32)) {
        self.await_freed((first + count).saturating_sub(SLOTS as u64), count, pause);
    }

    /// How many tickets have been taken, and a count that has been seen freed.
    #[inline(always)]
    pub fn counts(self) -> (u64, u64) {
        let bus = self.ring.bus;
        // SAFETY: the two words that `new` was promised.
        unsafe { (bus.load(self.address), bus.load(self.address + 8)) }
    }

    /// Waits until the first `count` tickets are dealt with. Many readers would choke the bus, so
    /// only a sender that is within `near` of that looks at the ring all the time.
    #[inline(always)]
    pub fn await_freed(self, count: u64, near: u64, mut pause: impl FnMut(u32)) {
        let (bus, address, mut attempts) = (self.ring.bus, self.address + 8, 0_u32);
        loop {
            // SAFETY: the second of the words that `new` was promised.
            let seen = unsafe { bus.acquire(address) };
            if seen >= count {
                return;
            }
            // The others look now and then, because a late store can lower the count.
            if count - seen <= near || attempts % RARE_LOOK == RARE_LOOK - 1 {
                let freed = self.ring.freed();
                if freed >= count {
                    bus.fence();
                    // SAFETY: the second of the words that `new` was promised.
                    return unsafe { bus.store(address, freed) };
                }
            }
            pause(attempts);
            attempts = attempts.wrapping_add(1);
        }
    }
}

/// A thread that takes a ring's requests in order.
pub struct Receiver<B = Memory, const SLOTS: usize = 1024> {
    /// Its ring.
    pub ring: Ring<B, SLOTS>,
    next: u64,
    freed: u64,
    /// Tickets from here on want no reply.
    last_asker: u64,
}

impl<B: Bus, const SLOTS: usize> Receiver<B, SLOTS> {
    /// The only receiver that `ring` ever has.
    pub fn new(ring: Ring<B, SLOTS>) -> Self {
        Self {
            ring,
            next: 0,
            freed: 0,
            last_asker: 0,
        }
    }

    /// How many requests it has taken.
    pub fn received(&self) -> u64 {
        self.next
    }

    /// Whether the next request has arrived.
    #[inline(always)]
    pub fn has_request(&self) -> bool {
        self.ring.peek_packed(self.next).is_some()
    }

    /// The next request and its ticket, if it has arrived.
    #[inline(always)]
    pub fn receive(&mut self) -> Option<(u64, Request)> {
        let (ticket, request) = (self.next, self.ring.peek(self.next)?);
        self.ring.bus.fence();
        self.next += 1;
        if request.wants_reply {
            self.last_asker = self.next;
        }
        Some((ticket, request))
    }

    /// Frees the tickets received, up to the first whose reply has not been collected.
    #[inline]
    pub fn retire(&mut self) {
        let (ring, before) = (self.ring, self.freed);
        while self.freed < self.last_asker {
            if ring.peek(self.freed).is_some_and(|it| it.wants_reply) {
                if ring.get(COLLECTED_PLANE, self.freed) == 0 {
                    break;
                }
                ring.bus.fence();
                (REPLY_PLANE..PLANES).for_each(|plane| ring.set(plane, self.freed, 0));
            }
            self.freed += 1;
        }
        if self.freed >= self.last_asker {
            self.freed = self.next;
        }
        if self.freed != before {
            ring.free(self.freed);
        }
    }
}
