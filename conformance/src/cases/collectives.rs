//! Scripts of collectives. No barrier stands between them, so each must leave nothing behind.

use rushmem_conformance_kernels::reductions::PER_TYPE;
use rushmem_conformance_kernels::step::{Op, Step};

use super::transfers::extent;
use crate::script::{NUMBER_TYPES, Script, TeamName, plain, transfer};

/// Bytes for each PE, on both sides of where a CPU and a GPU leave the mailboxes.
const SIZES: [usize; 8] = [4, 20, 128, 132, 1000, 4096, 4100, 9004];

pub(super) const MOVING: [Op; 6] = [
    Op::Broadcast,
    Op::Fcollect,
    Op::Collect,
    Op::Alltoall,
    Op::AlltoallStrided,
    Op::Alltoallv,
];
pub(super) const REDUCING: [Op; 4] = [
    Op::Reduce,
    Op::ReduceScatter,
    Op::InclusiveScan,
    Op::ExclusiveScan,
];

/// Every size on the world, and one small and one large on each other team.
fn teams_and_sizes() -> impl Iterator<Item = (TeamName, usize)> {
    let others = [TeamName::Backwards, TeamName::Rows]
        .into_iter()
        .flat_map(|team| [(team, 20), (team, 4100)]);
    SIZES
        .map(|bytes| (TeamName::World, bytes))
        .into_iter()
        .chain(others)
}

pub(super) fn moving(script: &mut Script) {
    for (team, bytes) in teams_and_sizes() {
        for op in MOVING {
            add_moving(script, op, team, 4, bytes / 4, 0);
            if bytes <= 1000 {
                let skew = script.rng.usize(1..16);
                add_moving(script, op, team, 1, bytes - 1, skew);
            }
        }
        let (pes, len) = (script.pes as usize, bytes / 4);
        let (buffer, gathered) = (script.room(bytes, 0), script.room(bytes * pes, 0));
        script.together(team, |_, size| Step {
            pe: size as u32 - 1,
            ..transfer(Op::Broadcast, 4, buffer, buffer, len)
        });
        script.together(team, |rank, size| Step {
            dest_len: len * size,
            ..transfer(Op::Fcollect, 4, gathered, gathered + rank * bytes, len)
        });
        script.together(team, |_, _| plain(Op::Sync));
    }
}

/// Adds a collective on fresh memory that moves about `len` elements between each two PEs, and then
/// wipes its source, which no PE may still be reading.
pub(super) fn add_moving(
    script: &mut Script,
    op: Op,
    team: TeamName,
    width: usize,
    len: usize,
    skew: usize,
) {
    let pes = team.members(script.pes)[0].len();
    let strides = [3, 4, 2, len.div_ceil(16)];
    let most = pes * len.max(extent(4, 4, strides[3]));
    let (dest, source) = (
        script.room(most * width, skew),
        script.room(most * width, skew * 3 % 16),
    );
    let (root, variant) = (script.rng.u32(..), script.rng.u32(..2));
    let cell = script.room_with(0, |_, rng| {
        let extents = (0..2 * pes).flat_map(|_| {
            [
                rng.usize(..=most - len),
                rng.usize(..=len) * rng.usize(..4).min(1),
            ]
        });
        extents.flat_map(usize::to_le_bytes).collect()
    });
    script.together(team, |rank, size| {
        let (dest_len, len) = match op {
            Op::Broadcast => (len, len),
            Op::Fcollect => (len * size, len),
            Op::Collect => (most, len * ((rank + 2) % 3) / 2),
            Op::Alltoall => (len * size, len * size),
            Op::AlltoallStrided => (
                extent(3, 2, strides[3] * size),
                extent(4, 2, strides[3] * size),
            ),
            _ => (most, most),
        };
        Step {
            pe: root % size as u32,
            dest_len,
            cell,
            variant,
            strides,
            ..transfer(op, width, dest, source, len)
        }
    });
    script.round_the_ring(transfer(Op::Wipe, width, source, source, len));
}

/// Its result depends on the order of the ranks.
fn f32_sum() -> usize {
    let row = NUMBER_TYPES.iter().position(|number| number.name == "f32");
    row.unwrap_or(0) * PER_TYPE
}

/// More than a network's collectives move in one step.
pub(super) fn large(script: &mut Script) {
    let (world, len) = (TeamName::World, 30_001);
    for op in [Op::Broadcast, Op::Fcollect, Op::Alltoall] {
        add_moving(script, op, world, 4, len / script.pes as usize, 4);
    }
    for (op, in_place) in REDUCING.into_iter().zip([true, false, false, true]) {
        add_reducing(script, op, world, f32_sum(), len, 4, in_place);
    }
    if script.pes == 2 {
        add_reducing(script, Op::Reduce, world, f32_sum(), 70_001, 4, false);
    }
}

/// More than the room that a root may fill before it waits, with other collectives in between.
pub(super) fn many_broadcasts(script: &mut Script) {
    for round in 0..300 {
        let most = if round % 10 == 0 { 16_000 } else { 1000 };
        let len = script.rng.usize(1..=most);
        add_moving(script, Op::Broadcast, TeamName::World, 1, len, round % 16);
        match round {
            150 | 200 => add_moving(script, Op::Alltoall, TeamName::World, 1, 500, 0),
            250 => add_reducing(script, Op::Reduce, TeamName::World, f32_sum(), 300, 0, true),
            _ => {}
        }
    }
}

pub(super) fn reducing(script: &mut Script) {
    for (team, bytes) in teams_and_sizes() {
        for (op, in_place) in REDUCING
            .into_iter()
            .flat_map(|op| [(op, false), (op, true)])
        {
            let skew = 4 * script.rng.usize(..2) * script.rng.usize(..4);
            add_reducing(script, op, team, f32_sum(), bytes / 4, skew, in_place);
        }
    }
    for len in [1, 20_000] {
        let buffer = script.room_with(0, |pe, _| (pe + 1).to_le_bytes().repeat(len));
        script.together(TeamName::World, |_, _| {
            transfer(Op::Sum, 4, buffer, buffer, len)
        });
    }
}

pub(super) fn every_type(script: &mut Script) {
    for (row, number) in NUMBER_TYPES.iter().enumerate() {
        for variant in (0..number.operations.len()).map(|operation| row * PER_TYPE + operation) {
            add_reducing(
                script,
                Op::Reduce,
                TeamName::World,
                variant,
                7,
                number.alignment,
                false,
            );
        }
        // Large ones take the same arithmetic down another path.
        let variant = row * PER_TYPE + script.rng.usize(..number.operations.len());
        add_reducing(
            script,
            Op::Reduce,
            TeamName::World,
            variant,
            4096 / number.bytes + 3,
            0,
            false,
        );
    }
}

/// Adds a reduction on fresh memory with `len` elements in each PE's result.
pub(super) fn add_reducing(
    script: &mut Script,
    op: Op,
    team: TeamName,
    variant: usize,
    len: usize,
    skew: usize,
    in_place: bool,
) {
    let number = &NUMBER_TYPES[variant / PER_TYPE];
    let parts = |size: usize| if op == Op::ReduceScatter { size } else { 1 };
    let largest = team
        .members(script.pes)
        .iter()
        .map(Vec::len)
        .max()
        .unwrap_or(1);
    let most = len * parts(largest);
    let source = script.room_with(skew, |_, rng| (number.random)(most, largest, rng));
    let apart = script.room(len * number.bytes, 0);
    let (dest_len, variant) = (len * number.bytes, variant as u32);
    script.together(team, |rank, size| {
        let dest = if in_place {
            source + rank % parts(size) * dest_len
        } else {
            apart
        };
        Step {
            dest_len,
            variant,
            ..transfer(op, 1, dest, source, dest_len * parts(size))
        }
    });
}
