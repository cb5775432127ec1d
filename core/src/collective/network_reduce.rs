//! Reductions and scans of a team whose heaps are not all mapped.
//!
//! They know no types. A `fold(total, value)` does the calling thread's share of combining two
//! boxes of scratch memory, and each thread always gets the same share.

use core::ops::Range;

use super::exchange::{Layout, Plan};
use super::network::{Boxes, HALF, PUSHES, fits_letters, fits_tree};
use super::reduce::Keep;
use super::{clear, staging};
use crate::{Ctx, Group, SymSlice, Team};

/// What a large reduction fetches in one round trip.
const TILE: usize = HALF;

/// From here on, a pair gains more by the network's large transfers than it loses by a meeting.
const FEWEST_BYTES_TO_TRADE: usize = 256 << 10;

/// Two of these stay in the nearest cache.
const TRADED_PIECE: usize = 8 << 10;

impl<G: Group> Ctx<'_, G> {
    #[inline(never)]
    #[track_caller]
    pub(super) fn reduce_over_network(
        &self,
        team: Team,
        keep: Keep,
        (dest, source): (SymSlice<u8>, SymSlice<u8>),
        fold: impl Fn(SymSlice<u8>, SymSlice<u8>) + Copy,
    ) {
        let (bytes, is_personal) = (dest.len(), keep == Keep::OwnTotal);
        if keep == Keep::Total && fits_tree(team, bytes) {
            return self.reduce_in_tree(team, (dest, source), fold);
        }
        if fits_letters(team, bytes) {
            return self.fold_letters(team, keep, (dest, source), fold);
        }
        // Slices would save a pair no traffic, and cost it barriers and round trips.
        if team.size == 2 && !is_personal {
            let is_large = staging::IS_USED && bytes >= FEWEST_BYTES_TO_TRADE;
            if is_large && keep == Keep::Total && dest != source {
                return self.fold_traded(team, (dest, source), fold);
            }
            return pieces(0..bytes, TILE / 2).for_each(|piece| {
                let buffers = (dest.slice(piece.clone()), source.slice(piece));
                self.fold_letters(team, keep, buffers, fold);
            });
        }
        let source = source.part(if is_personal { team.rank as usize } else { 0 }, bytes);
        self.between_barriers(team, || {
            for tile in pieces(keep.own_slice(team, bytes), TILE) {
                let buffers = (dest.slice(tile.clone()), source.slice(tile));
                self.fold_tile(team, keep, buffers, fold);
            }
        });
    }

    /// Each of a pair puts its source into the other's destination, and folds the two there.
    #[inline(always)]
    #[track_caller]
    fn fold_traded(
        &self,
        team: Team,
        (dest, source): (SymSlice<u8>, SymSlice<u8>),
        fold: impl Fn(SymSlice<u8>, SymSlice<u8>),
    ) {
        let half = self.meet_in_next_half(team, 2 * TRADED_PIECE);
        let place = (dest, team.slot().signal(PUSHES));
        self.deliver(team, place, source, team.ahead(1));
        self.await_pushes(team, 1);
        for piece in pieces(0..dest.len(), TRADED_PIECE) {
            let (boxes, dest) = (
                Boxes::half(team, half, piece.len()),
                dest.slice(piece.clone()),
            );
            self.copy_own(boxes.at(team.rank as usize), source.slice(piece));
            self.copy_own(boxes.at(team.ahead(1) as usize), dest);
            fold(boxes.at(0), boxes.at(1));
            self.copy_own(dest, boxes.at(0));
        }
    }

    /// Every member gets every source, and folds them itself.
    #[inline(never)]
    #[track_caller]
    fn fold_letters(
        &self,
        team: Team,
        keep: Keep,
        (dest, source): (SymSlice<u8>, SymSlice<u8>),
        fold: impl Fn(SymSlice<u8>, SymSlice<u8>),
    ) {
        let plan = Plan {
            dest,
            source,
            bytes: dest.len(),
            root: None,
            layout: match keep {
                Keep::OwnTotal => Layout::Personal,
                _ => Layout::Common,
            },
        };
        let (letters, ranks) = (self.swap_letters(team, plan), keep.ranks(team) as usize);
        if ranks == 0 {
            self.zero(letters.at(0));
        }
        (1..ranks).for_each(|rank| fold(letters.at(0), letters.at(rank)));
        self.copy_own(dest, letters.at(0));
    }

    /// Fetches `source` from as many ranks at a time as there is room for.
    #[inline(always)]
    #[track_caller]
    fn fold_tile(
        &self,
        team: Team,
        keep: Keep,
        (dest, source): (SymSlice<u8>, SymSlice<u8>),
        fold: impl Fn(SymSlice<u8>, SymSlice<u8>),
    ) {
        let (ctx, bytes) = (self.within(team), dest.len());
        let (total, values) = (
            Boxes::half(team, 0, bytes).at(0),
            Boxes::half(team, 1, bytes),
        );
        let (mut first, at_once) = (0, Boxes::in_half(bytes) as u32);
        if keep == Keep::Exclusive {
            self.zero(total);
        }
        while first < team.size {
            let ranks = first..team.size.min(first + at_once);
            let value = move |rank: u32| values.at((rank - first) as usize);
            ctx.fetch_each(ranks.clone(), values, source);
            for rank in ranks.clone() {
                if keep == Keep::Exclusive {
                    ctx.put_result(dest, total, rank);
                }
                match rank {
                    0 => self.copy_own(total, value(0)),
                    _ => fold(total, value(rank)),
                }
                if keep == Keep::Inclusive {
                    ctx.put_result(dest, total, rank);
                }
            }
            first = ranks.end;
        }
        let receivers = match keep {
            Keep::Total => team.size,
            Keep::OwnTotal => 1,
            Keep::Inclusive | Keep::Exclusive => 0,
        };
        (0..receivers).for_each(|distance| ctx.put_result(dest, total, team.ahead(distance)));
    }

    #[inline(never)]
    #[track_caller]
    fn fetch_each(&self, ranks: Range<u32>, boxes: Boxes, source: SymSlice<u8>) {
        for (index, rank) in ranks.enumerate() {
            self.get_nbi(boxes.at(index), source, rank);
        }
        self.quiet();
    }

    #[inline(never)]
    #[track_caller]
    fn put_result(&self, dest: SymSlice<u8>, total: SymSlice<u8>, rank: u32) {
        self.put(dest, total, rank);
    }

    /// Zeroes a box, padding and all.
    #[inline(always)]
    #[track_caller]
    fn zero(&self, it: SymSlice<u8>) {
        // SAFETY: boxes are aligned and padded to 16 bytes.
        let words = unsafe { SymSlice::from_offset(it.offset(), it.len().div_ceil(8)) };
        self.sync_threads();
        clear(self.turn(), self.local(words));
    }
}

/// Cuts `all` into pieces of `most`, and a rest.
#[inline(always)]
fn pieces(all: Range<usize>, most: usize) -> impl Iterator<Item = Range<usize>> {
    let end = all.end;
    all.step_by(most)
        .map(move |start| start..end.min(start + most))
}
