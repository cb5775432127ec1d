//! The layout of the library's own state, at the start of every heap.

use crate::arch;
use crate::proxy::RINGS;
use crate::{Sym, SymSlice};

/// Keeps words that different PEs poll in different cache lines, on CPUs and GPUs.
const LINE: usize = 128;

/// How many cooperative launches can run at once on a PE.
pub const GRID_BARRIERS: usize = 256;

/// How many teams a PE can be in, the two predefined ones included.
pub(crate) const TEAM_SLOTS: u32 = u64::BITS;

/// The most rounds that a barrier takes.
pub(crate) const BARRIER_ROUNDS: usize = 11;

/// The largest team that has mailboxes.
pub(crate) const MAILBOX_PES: u32 = 8;

/// The most data in one mailbox. Each four bytes of it take a word. A CPU's barrier is so cheap
/// that copying soon wins.
pub(crate) const MAILBOX_BYTES: usize = if arch::IS_GPU { 4096 } else { 128 };

/// A team's mailboxes and its scratch memory. A quarter of it, the largest letter, still fits one
/// TCP segment of 64 KiB with all headers.
const TEAM_BYTES: usize = 224 << 10;
const MAILBOX_WORDS: usize = MAILBOX_BYTES / 4;
const ALL_MAILBOXES: usize = 2 * MAILBOX_PES as usize * MAILBOX_WORDS * 8;
const _: () = assert!(TEAM_BYTES >= ALL_MAILBOXES);

/// On a GPU the two overlap, since a team uses only one of them.
const SCRATCH_START: usize = if arch::IS_GPU { 0 } else { ALL_MAILBOXES };
pub(crate) const SCRATCH_BYTES: usize = TEAM_BYTES - SCRATCH_START;

const SIGNAL_LINE: usize = 1 + BARRIER_ROUNDS;
const SLOT_LINES: usize = SIGNAL_LINE + 1;
const SLOT_BYTES: usize = SLOT_LINES * LINE + TEAM_BYTES;
const OWN_LINE: usize = GRID_BARRIERS * LINE;
const RING_LINES: usize = OWN_LINE + LINE;
const SLOTS: usize = RENDEZVOUS_OFFSET + LINE;

/// Where in the heap a cache line is left to the runtime.
pub const RENDEZVOUS_OFFSET: usize = RING_LINES + RINGS * LINE;

/// Bytes at the start of every heap that belong to the core. They must start as zeros.
pub const CONTROL_BYTES: usize = SLOTS + TEAM_SLOTS as usize * SLOT_BYTES;

/// The slots of this PE's split teams, a bit each.
pub(crate) const TEAMS_IN_USE: Sym<u64> = words(OWN_LINE, 1).first();

/// Counts the waits for any of several cells, so that each starts somewhere else.
pub(crate) const SEARCHES: Sym<u64> = words(OWN_LINE + 8, 1).first();

/// Counts the threads that have ended, where a courier runs.
pub(crate) const THREADS_ENDED: Sym<u64> = words(OWN_LINE + 16, 1).first();

/// Says who applies the requests in the courier's inbox.
pub(crate) const INBOX_LOCK: Sym<u64> = words(OWN_LINE + 24, 1).first();

/// Three words that say where that inbox and the heaps are, or zeros.
pub(crate) const STAND_IN_ORDERS: usize = OWN_LINE + 32;

/// Set by threads that have waited long, and cleared by the courier.
pub(crate) const THREADS_WAIT: Sym<u64> = words(OWN_LINE + 56, 1).first();

/// Where in the heap the tickets of ring `index` are.
#[inline(always)]
pub(crate) const fn ring_tickets_offset(index: usize) -> usize {
    RING_LINES + index % RINGS * LINE
}

/// Where in the heap the word of grid barrier `index` is.
///
/// # Panics
/// If `index` is [`GRID_BARRIERS`] or more.
pub const fn grid_barrier_offset(index: usize) -> usize {
    assert!(index < GRID_BARRIERS);
    index * LINE
}

/// Room in which the launches that use grid barrier `index` can leave a result for the host.
///
/// # Panics
/// If `index` is [`GRID_BARRIERS`] or more.
pub fn launch_result(index: usize) -> SymSlice<'static, u8> {
    words(grid_barrier_offset(index) + LINE / 2, LINE / 16).cast()
}

#[inline(always)]
const fn words(offset: usize, len: usize) -> SymSlice<'static, u64> {
    // SAFETY: every caller passes aligned words of the control area, which every heap has.
    unsafe { SymSlice::from_offset(offset, len) }
}

/// The state of one team.
#[derive(Clone, Copy)]
pub(crate) struct Slot(usize);

impl Slot {
    #[inline(always)]
    pub(crate) fn new(index: u32) -> Self {
        Self(SLOTS + (index % TEAM_SLOTS) as usize * SLOT_BYTES)
    }

    /// How many teams have been destroyed in this slot.
    #[inline(always)]
    pub(crate) fn generation(self) -> Sym<'static, u32> {
        words(self.0, 1).cast().first()
    }

    /// How many barriers this PE has entered.
    #[inline(always)]
    pub(crate) fn barriers(self) -> Sym<'static, u64> {
        words(self.0 + 8, 1).first()
    }

    /// How many collectives have gone through the mailboxes.
    #[inline(always)]
    pub(crate) fn mailings(self) -> Sym<'static, u64> {
        words(self.0 + 16, 1).first()
    }

    /// Words that a PE shows to the others during one collective.
    #[inline(always)]
    pub(crate) fn notice(self) -> SymSlice<'static, u64> {
        words(self.0 + 32, 2)
    }

    /// How often the halves of the scratch memory have changed turns.
    #[inline(always)]
    pub(crate) fn halves(self) -> Sym<'static, u64> {
        words(self.0 + 24, 1).first()
    }

    /// How many bytes of the current half are taken.
    #[inline(always)]
    pub(crate) fn filled(self) -> Sym<'static, u64> {
        words(self.0 + 48, 1).first()
    }

    /// How many broadcasts have gone through the scratch memory.
    #[inline(always)]
    pub(crate) fn broadcasts(self) -> Sym<'static, u64> {
        words(self.0 + 56, 1).first()
    }

    /// The count that this PE has last read from the root of such a broadcast, and which root.
    #[inline(always)]
    pub(crate) fn last_seen(self) -> [Sym<'static, u64>; 2] {
        [64, 72].map(|offset| words(self.0 + offset, 1).first())
    }

    /// How many arrivals this PE has been told of in `round`.
    #[inline(always)]
    pub(crate) fn arrivals(self, round: usize) -> Sym<'static, u64> {
        words(self.0 + (1 + round % BARRIER_ROUNDS) * LINE, 1).first()
    }

    /// One of the 16 counters of the collectives that use the scratch memory.
    #[inline(always)]
    pub(crate) fn signal(self, index: usize) -> Sym<'static, u64> {
        words(self.0 + SIGNAL_LINE * LINE + index % (LINE / 8) * 8, 1).first()
    }

    /// Room for data on its way.
    #[inline(always)]
    pub(crate) fn scratch(self) -> SymSlice<'static, u8> {
        words(
            self.0 + SLOT_LINES * LINE + SCRATCH_START,
            SCRATCH_BYTES / 8,
        )
        .cast()
    }

    /// Everything but the generation and the mailboxes.
    #[inline(always)]
    pub(crate) fn counters(self) -> SymSlice<'static, u64> {
        words(self.0 + 8, SLOT_LINES * LINE / 8 - 1)
    }

    /// Where `sender` writes in a mailing. Mailings take two sets of mailboxes in turn.
    #[inline(always)]
    pub(crate) fn mailbox(self, mailing: u32, sender: u32) -> SymSlice<'static, u64> {
        let index = (sender % MAILBOX_PES * 2 + mailing % 2) as usize;
        words(
            self.0 + SLOT_LINES * LINE + index * MAILBOX_WORDS * 8,
            MAILBOX_WORDS,
        )
    }
}
