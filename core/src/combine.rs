//! Turns the atomics of a wave whose lanes aim at one cell into a single atomic.
//!
//! The memory system applies atomics on one cell one at a time, so this is worth up to a factor of
//! the wave size. Each lane gets what it would have got had the lanes gone in order, with nothing
//! in between.

use crate::arch::{self, Order};
use crate::transport::{Amo, AmoOp};
use crate::{Block, Ctx, Strategy};

/// Applies `amo` at `address` and returns the old value.
///
/// # Safety
/// The cell is mapped and aligned.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn fetch(ctx: &Ctx, address: usize, amo: Amo, order: Order) -> u64 {
    // SAFETY: the caller's promise.
    let issue = |amo: Amo| unsafe { arch::fetch(address, amo, order) };
    // The hardware already merges a wave's loads.
    if amo.op == AmoOp::Fetch || is_scattered(ctx, address) {
        return issue(amo);
    }
    Block::new(ctx).with_known_mask(
        #[inline(always)]
        |block| match amo.op {
            _ if !on_one_cell(block, address, amo, Some(order)) => issue(amo),
            AmoOp::CompareSwap => compare_swap(block, amo, issue),
            _ => {
                let (earlier, all) = scan(block, amo);
                let old = block.once_for_all(amo.bytes, || issue(with_operand(amo, all)));
                let mine = with_operand(amo, earlier).result(old);
                if block.is_lowest_active_lane() {
                    old
                } else {
                    mine
                }
            }
        },
    )
}

/// Applies an add, and, or or xor at `address`.
///
/// # Safety
/// The cell is mapped and aligned.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn update(ctx: &Ctx, address: usize, amo: Amo) {
    // SAFETY: the caller's promise.
    let issue = |amo: Amo| unsafe { arch::update(address, amo) };
    if is_scattered(ctx, address) {
        return issue(amo);
    }
    Block::new(ctx).with_known_mask(
        #[inline(always)]
        |block| {
            if !on_one_cell(block, address, amo, None) {
                return issue(amo);
            }
            let (_, all) = scan(block, amo);
            block.once(|| issue(with_operand(amo, all)));
        },
    )
}

/// The first lane's outcome settles it for all that expect anything else.
#[inline(always)]
fn compare_swap(block: &Block, amo: Amo, issue: impl Fn(Amo) -> u64) -> u64 {
    let mut old = 0;
    let settled = block.once_for_all(amo.bytes, || {
        old = issue(amo);
        amo.result(old)
    });
    match block.is_lowest_active_lane() {
        true => old,
        false if settled == amo.compare => issue(amo),
        false => settled,
    }
}

/// Whether there is plainly nothing to combine. This is all that scattered atomics pay: a shuffle
/// and a vote, where `match.all` would halve their rate.
///
/// The block is used for nothing else, so that ptxas can see that its mask is uniform.
#[inline(always)]
#[track_caller]
fn is_scattered(ctx: &Ctx, address: usize) -> bool {
    if ctx.lane.is_host_thread() {
        return true;
    }
    let block = Block::new(ctx);
    !is_uniform(&block, (address as u32).into(), 4) || block.number_active_lanes() == 1
}

/// Whether all lanes do the same thing to the same cell.
#[inline(always)]
fn on_one_cell(block: &Block, address: usize, amo: Amo, fetch: Option<Order>) -> bool {
    // Lanes can share an instruction while they differ in values that are not constants. No
    // address reaches bit 57, which leaves seven bits for those.
    let mode = fetch.map_or(0, |order| 1 + order as u64);
    let kind = (amo.op as u64) << 3 | mode << 1 | u64::from(amo.bytes == 8);
    is_uniform(block, address as u64 | kind << 57, 8)
}

/// Finding the highest lane is one instruction, and the lowest two.
#[inline(always)]
fn is_uniform(block: &Block, word: u64, bytes: usize) -> bool {
    block.all(block.shuffle(word, bytes, block.mask().highest()) == word)
}

#[inline(always)]
fn with_operand(amo: Amo, operand: u64) -> Amo {
    Amo { operand, ..amo }
}

/// The one operand that has the effect of all lanes below the caller (meaningless in the lowest),
/// and the one that has the effect of all lanes.
#[inline(always)]
fn scan(block: &Block, amo: Amo) -> (u64, u64) {
    let (mask, me) = (block.mask(), block.lane_id());
    let below = mask.below(me);
    let previous = if below.is_empty() {
        me
    } else {
        below.highest()
    };
    let mut through_me = amo.operand;
    if amo.op != AmoOp::Swap {
        if is_uniform(block, amo.operand, amo.bytes) {
            return (repeated(amo, below.count()), repeated(amo, mask.count()));
        }
        // Each step doubles the lanes covered. Lanes follow links, since the mask may have holes.
        let (mut link, mut covered) = (previous, 1);
        while covered < mask.count() {
            let before = block.shuffle(through_me, amo.bytes, link);
            if covered <= below.count() {
                through_me = with_operand(amo, through_me).result(before);
            }
            link = block.shuffle(link.into(), 4, link) as u32;
            covered *= 2;
        }
    }
    (
        block.shuffle(through_me, amo.bytes, previous),
        block.shuffle(through_me, amo.bytes, mask.highest()),
    )
}

/// The operand that has the effect of applying `amo` `times` times, for `times` of at least 1.
#[inline(always)]
fn repeated(amo: Amo, times: u32) -> u64 {
    match amo.op {
        AmoOp::Add => amo.operand.wrapping_mul(times.into()),
        AmoOp::Xor if times.is_multiple_of(2) => 0,
        _ => amo.operand,
    }
}
