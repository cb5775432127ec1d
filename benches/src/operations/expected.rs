//! What the sources hold, and what a call must make of them.

use std::ops::Range;

use rushmem_bench_kernels::operations::Op::*;

use super::calls::Call;

/// Words of a PE's source. Any two make a normal `f64`, and the last PE's is the greatest.
pub(super) fn given(pe: u32, words: Range<usize>) -> impl Iterator<Item = u32> {
    words.map(move |index| 0x0101_0101 + (pe << 16) + index as u32)
}

/// The start of PE `me`'s destination after `total` rounds. The rest stays zero. It is `None` where
/// the result depends on timing.
pub(super) fn expected(call: Call, me: u32, pes: u32, total: u64) -> Option<Vec<u8>> {
    let (len, groups) = (call.lengths(pes).0, call.groups());
    let (words, each) = (len.div_ceil(4), call.bytes / 4);
    let own = me as usize * each..(me as usize + 1) * each;
    let bytes = |words: Vec<u32>| bytemuck::cast_slice(&words)[..len].to_vec();
    let copy = |pe| bytes(given(pe, 0..words).collect());
    let cells = |cells: Vec<u64>| bytemuck::cast_slice(&cells).to_vec();
    let sum = |range| {
        let others = (0..pes).sum::<u32>() << 16;
        let sums = given(0, range).map(|word| word.wrapping_mul(pes).wrapping_add(others));
        bytes(sums.collect())
    };
    Some(match (call.op, me) {
        (ContendedFetchAdd, 0) | (PingPongInFlood, 1) => return None,
        (P, 1) => cells(vec![7; groups]),
        (PAndQuiet | Add | FetchAdd | Swap | CompareSwap, 1) => cells(vec![total; groups]),
        (FetchAdd | Swap | CompareSwap, 0) => cells(vec![(0..total).sum(); groups]),
        (ContendedAdd | ContendedFetchAdd, 1) => cells(vec![total * groups as u64]),
        (G, 0) => {
            let origins = bytemuck::pod_collect_to_vec::<u8, u64>(&copy(1));
            cells(origins.iter().map(|it| it.wrapping_mul(total)).collect())
        }
        (Put | PutSignal, 1) | (Broadcast, _) => copy(0),
        (Get | PutSignal, 0) => copy(1),
        (StridedPut, 1) | (StridedGet, 0) => {
            let mut all = copy(1 - me);
            all.chunks_mut(16).for_each(|pair| pair[8..].fill(0));
            all
        }
        (Fcollect, _) => bytes((0..pes).flat_map(|pe| given(pe, 0..each)).collect()),
        (Alltoall, _) => bytes((0..pes).flat_map(|pe| given(pe, own.clone())).collect()),
        (ReduceScatter, _) => sum(own),
        (Sum, _) => sum(0..each),
        (Max, _) => copy(pes - 1),
        _ => Vec::new(),
    })
}
