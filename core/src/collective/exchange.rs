//! Collectives that move equal amounts of data.

use bytemuck::Pod;

use super::mailbox::Mailing;
use super::{equal_part, require_apart};
use crate::arch::in_registers;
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

    #[inline(always)]
    pub(super) fn source_for(self, sender: u32, receiver: u32) -> SymSlice<'a, u8> {
        match self.layout {
            Layout::Common | Layout::ToOthers => self.source.part(0, self.bytes),
            Layout::Personal => self.source.part(receiver as usize, self.bytes),
            Layout::InPlace => self.dest_for(sender),
        }
    }

    #[inline(always)]
    pub(super) fn dest_for(self, sender: u32) -> SymSlice<'a, u8> {
        self.dest.part(
            if self.root.is_none() {
                sender as usize
            } else {
                0
            },
            self.bytes,
        )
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
        if self.mails(team, plan.bytes) {
            return self.mail(
                team,
                #[inline(always)]
                |mailing| exchange_by_mail(mailing, team, plan),
            );
        }
        // Only a copy goes on the stack.
        let ctx = *self;
        if self.maps(team) {
            ctx.exchange_directly(team, plan);
        } else {
            ctx.exchange_over_network(team, plan);
        }
    }

    #[inline(never)]
    #[track_caller]
    fn exchange_directly(&self, team: Team, plan: Plan) {
        let (all, team, plan) = (in_registers(self), in_registers(&team), in_registers(&plan));
        let ctx = all.thread().within(team);
        all.between_inlined_barriers(team, || {
            // Each PE starts with another, which spreads the reads.
            for sender in (0..team.size).map(|distance| team.ahead(distance)) {
                let (dest, source) = (plan.dest_for(sender), plan.source_for(sender, team.rank));
                if plan.delivers(sender, team.rank)
                    && (sender != team.rank || dest.offset() != source.offset())
                {
                    let to = all.state.heap + dest.offset();
                    if let Some(from) = ctx.route(source.offset(), sender).address() {
                        // SAFETY: parts of two mapped heaps, of the same length.
                        unsafe { all.copy(to, from, plan.bytes) };
                    }
                }
            }
        });
    }
}

/// A PE with nothing to say still sends one chunk if the mailing must be full.
#[inline(always)]
#[track_caller]
fn exchange_by_mail(mailing: &Mailing, team: Team, plan: Plan) {
    let chunks = plan.bytes.div_ceil(CHUNK) as u32;
    let items = || {
        mailing
            .turn
            .share((chunks * team.size) as usize)
            .map(|item| {
                let (rank, index) = (item as u32 / chunks, (item as u32 % chunks) as usize);
                (rank, index, CHUNK.min(plan.bytes - index * CHUNK))
            })
    };
    let (sends, is_full) = (plan.sends(team.rank), mailing.must_be_full());
    for (receiver, index, bytes) in items().filter(|&(_, index, _)| sends || is_full && index == 0)
    {
        let address = mailing.chunk_of(plan.source_for(team.rank, receiver), index);
        let chunk = if sends {
            // SAFETY: the chunk is within the receiver's part of this PE's source.
            unsafe { Chunk::read(address, bytes) }
        } else {
            Chunk::ZERO
        };
        mailing.send(receiver, index, chunk, bytes);
    }
    for (sender, index, bytes) in
        items().filter(|&(sender, index, _)| plan.sends(sender) || is_full && index == 0)
    {
        let chunk = mailing.receive(sender, index, bytes);
        if plan.delivers(sender, team.rank) {
            // SAFETY: the chunk is within the sender's part of this PE's destination.
            unsafe { chunk.write(mailing.chunk_of(plan.dest_for(sender), index), bytes) };
        }
    }
}
