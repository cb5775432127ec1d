//! Turns the atomics of a wave whose lanes aim at one cell into a single atomic.
//!
//! The memory system applies atomics on one cell one at a time, so this is worth up to a factor of
//! the wave size. Each lane gets what it would have got had the lanes gone in order, with nothing
//! in between.
//!
//! A lane's earlier fence covers the atomic that another lane issues for it: the fence is over,
//! system-wide, before the lanes meet. PTX's formal model promises less, the hardware this.
//!
//! Two cases are inlined, closures and all, so that the kind of atomic stays a constant: scattered
//! lanes, and a whole wave that needs no scan. All others share one function, which keeps kernels
//! small.

use crate::LaneMask;
use crate::arch::{self, Lane, Order};
use crate::lanes::Lanes;
use crate::transport::{Amo, AmoOp};

/// Fewer lanes are served sooner by the memory system than by the shuffles of the shared function.
const FEWEST_LANES: u32 = 6;

/// A mapped, aligned cell, and how its old value is wanted, if at all.
#[derive(Clone, Copy)]
struct Aim {
    address: usize,
    fetch: Option<Order>,
}

/// Applies `amo` at `address`. With a `fetch` order, it returns the old value.
///
/// # Safety
/// The cell is mapped and aligned.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn apply(lane: Lane, address: usize, amo: Amo, fetch: Option<Order>) -> u64 {
    let aim = Aim { address, fetch };
    // The hardware already merges a wave's loads and stores.
    let is_plain = amo.op == AmoOp::Fetch || (amo.op == AmoOp::Swap && fetch.is_none());
    if is_plain || lane.is_host_thread() || is_scattered(lane, address) {
        return aim.issue(amo);
    }
    let lanes = Lanes::active(lane, 2);
    if lanes.mask.count() < FEWEST_LANES {
        return aim.issue(amo);
    }
    if let Some(wave) = lanes.whole_wave() {
        if !on_one_cell(wave, aim, amo) {
            return aim.issue(amo);
        }
        if amo.op == AmoOp::Swap {
            return together(
                wave,
                aim,
                amo,
                previous(wave, amo.operand, amo.bytes),
                amo.operand,
            );
        }
        if amo.op != AmoOp::CompareSwap && wave.is_uniform(amo.operand, amo.bytes) {
            let below = wave.below().count();
            return together(
                wave,
                aim,
                amo,
                repeated(amo, below),
                repeated(amo, below + 1),
            );
        }
    }
    in_general(
        lanes,
        address,
        fetch,
        amo.op,
        amo.bytes,
        amo.operand,
        amo.compare,
    )
}

/// Applies `amo` at `address` without a result, once for each set of lanes that ask for the same.
///
/// # Safety
/// The cell is mapped and aligned.
#[inline(always)]
#[track_caller]
pub(crate) unsafe fn merge(lane: Lane, address: usize, amo: Amo) {
    let (lanes, fetch) = (Lanes::active(lane, 0), None);
    let aim = Aim { address, fetch };
    let alike = LaneMask(lanes.matching(deed(aim, amo)).0 & lanes.matching(amo.operand).0);
    lanes.sync();
    if lane.lane_id() == alike.highest() {
        aim.issue(with_operand(amo, repeated(amo, alike.count())));
    }
    lanes.sync();
}

/// Takes scalars, which travel in registers.
#[inline(never)]
fn in_general(
    lanes: Lanes,
    address: usize,
    fetch: Option<Order>,
    op: AmoOp,
    bytes: usize,
    operand: u64,
    compare: u64,
) -> u64 {
    let (aim, amo) = (
        Aim { address, fetch },
        Amo {
            op,
            bytes,
            operand,
            compare,
        },
    );
    lanes.specialise(
        #[inline(always)]
        |lanes| match op {
            _ if !on_one_cell(lanes, aim, amo) => aim.issue(amo),
            AmoOp::CompareSwap => compare_swap(lanes, aim, amo),
            _ => {
                let through_me = scan(lanes, amo);
                together(
                    lanes,
                    aim,
                    amo,
                    previous(lanes, through_me, bytes),
                    through_me,
                )
            }
        },
    )
}

impl Aim {
    #[inline(always)]
    fn issue(self, amo: Amo) -> u64 {
        // SAFETY: an `Aim` is made only of what the caller of `apply` has vouched for.
        unsafe {
            match self.fetch {
                Some(order) => arch::fetch(self.address, amo, order),
                None => {
                    arch::update(self.address, amo);
                    0
                }
            }
        }
    }
}

/// Whether there is plainly nothing to combine: lanes whose addresses differ in one bit of a hash
/// differ. This vote is all that scattered atomics pay. A shuffle would queue behind the atomics
/// of other waves and cost a quarter of the rate, and `match.all` half.
#[inline(always)]
#[track_caller]
fn is_scattered(lane: Lane, address: usize) -> bool {
    // No three bits in a row are equal, so any five lanes a power of two apart differ.
    const HASH: u32 = 0x9a65_94d3;
    let bit = (address as u32).wrapping_mul(HASH) >> 31 == 1;
    // A mask that is used for nothing else lets ptxas see that it is uniform.
    !lane.agree(Lanes::active(lane, 1).mask, bit)
}

/// Whether all lanes do the same thing to the same cell.
#[inline(always)]
fn on_one_cell(lanes: Lanes, aim: Aim, amo: Amo) -> bool {
    lanes.is_uniform(deed(aim, amo), 8)
}

/// The same for lanes that do the same kind of thing to the same cell.
#[inline(always)]
fn deed(aim: Aim, amo: Amo) -> u64 {
    // Lanes can share an instruction while they differ in values that are not constants. No
    // address reaches bit 57, which leaves seven bits for those.
    let mode = aim.fetch.map_or(0, |order| 1 + order as u64);
    let kind = (amo.op as u64) << 3 | mode << 1 | u64::from(amo.bytes == 8);
    aim.address as u64 | kind << 57
}

/// Issues the one atomic. `earlier` is the operand that has the effect of all lanes below the
/// caller, and `through_me` the one that includes the caller.
#[inline(always)]
fn together(lanes: Lanes, aim: Aim, amo: Amo, earlier: u64, through_me: u64) -> u64 {
    // The result is needed at once anyway. If it could still be in flight afterwards, ptxas would
    // make scattered atomics wait too.
    let aim = Aim {
        fetch: aim.fetch.and(Some(Order::Acquire)),
        ..aim
    };
    let old = lanes.once(
        #[inline(always)]
        || aim.issue(with_operand(amo, through_me)),
    );
    if aim.fetch.is_none() {
        return 0;
    }
    let old = lanes.actors(old, amo.bytes);
    if lanes.below().is_empty() {
        old
    } else {
        with_operand(amo, earlier).result(old)
    }
}

/// One lane goes first, which settles it for all that expect anything but what it leaves.
#[inline(always)]
fn compare_swap(lanes: Lanes, aim: Aim, amo: Amo) -> u64 {
    let old = lanes.once(
        #[inline(always)]
        || aim.issue(amo),
    );
    let left = lanes.actors(amo.result(old), amo.bytes);
    match lanes.acts() {
        true => old,
        false if left == amo.compare => aim.issue(amo),
        false => left,
    }
}

#[inline(always)]
fn with_operand(amo: Amo, operand: u64) -> Amo {
    Amo { operand, ..amo }
}

/// The next lane down, or the caller if it is the lowest.
#[inline(always)]
fn lane_below(lanes: Lanes) -> u32 {
    let below = lanes.below();
    if below.is_empty() {
        lanes.lane.lane_id()
    } else {
        below.highest()
    }
}

#[inline(always)]
fn previous(lanes: Lanes, word: u64, bytes: usize) -> u64 {
    lanes.shuffle(word, bytes, lane_below(lanes))
}

/// The one operand that has the effect of the caller and all lanes below it.
#[inline(always)]
fn scan(lanes: Lanes, amo: Amo) -> u64 {
    let rank = lanes.below().count();
    if amo.op == AmoOp::Swap {
        return amo.operand;
    } else if lanes.is_uniform(amo.operand, amo.bytes) {
        return repeated(amo, rank + 1);
    }
    // Each step doubles the lanes covered. Lanes follow links, since the mask may have holes.
    let (mut through_me, mut link, mut covered) = (amo.operand, lane_below(lanes), 1);
    while covered < lanes.mask.count() {
        let before = lanes.shuffle(through_me, amo.bytes, link);
        if covered <= rank {
            through_me = with_operand(amo, through_me).result(before);
        }
        link = lanes.shuffle(link.into(), 4, link) as u32;
        covered *= 2;
    }
    through_me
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
