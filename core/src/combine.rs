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
    if amo.op == AmoOp::Fetch {
        return issue(amo);
    }
    let Some(block) = on_one_cell(ctx, address, amo, Some(order)) else {
        return issue(amo);
    };
    if amo.op == AmoOp::CompareSwap {
        // The first lane's outcome settles it for all that expect anything else.
        let mut old = 0;
        let settled = block.once(amo.bytes, || {
            old = issue(amo);
            amo.result(old)
        });
        return match block.is_lowest_active_lane() {
            true => old,
            false if settled == amo.compare => issue(amo),
            false => settled,
        };
    }
    let (earlier, operand) = scan(&block, amo);
    let old = block.once(amo.bytes, || issue(Amo { operand, ..amo }));
    match block.is_lowest_active_lane() {
        true => old,
        false => with_operand(amo, earlier).result(old),
    }
}

/// Applies an add, and, or or xor at `address`.
///
/// # Safety
/// The cell is mapped and aligned.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn update(ctx: &Ctx, address: usize, mut amo: Amo) {
    if let Some(block) = on_one_cell(ctx, address, amo, None) {
        amo.operand = scan(&block, amo).1;
        block.sync();
        if block.is_lowest_active_lane() {
            // SAFETY: the caller's promise.
            unsafe { arch::update(address, amo) };
        }
        // Keeps each lane's later accesses to the cell behind its share of the atomic.
        return block.sync();
    }
    // SAFETY: the caller's promise.
    unsafe { arch::update(address, amo) }
}

/// The active lanes, if there are several and all do the same thing to the same cell.
///
/// Scattered atomics pay only for the first shuffle and vote; `match.all` would halve their rate.
#[inline(always)]
#[track_caller]
fn on_one_cell<'a>(
    ctx: &Ctx<'a>,
    address: usize,
    amo: Amo,
    fetch: Option<Order>,
) -> Option<Block<'a>> {
    if ctx.lane.is_host_thread() {
        return None;
    }
    let block = Block::new(ctx);
    if !is_uniform(&block, address as u32 as u64, 4) || block.number_active_lanes() == 1 {
        return None;
    }
    // Lanes can share an instruction while they differ in values that are not constants. No
    // address reaches bit 57, which leaves seven bits for those.
    let mode = fetch.map_or(0, |order| 1 + order as u64);
    let kind = (amo.op as u64) << 3 | mode << 1 | u64::from(amo.bytes == 8);
    is_uniform(&block, address as u64 >> 32 | kind << 25, 4).then_some(block)
}

#[inline(always)]
fn is_uniform(block: &Block, word: u64, bytes: usize) -> bool {
    block.all(block.shuffle(word, bytes, block.lowest_active_lane()) == word)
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
