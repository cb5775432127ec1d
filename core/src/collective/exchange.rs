//! Collectives that move equal amounts of data.

use bytemuck::Pod;

use super::mailbox::{Mailing, chunk_size};
use super::{After, equal_part, require_apart};
use crate::chunk::{CHUNK, Chunk};
use crate::observe::{Collective, Kind};
use crate::rma::{Local, require_room};
use crate::{Ctx, Group, Strides, SymSlice, Team};

/// Each PE gets `bytes` from each PE, or from `root` alone.
#[derive(Clone, Copy)]
pub(super) struct Plan<'a> {
    pub(super) dest: SymSlice<'a, u8>,
    pub(super) source: SymSlice<'a, u8>,
    pub(super) bytes: usize,
    pub(super) root: Option<u32>,
    pub(super) layout: Layout,
}

/// Where a sender has a receiver's data.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// The source is the same for all.
    Common,
    /// Like `Common`, but the sender's own destination stays as it is.
    ToOthers,
    /// The source has a part for each receiver.
    Personal,
    /// The data is already in its place in the sender's destination.
    InPlace,
}

impl<'a> Plan<'a> {
    /// Nobody has anything to say.
    #[inline(always)]
    pub(super) fn nothing(team: Team) -> Self {
        let none = team.slot().scratch().slice(..0);
        Self {
            dest: none,
            source: none,
            bytes: 0,
            root: None,
            layout: Layout::Common,
        }
    }

    fn describe(self, team: Team) -> Collective {
        let kind = match (self.root, self.layout) {
            (Some(_), _) => Kind::Broadcast,
            (None, Layout::Personal) => Kind::Alltoall,
            (None, _) => Kind::Fcollect,
        };
        let (me, nothing) = (team.rank, self.dest.slice(..0));
        let source = if self.sends(me) { self.source } else { nothing };
        let keeps_dest = self.root == Some(me) && (!self.delivers(me, me) || self.dest == source);
        let dest = if keeps_dest { nothing } else { self.dest };
        Collective {
            root: self.root.map(|root| team.pe(root)),
            ..Collective::new(kind, team).moving(dest, source, self.bytes)
        }
    }

    #[inline(always)]
    pub(super) fn sends(self, sender: u32) -> bool {
        self.root.is_none_or(|root| root == sender)
    }

    /// Whether `receiver` keeps what `sender` has for it.
    #[inline(always)]
    pub(super) fn delivers(self, sender: u32, receiver: u32) -> bool {
        self.sends(sender) && !(sender == receiver && matches!(self.layout, Layout::ToOthers))
    }

    /// Where `sender` has the data for `receiver`. A plan's buffers have room for all ranks.
    #[inline(always)]
    fn source_offset(self, sender: u32, receiver: u32) -> usize {
        match self.layout {
            Layout::Common | Layout::ToOthers => self.source.offset(),
            Layout::Personal => self.source.offset() + receiver as usize * self.bytes,
            Layout::InPlace => self.dest_offset(sender),
        }
    }

    #[inline(always)]
    fn dest_offset(self, sender: u32) -> usize {
        self.dest.offset() + self.root.map_or(sender as usize * self.bytes, |_| 0)
    }

    #[inline(always)]
    pub(super) fn source_for(self, sender: u32, receiver: u32) -> SymSlice<'a, u8> {
        let buffer = match self.layout {
            Layout::InPlace => self.dest,
            _ => self.source,
        };
        let start = self.source_offset(sender, receiver) - buffer.offset();
        buffer.slice(start..start + self.bytes)
    }

    #[inline(always)]
    pub(super) fn dest_for(self, sender: u32) -> SymSlice<'a, u8> {
        let start = self.dest_offset(sender) - self.dest.offset();
        self.dest.slice(start..start + self.bytes)
    }
}

impl<G: Group> Ctx<'_, G> {
    /// Copies `source` of the rank `root` to the start of `dest` on every PE, the root included.
    /// They may be the same buffer.
    #[inline(always)]
    #[track_caller]
    pub fn broadcast<T: Pod>(&self, team: Team, dest: SymSlice<T>, source: SymSlice<T>, root: u32) {
        self.spread(team, (dest, source), root, Layout::Common);
    }

    /// Like [`broadcast`](Self::broadcast), but leaves the root's `dest` as it is.
    #[doc(hidden)]
    #[inline(always)]
    #[track_caller]
    pub fn broadcast_to_others<T: Pod>(
        &self,
        team: Team,
        dest: SymSlice<T>,
        source: SymSlice<T>,
        root: u32,
    ) {
        self.spread(team, (dest, source), root, Layout::ToOthers);
    }

    #[inline(always)]
    #[track_caller]
    fn spread<T: Pod>(
        &self,
        team: Team,
        (dest, source): (SymSlice<T>, SymSlice<T>),
        root: u32,
        layout: Layout,
    ) {
        team.checked_pe(root);
        require_room(source.len(), dest.len());
        let (dest, source) = (dest.slice(..source.len()).cast(), source.cast());
        if dest != source {
            require_apart(dest, source);
        }
        self.exchange(
            team,
            Plan {
                dest,
                source,
                bytes: source.len(),
                root: Some(root),
                layout,
            },
        );
    }

    /// Puts every PE's `source` into `dest` in the order of their ranks (`shmem_fcollect`). A PE's
    /// source may be its own place in `dest` if it is so on all of them.
    #[inline(always)]
    #[track_caller]
    pub fn fcollect<T: Pod>(&self, team: Team, dest: SymSlice<T>, source: SymSlice<T>) {
        let total = source.len().saturating_mul(team.size as usize);
        require_room(total, dest.len());
        let (dest, source) = (dest.slice(..total).cast(), source.cast::<u8>());
        let (bytes, own) = (source.len(), team.rank as usize * source.len());
        let layout = if source.offset() == dest.offset() + own {
            Layout::InPlace
        } else {
            require_apart(dest, source);
            Layout::Common
        };
        self.exchange(
            team,
            Plan {
                dest,
                source,
                bytes,
                root: None,
                layout,
            },
        );
    }

    /// Cuts `source` into equal parts and sends part `i` to rank `i`. `dest` gets the parts in the
    /// order of their senders.
    #[inline(always)]
    #[track_caller]
    pub fn alltoall<T: Pod>(&self, team: Team, dest: SymSlice<T>, source: SymSlice<T>) {
        let bytes = equal_part(source.len(), team) * size_of::<T>();
        require_room(source.len(), dest.len());
        let (dest, source) = (dest.slice(..source.len()).cast(), source.cast());
        require_apart(dest, source);
        self.exchange(
            team,
            Plan {
                dest,
                source,
                bytes,
                root: None,
                layout: Layout::Personal,
            },
        );
    }

    /// Like [`alltoall`](Self::alltoall), where each part is what `strides` picks, and the next
    /// part starts one stride after its last block (`shmem_alltoalls`).
    #[inline]
    #[track_caller]
    pub fn alltoall_strided<T: Pod>(
        &self,
        team: Team,
        dest: SymSlice<T>,
        source: SymSlice<T>,
        strides: Strides,
    ) {
        let count = strides.count.saturating_mul(team.size as usize);
        Strides { count, ..strides }.check(dest.len(), source.len());
        if count == 0 || strides.block == 0 {
            return self.sync_threads();
        }
        let used = |stride: usize| ..(count - 1) * stride + strides.block;
        require_apart(
            dest.slice(used(strides.dest)).cast(),
            source.slice(used(strides.source)).cast(),
        );
        let call = || Collective {
            bytes: strides.count * strides.block * size_of::<T>(),
            ..Collective::new(Kind::StridedAlltoall, team)
        };
        let all = self.announce(call);
        let ctx = all.within(team);
        let source = source.slice(team.rank as usize * strides.count * strides.source..);
        all.between_barriers(team, || {
            for rank in (0..team.size).map(|distance| team.ahead(distance)) {
                let dest = dest.slice(rank as usize * strides.count * strides.dest..);
                // SAFETY: the destination is in the heap, and the barrier completes the get.
                unsafe { ctx.get_strided_part(dest.span(self.state.heap), source, strides, rank) };
            }
        });
        self.conclude(call);
    }

    #[inline(always)]
    #[track_caller]
    fn exchange(&self, team: Team, plan: Plan) {
        let call = || plan.describe(team);
        self.announce(call).carry_out(team, plan);
        self.conclude(call);
    }

    /// The way by mail is inlined: a lone wave spends more time on instructions than on the hop.
    #[inline(always)]
    #[track_caller]
    fn carry_out(&self, team: Team, plan: Plan) {
        if plan.bytes == 0 {
            return self.sync_threads();
        }
        if let Some(root) = plan.root.filter(|_| self.goes_ahead(team, plan.bytes)) {
            return self.broadcast_ahead(team, plan, root);
        }
        if self.mails(team, plan.bytes) {
            return self.mail(
                team,
                #[inline(always)]
                |mailing| exchange_by_mail(mailing, team, plan),
            );
        }
        if self.maps(team) {
            return self.exchange_directly(team, plan);
        }
        // Only a copy goes on the stack.
        let ctx = *self;
        ctx.exchange_over_network(team, plan);
    }

    /// Each PE reads what is meant for it, so only the first barrier needs a fence. It is inlined
    /// because that fence empties the cache which holds a GPU's stack.
    #[inline(always)]
    #[track_caller]
    fn exchange_directly(&self, team: Team, mut plan: Plan) {
        let is_staged = plan.root.is_none() && self.stages(team, plan.source);
        if is_staged {
            plan.source = self.stage(team, plan.source);
            if let Layout::InPlace = plan.layout {
                plan.layout = Layout::Common;
            }
        }
        let (heaps, me) = (self.heaps(team), team.rank);
        let fetch = |turn, sender| {
            let to = self.state.heap + plan.dest_offset(sender);
            let from = heaps.of(sender) + plan.source_offset(sender, me);
            // SAFETY: parts of two members' heaps, of the same length.
            unsafe { self.copy_in_turn(turn, to, from, plan.bytes) };
        };
        self.meet_around(
            team,
            After::Stores,
            #[inline(always)]
            || {
                if plan.delivers(me, me) && plan.dest_offset(me) != plan.source_offset(me, me) {
                    fetch(self.turn(), me);
                }
            },
        );
        let peers = plan.root.map_or(team.size - 1, |root| (root != me).into());
        let (ways, turn) = (self.turn()).divided(self.wave_size(), peers as usize, plan.bytes);
        for distance in ways.share(peers as usize) {
            // Each PE starts with another, which spreads the reads.
            fetch(turn, plan.root.unwrap_or(team.ahead(distance as u32 + 1)));
        }
        self.part(team, After::Reads, is_staged);
    }
}

/// A PE with nothing to say still sends one chunk.
#[inline(always)]
#[track_caller]
fn exchange_by_mail(mailing: &Mailing, team: Team, plan: Plan) {
    let chunks = (plan.bytes as u32).div_ceil(CHUNK as u32);
    // A power of two of items for each rank spares a division.
    let shift = u32::BITS - (chunks - 1).leading_zeros();
    let split = |item: u32| (item >> shift, item & !(u32::MAX << shift));
    let is_sent = |sender, index| match plan.sends(sender) {
        true => index < chunks,
        false => index == 0,
    };
    mailing.share(
        team.size << shift,
        #[inline(always)]
        |item| {
            let (receiver, index) = split(item);
            if is_sent(team.rank, index) {
                let address = mailing.chunk_of(plan.source_offset(team.rank, receiver), index);
                let bytes = chunk_size(plan.bytes, index);
                // SAFETY: the team has the receiver, and the chunk is within its part of the source.
                unsafe {
                    let chunk = match plan.sends(team.rank) {
                        true => Chunk::read(address, bytes),
                        false => Chunk::ZERO,
                    };
                    mailing.send(receiver, index, chunk, bytes);
                }
            }
        },
    );
    mailing.share(
        team.size << shift,
        #[inline(always)]
        |item| {
            let (sender, index) = split(item);
            if is_sent(sender, index) {
                let bytes = chunk_size(plan.bytes, index);
                let chunk = mailing.receive(sender, index, bytes);
                if plan.delivers(sender, team.rank) {
                    // SAFETY: the chunk is within the sender's part of this PE's destination.
                    unsafe {
                        chunk.write(mailing.chunk_of(plan.dest_offset(sender), index), bytes)
                    };
                }
            }
        },
    );
}
