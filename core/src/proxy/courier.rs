//! The kernel that applies what the network brings to a heap in GPU memory.
//!
//! Its atomics are the GPU's own, so they are atomic with those of kernels. A kernel that never
//! ends would block whatever waits for the whole device, and one that starts late may find the
//! device full of threads that wait for it. So it starts before any other kernel of the job, stays
//! while one runs, and otherwise leaves soon.
//!
//! In a job with [guests](crate::guest) it comes when it is wanted and finds room, and stays while
//! kernels send requests or wait. At other times threads that wait [`stand_in`].

use super::request::Packed;
use super::{Action, Bus, Memory, Request, Ring, stand_in};
use crate::arch::{self, Fence, Lane, Order};
use crate::control::THREADS_ENDED;
use crate::copy::copy_shared;
use crate::lanes::Lanes;
use crate::transport::{Amo, AmoOp};
use crate::{Cells, Ctx, KernelArg, Workgroup};

/// The most threads in its one workgroup.
pub const MOST_THREADS: u32 = 512;

/// Its ring, which the host fills while the courier is at work on a part of it.
pub type Inbox = Ring<Memory, 2048>;

/// The requests that it looks for when there were none: one sector of each plane.
const NARROWEST_LOOK: usize = 4;

/// It thinks of leaving once in this many rounds.
const ROUNDS_PER_WATCH: u32 = 16;

/// Its workgroup memory: a request for each thread, and a word for each wave.
pub const WORKGROUP_MEMORY: u32 = MOST_THREADS * (size_of::<Packed>() as u32 + 4);

/// How long it stays when no other kernel runs.
const STAY_MILLISECONDS: u64 = 2;

/// How long it stays for a kernel that is being queued, whose launch may wait for the whole device.
const LAUNCH_MILLISECONDS: u64 = 200;

/// The words in host memory with which the host and the courier agree on when it runs.
#[derive(Clone, Copy)]
#[repr(usize)]
pub enum Notice {
    /// 1 while the courier runs and will see an announcement.
    Running,
    /// The launches that the host has begun to queue.
    Announced,
    /// Those that it has queued.
    Queued,
    /// Their threads, each of which ends with [`count_exit`].
    Threads,
}

/// What the courier works from.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Orders {
    /// The address of its [`Inbox`]. Once a request that wants a reply is freed, the reply is in its
    /// slot and all earlier requests have taken effect.
    pub ring: usize,
    /// The address of a word for each [`Notice`].
    pub notices: usize,
    /// The rate of the device's clock.
    pub ticks_per_millisecond: u64,
}

/// Tells the courier that the calling thread has ended. A second kernel could not do that: waiting
/// in a hardware queue that streams share, it would hold up kernels that a peer may be waiting for.
#[inline(always)]
pub fn count_exit(shmem: &Ctx) {
    #[inline(never)]
    fn count(lane: Lane, cell: usize) {
        let lanes = Lanes::active(lane, 0);
        if lanes.acts() {
            // SAFETY: a word of this PE's control area.
            unsafe { arch::update(cell, Amo::new(AmoOp::Add, u64::from(lanes.mask.count()))) }
        }
    }
    if arch::MAY_USE_NETWORK && shmem.state.counts_exits != 0 {
        count(shmem.lane, shmem.state.heap + THREADS_ENDED.offset());
    }
}

/// Applies requests until it is time to leave.
///
/// # Safety
/// The launch is the only one with these orders: one workgroup of whole waves, with
/// [`WORKGROUP_MEMORY`] and at most [`MOST_THREADS`]. Requests name places in mapped heaps.
#[inline(always)]
pub unsafe fn run(shmem: &Ctx, orders: Orders) {
    let (all, me) = (shmem.workgroup(), shmem.thread_index());
    let courier = Courier {
        all,
        // SAFETY: the caller's promise.
        ring: unsafe { Ring::new(Memory, orders.ring) },
        requests: all.workgroup_memory(),
        counts: all
            .workgroup_memory()
            .slice(MOST_THREADS as usize * size_of::<Packed>() / 4..),
    };
    // The last thread keeps the watch, beside the first wave's look at the ring.
    let (keeps_watch, mut watch) = (me == all.size() - 1, Watch::new(shmem, orders));
    if keeps_watch {
        stand_in::relieve(shmem);
        watch.set_running(1);
    }
    all.sync_threads();
    let (mut next, mut count, mut idle_rounds) = (courier.ring.freed(), 0, 0_u32);
    loop {
        for _ in 0..ROUNDS_PER_WATCH {
            // A narrow look comes back sooner.
            let packed = match me < NARROWEST_LOOK.max(count * 4) {
                true => courier.ring.peek_packed(next + me as u64),
                false => None,
            };
            count = all.sync_threads_count(packed.is_some());
            if count == 0 {
                shmem.lane.pause(idle_rounds);
                idle_rounds = idle_rounds.saturating_add(1);
                continue;
            }
            let (ticket, request) = (next + me as u64, packed.map(Request::unpack));
            let is_plain = |it: Request| {
                me < count && !(it.fenced || it.wants_reply || it.action == Action::Put)
            };
            let all_plain = all.sync_threads_and(request.is_none_or(is_plain));
            // SAFETY: the caller's promise.
            unsafe {
                match request {
                    _ if !all_plain => count = courier.apply(next, packed),
                    Some(request) => courier.apply_word(ticket, request),
                    None => {}
                }
            }
            (next, idle_rounds) = (next + count as u64, 0);
            match keeps_watch {
                true if all_plain => courier.ring.free_words(next),
                true => courier.ring.free(next),
                false => {}
            }
        }
        if all.sync_threads_or(keeps_watch && watch.is_time_to_leave()) {
            break;
        }
    }
    if keeps_watch {
        stand_in::hand_back(shmem);
    }
}

struct Courier<'a> {
    all: Ctx<'a, Workgroup>,
    ring: Inbox,
    requests: Cells<'a, Packed>,
    counts: Cells<'a, u32>,
}

impl Courier<'_> {
    /// The index of the first thread that passes `true`, or else the number of threads.
    #[inline(always)]
    fn first_thread_with(&self, predicate: bool) -> usize {
        let (all, crew) = (&self.all, self.all.crew());
        let votes = all.lane.ballot(crew.mask, predicate);
        if all.wave().is_leader() {
            let first = match votes.is_empty() {
                true => all.size() as u32,
                false => all.thread_index() as u32 + votes.lowest(),
            };
            self.counts.set(crew.wave as usize, first);
        }
        all.sync_threads();
        // Each lane reads one wave's, since reads in a row would each wait for the last.
        let (lane, waves) = (all.lane.lane_id(), crew.waves);
        let first = self.counts.get(lane.min(waves - 1) as usize);
        let votes = all.lane.ballot(crew.mask, first < all.size() as u32);
        let wave = if votes.is_empty() { 0 } else { votes.lowest() };
        let first = all.lane.shuffle(crew.mask, first.into(), 4, wave);
        all.sync_threads();
        first as usize
    }

    /// Applies the threads' requests up to the first that has not arrived, all at once as far as no
    /// fence comes between, and returns their number. The workgroup is synchronised on return.
    #[inline(always)]
    unsafe fn apply(&self, first_ticket: u64, packed: Option<Packed>) -> usize {
        let (count, packed) = (
            self.first_thread_with(packed.is_none()),
            packed.unwrap_or_default(),
        );
        let (all, me, request) = (&self.all, self.all.thread_index(), Request::unpack(packed));
        let (has_one, mut start) = (me < count, 0);
        self.requests.set(me, packed);
        while start < count {
            let end = self.first_thread_with(!has_one || (me > start && request.fenced));
            let is_due = (start..end).contains(&me);
            let has_data = matches!(request.action, Action::Put | Action::Get);
            let any_data = all.sync_threads_or(is_due && has_data);
            if any_data || Request::unpack(self.requests.get(start)).fenced {
                Memory.fence();
            }
            // SAFETY: the caller's promise, and each ticket owns its slot.
            unsafe {
                if is_due && !has_data {
                    self.apply_word(first_ticket + me as u64, request);
                }
                if any_data {
                    self.move_data(first_ticket, start, end);
                }
            }
            all.sync_threads();
            start = end;
        }
        count
    }

    #[inline(always)]
    unsafe fn apply_word(&self, ticket: u64, request: Request) {
        // SAFETY: the caller's promise.
        unsafe { stand_in::apply_word(request, self.locate(request), self.ring.slot(ticket)) }
    }

    /// The waves take the requests in turn.
    #[inline(always)]
    unsafe fn move_data(&self, first_ticket: u64, start: usize, end: usize) {
        let (crew, turn) = (self.all.crew(), self.all.wave().turn());
        let mut index = start + crew.wave as usize;
        while index < end {
            let request = Request::unpack(self.requests.get(index));
            let slot = self.ring.slot(first_ticket + index as u64);
            let (place, bytes) = (self.locate(request), request.bytes);
            // SAFETY: the caller's promise.
            unsafe {
                match request.action {
                    Action::Put => copy_shared(turn, place, slot, bytes),
                    Action::Get => copy_shared(turn, slot, place, bytes),
                    _ => {}
                }
            }
            index += crew.waves as usize;
        }
    }

    #[inline(always)]
    fn locate(&self, request: Request) -> usize {
        self.all.state.mapped_heap(request.pe) + request.offset
    }
}

/// Decides when the courier leaves.
struct Watch<'a> {
    shmem: Ctx<'a>,
    orders: Orders,
    announced: u64,
    /// The requests that this PE's kernels had sent.
    sent: u64,
    /// When a kernel was last announced or seen unfinished.
    last_needed: u64,
}

impl<'a> Watch<'a> {
    #[inline(always)]
    fn new(shmem: &Ctx<'a>, orders: Orders) -> Self {
        Self {
            shmem: *shmem,
            orders,
            announced: 0,
            sent: Self::sent(shmem),
            last_needed: shmem.clock(),
        }
    }

    #[inline(always)]
    fn sent(shmem: &Ctx) -> u64 {
        // SAFETY: this PE's heap.
        unsafe { super::tickets_taken(shmem.state.heap) }
            .iter()
            .sum()
    }

    #[inline(always)]
    fn read(&self, notice: Notice) -> u64 {
        // SAFETY: one of the orders' words.
        unsafe { Memory.acquire(self.orders.notices + notice as usize * 8) }
    }

    #[inline(always)]
    fn set_running(&self, running: u64) {
        // SAFETY: one of the orders' words.
        unsafe { Memory.store(self.orders.notices + Notice::Running as usize * 8, running) }
    }

    #[inline(always)]
    fn is_time_to_leave(&mut self) -> bool {
        let now = self.shmem.clock();
        let waited = |milliseconds| {
            now.saturating_sub(self.last_needed) >= milliseconds * self.orders.ticks_per_millisecond
        };
        if !waited(STAY_MILLISECONDS) {
            return false;
        }
        // In this order, since the host counts a launch's threads before it counts it as queued.
        let (announced, queued) = (self.read(Notice::Announced), self.read(Notice::Queued));
        let threads = self.read(Notice::Threads);
        let ended = self.shmem.read_own(THREADS_ENDED, Order::Relaxed);
        let sent = Self::sent(&self.shmem);
        let is_in_use = stand_in::has_waited(&self.shmem) || sent != self.sent;
        if announced != self.announced || ended < threads || is_in_use {
            (self.announced, self.sent, self.last_needed) = (announced, sent, now);
            return false;
        }
        if queued < announced && !waited(LAUNCH_MILLISECONDS) {
            return false;
        }
        // The host announces and then reads this flag, so one of the two sees the other.
        self.set_running(0);
        arch::fence(Fence::Full);
        let leaves = self.read(Notice::Announced) == announced;
        if !leaves {
            self.set_running(1);
        }
        leaves
    }
}
