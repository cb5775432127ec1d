//! One-hop messages for small collectives.
//!
//! Each word carries four bytes of data and the number of its mailing, so it is its own flag and
//! needs no fence. Every PE hears from every other, which proves that all have read the mailing
//! before. So two sets of mailboxes are enough.

use core::panic::Location;

use super::heaps::Heaps;
use crate::arch::{self, Order};
use crate::chunk::{CHUNK, Chunk};
use crate::control::{MAILBOX_BYTES, MAILBOX_PES};
use crate::long_wait::{Kind, Wait};
use crate::observe::Place;
use crate::turn::Turn;
use crate::{Ctx, Group, Team};

/// Two chunks for each thread of a usual workgroup. Each one costs it two trips to memory.
const MOST_BYTES_FROM_ALL: usize = 2 * 256 * CHUNK;

/// The bytes of chunk `index` in a message of `bytes`.
#[inline(always)]
pub(super) fn chunk_size(bytes: usize, index: u32) -> usize {
    (bytes as u32 - index * CHUNK as u32).min(CHUNK as u32) as usize
}

/// One thread's view of one collective.
pub(super) struct Mailing<'a> {
    turn: Turn,
    ctx: Ctx<'a>,
    team: Team,
    heaps: Heaps,
    number: u32,
    place: Place,
}

impl<'a, G: Group> Ctx<'a, G> {
    /// Whether messages of this size go by mail.
    #[inline(always)]
    pub(super) fn mails(&self, team: Team, bytes: usize) -> bool {
        let fits = bytes <= MAILBOX_BYTES && bytes * team.size as usize <= MOST_BYTES_FROM_ALL;
        fits && team.size <= MAILBOX_PES && self.maps(team)
    }

    /// Runs `work` in every thread. Together they must receive all that each PE sends, and send
    /// something to each PE.
    #[inline(always)]
    #[track_caller]
    pub(super) fn mail(&self, team: Team, work: impl FnOnce(&Mailing<'a>)) {
        let count = team.slot().mailings();
        self.sync_threads();
        let mut number = self.read_own(count, Order::Relaxed) + 1;
        self.require_alive(team);
        if number as u32 == 0 {
            let ctx = *self;
            ctx.start_over(team);
            number += 1;
        }
        work(&Mailing {
            turn: self.turn(),
            ctx: self.thread(),
            team,
            heaps: self.heaps(team),
            number: number as u32,
            place: Location::caller(),
        });
        self.sync_threads();
        if self.is_leader() {
            self.write_own(count, number);
        }
        self.sync_threads();
    }

    /// When the numbers wrap around, a word that is old enough could pass for new.
    #[cold]
    #[inline(never)]
    #[track_caller]
    fn start_over(&self, team: Team) {
        self.between_barriers(team, || self.clear_mailboxes(team));
    }

    /// Does not synchronise the group.
    #[inline(always)]
    pub(crate) fn clear_mailboxes(&self, team: Team) {
        if arch::IS_GPU && !self.maps(team) {
            return super::clear(self.turn(), self.local(team.slot().scratch().cast()));
        }
        for index in 0..2 * team.size.min(MAILBOX_PES) {
            let mailbox = team.slot().mailbox(index, index / 2);
            super::clear(self.turn(), self.local(mailbox));
        }
    }
}

impl Mailing<'_> {
    /// Runs `work` on the thread's share of `0..count`. Small numbers save registers.
    #[inline(always)]
    pub(super) fn share(&self, count: u32, mut work: impl FnMut(u32)) {
        let mut item = self.turn.rank as u32;
        while item < count {
            work(item);
            item += self.turn.size as u32;
        }
    }

    /// The address of chunk `index` of the part at `offset` in this PE's heap.
    #[inline(always)]
    pub(super) fn chunk_of(&self, offset: usize, index: u32) -> usize {
        self.ctx.state.heap + offset + (index * CHUNK as u32) as usize
    }

    /// The offset of the four words for chunk `index` from `sender`.
    #[inline(always)]
    fn offset(&self, sender: u32, index: u32) -> usize {
        let first = index as usize % (MAILBOX_BYTES / CHUNK) * 4;
        self.team.slot().mailbox(self.number, sender).offset() + first * 8
    }

    /// Sends the first `bytes` of chunk `index` to `rank`.
    ///
    /// # Safety
    /// The team has that rank.
    #[inline(always)]
    pub(super) unsafe fn send(&self, rank: u32, index: u32, chunk: Chunk, bytes: usize) {
        let address = self.heaps.of(rank) + self.offset(self.team.rank, index);
        for (i, &data) in chunk.0.iter().enumerate() {
            if i * 4 < bytes {
                let word = u64::from(self.number) << 32 | u64::from(data);
                // SAFETY: a word of a mailbox in a mapped heap.
                unsafe { arch::store(address + i * 8, 8, word) };
            }
        }
    }

    /// Waits for the first `bytes` of chunk `index` from `rank`.
    #[inline(always)]
    pub(super) fn receive(&self, rank: u32, index: u32, bytes: usize) -> Chunk {
        let address = self.ctx.state.heap + self.offset(rank, index);
        let mut words = [u64::from(self.number) << 32; 4];
        self.ctx.spin_until(
            self.place,
            |()| Wait::plain(Kind::Mail),
            #[inline(always)]
            || {
                for (i, word) in words.iter_mut().enumerate() {
                    if i * 4 < bytes {
                        // SAFETY: a word of a mailbox in this PE's heap.
                        *word = unsafe { arch::load(address + i * 8, 8, Order::Relaxed) };
                    }
                }
                let is_new = |word: &u64| (word >> 32) as u32 == self.number;
                let are_new = words.iter().fold(true, |all, word| all & is_new(word));
                are_new.then_some(()).ok_or(())
            },
        );
        Chunk([
            words[0] as u32,
            words[1] as u32,
            words[2] as u32,
            words[3] as u32,
        ])
    }
}
