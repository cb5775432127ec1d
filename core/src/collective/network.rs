//! Collectives of a team whose heaps are not all mapped, where every hop counts.
//!
//! Small ones among a few PEs swap letters in one hop, and small reductions among many go up and
//! down a tree. Larger ones meet first, and then push their data behind signals. Each PE counts the
//! signals that it is owed, so nothing is reset.

use super::After;
use super::barrier::RADIX;
use super::exchange::Plan;
use crate::arch::Order;
use crate::control::{BARRIER_ROUNDS, MAILBOX_PES, SCRATCH_BYTES};
use crate::{Cmp, Ctx, Group, Signal, Sym, SymSlice, Team};

/// The most bytes that go up and down a tree.
const TREE_BYTES: usize = 1024;

/// Which of a slot's signals count what. A team uses either those for letters and roots, or the
/// tree's.
const FIRST_LETTERS: usize = 0;
pub(super) const FIRST_ROOT: usize = 2;
const FIRST_LEVEL: usize = 0;
const FROM_PARENT: usize = BARRIER_ROUNDS;
pub(super) const PUSHES: usize = FROM_PARENT + 1;
const PUSHES_OWED: usize = PUSHES + 1;

pub(super) const HALF: usize = SCRATCH_BYTES / 2;

/// Equal boxes of scratch memory, aligned for any access.
#[derive(Clone, Copy)]
pub(super) struct Boxes {
    memory: SymSlice<'static, u8>,
    bytes: usize,
}

impl Boxes {
    /// The first or the second half of a team's scratch memory, in boxes of `bytes`.
    #[inline(always)]
    pub(super) fn half(team: Team, half: usize, bytes: usize) -> Self {
        let memory = team.slot().scratch().part(half, HALF);
        Self { memory, bytes }
    }

    /// How many boxes of `bytes` a half has.
    #[inline(always)]
    pub(super) fn in_half(bytes: usize) -> usize {
        HALF / bytes.max(1).next_multiple_of(16)
    }

    #[inline(always)]
    pub(super) fn at(self, index: usize) -> SymSlice<'static, u8> {
        let start = index * self.bytes.next_multiple_of(16);
        self.memory.slice(start..start + self.bytes)
    }
}

/// Whether each member has a box for `bytes` from every other.
#[inline(always)]
pub(super) fn fits_letters(team: Team, bytes: usize) -> bool {
    team.size <= MAILBOX_PES && Boxes::in_half(bytes) >= team.size as usize
}

#[inline(always)]
pub(super) fn fits_tree(team: Team, bytes: usize) -> bool {
    team.size > MAILBOX_PES && bytes <= TREE_BYTES
}

impl<G: Group> Ctx<'_, G> {
    #[inline(never)]
    #[track_caller]
    pub(super) fn exchange_over_network(&self, team: Team, plan: Plan) {
        if fits_letters(team, plan.bytes) {
            let letters = self.swap_letters(team, plan);
            for sender in (0..team.size).filter(|&sender| plan.delivers(sender, team.rank)) {
                self.copy_own(plan.dest_for(sender), letters.at(sender as usize));
            }
            return;
        }
        let pushes = team.slot().signal(PUSHES);
        self.barrier_out_of_line(team, After::Stores);
        if let Some(root) = plan.root {
            return self.broadcast_down_tree(team, plan, root);
        }
        // Each PE starts with another, which spreads the load.
        for receiver in (1..team.size).map(|distance| team.ahead(distance)) {
            let source = plan.source_for(team.rank, receiver);
            self.deliver(team, (plan.dest_for(team.rank), pushes), source, receiver);
        }
        self.copy_own(
            plan.dest_for(team.rank),
            plan.source_for(team.rank, team.rank),
        );
        self.await_pushes(team, team.size - 1);
    }

    /// Sends what `plan` says to every member, and returns the boxes with what each has sent. A PE
    /// with nothing to say still signals, so none is ever more than one swap ahead, and two sets of
    /// boxes are enough.
    #[inline(never)]
    #[track_caller]
    pub(super) fn swap_letters(&self, team: Team, plan: Plan) -> Boxes {
        let number = self.change_halves(team, team.size as usize * plan.bytes.next_multiple_of(16));
        self.swap_in_half(team, number, plan);
        Boxes::half(team, number as usize % 2, plan.bytes)
    }

    /// The swap that follows change `number` of the halves.
    #[inline(always)]
    #[track_caller]
    pub(super) fn swap_in_half(&self, team: Team, number: u64, plan: Plan) {
        let (half, me) = (number as usize % 2, team.rank);
        let arrived = team.slot().signal(FIRST_LETTERS + half);
        let boxes = Boxes::half(team, half, plan.bytes);
        let letter = |receiver| match plan.sends(me) {
            true => plan.source_for(me, receiver),
            false => plan.source.slice(..0),
        };
        for receiver in (1..team.size).map(|distance| team.ahead(distance)) {
            self.deliver(
                team,
                (boxes.at(me as usize), arrived),
                letter(receiver),
                receiver,
            );
        }
        self.copy_own(boxes.at(me as usize), letter(me));
        self.await_signals(arrived, number.div_ceil(2) * u64::from(team.size - 1));
    }

    /// Folds `source` of all members into `dest` on each. `fold(total, value)` does a thread's share
    /// of one step. No PE sends again before it has the result, so one set of boxes is enough.
    #[inline(always)]
    #[track_caller]
    pub(super) fn reduce_in_tree(
        &self,
        team: Team,
        (dest, source): (SymSlice<u8>, SymSlice<u8>),
        fold: impl Fn(SymSlice<u8>, SymSlice<u8>),
    ) {
        let (number, slot) = (self.count_up(team, team.slot().mailings(), 1), team.slot());
        // Boxes keep their places whatever the size, since a child may be a reduction ahead.
        let at = |index| slot.scratch().part(index, TREE_BYTES).slice(..source.len());
        let (total, result) = (at(0), at(RADIX as usize));
        let from_child = |level: usize, child: u64| at(level * RADIX as usize + child as usize);
        let (node, mut step, mut level) = (Node::new(team, 0), 1, 0);
        self.copy_own(total, source);
        while step < node.reach {
            let children = node.children(step);
            self.await_signals(slot.signal(FIRST_LEVEL + level), number * children);
            (1..=children).for_each(|child| fold(total, from_child(level, child)));
            (step, level) = (step * RADIX, level + 1);
        }
        let outcome = if node.rank == 0 {
            total
        } else {
            let child = node.rank / step % RADIX;
            let place = (from_child(level, child), slot.signal(FIRST_LEVEL + level));
            self.deliver(team, place, total, (node.rank - child * step) as u32);
            self.await_signals(slot.signal(FROM_PARENT), number);
            result
        };
        self.tell_children(team, node, (result, slot.signal(FROM_PARENT)), outcome);
        self.copy_own(dest, outcome);
    }

    #[inline(always)]
    #[track_caller]
    fn broadcast_down_tree(&self, team: Team, plan: Plan, root: u32) {
        let dest = plan.dest_for(root);
        let source = if team.rank == root {
            plan.source_for(root, root)
        } else {
            self.await_pushes(team, 1);
            dest
        };
        let place = (dest, team.slot().signal(PUSHES));
        self.tell_children(team, Node::new(team, root), place, source);
        if plan.delivers(root, team.rank) {
            self.copy_own(dest, source);
        }
    }

    /// The largest subtrees hear first.
    #[inline(never)]
    #[track_caller]
    fn tell_children(&self, team: Team, node: Node, place: Place, source: SymSlice<u8>) {
        let mut step = node.reach;
        while step > 1 {
            step /= RADIX;
            for child in 1..=node.children(step) {
                self.deliver(team, place, source, team.ahead((child * step) as u32));
            }
        }
    }

    #[inline(never)]
    #[track_caller]
    pub(super) fn deliver(
        &self,
        team: Team,
        (dest, signal): Place,
        source: SymSlice<u8>,
        rank: u32,
    ) {
        self.among(team)
            .put_signal(dest, source, signal, Signal::Add(1), rank);
    }

    /// Copies within this PE's heap, and synchronises the group before and after.
    #[inline(never)]
    #[track_caller]
    pub(super) fn copy_own(&self, dest: SymSlice<u8>, source: SymSlice<u8>) {
        let (heap, bytes) = (self.state.heap, source.len().min(dest.len()));
        self.sync_threads();
        if dest.offset() != source.offset() {
            // SAFETY: two parts of this PE's heap.
            unsafe { self.copy(heap + dest.offset(), heap + source.offset(), bytes) };
        }
        self.sync_threads();
    }

    #[inline(never)]
    #[track_caller]
    fn await_signals(&self, signal: Sym<u64>, count: u64) {
        self.wait_until(signal, Cmp::Ge, count);
    }

    #[inline(always)]
    #[track_caller]
    pub(super) fn await_pushes(&self, team: Team, count: u32) {
        let owed = self.count_up(team, team.slot().signal(PUSHES_OWED), count.into());
        self.await_signals(team.slot().signal(PUSHES), owed);
    }

    /// Adds to a word that only this PE uses, and returns the sum.
    #[inline(never)]
    #[track_caller]
    pub(super) fn count_up(&self, team: Team, word: Sym<u64>, amount: u64) -> u64 {
        self.require_alive(team);
        self.by_leader(|shmem| {
            let sum = shmem.read_own(word, Order::Relaxed) + amount;
            shmem.write_own(word, sum);
            sum
        })
    }
}

/// Where data goes, and the signal that counts it.
type Place<'a> = (SymSlice<'a, u8>, Sym<'a, u64>);

/// A PE in a tree where the children of `rank` are `rank + child * step`, for each power `step` of
/// the radix below `reach`.
#[derive(Clone, Copy)]
struct Node {
    /// The distance from the root.
    rank: u64,
    size: u64,
    reach: u64,
}

impl Node {
    #[inline(always)]
    fn new(team: Team, root: u32) -> Self {
        let (rank, size) = (u64::from(team.ahead(team.size - root)), team.size.into());
        let mut reach = 1;
        while reach < size && rank.is_multiple_of(reach * RADIX) {
            reach *= RADIX;
        }
        Self { rank, size, reach }
    }

    #[inline(always)]
    fn children(self, step: u64) -> u64 {
        ((self.size - 1 - self.rank) >> step.trailing_zeros()).min(RADIX - 1)
    }
}
