//! Scripts of puts and gets.

use rushmem_conformance_kernels::step::{Op, PRIVATE_BYTES, Step};

use crate::script::{Script, TeamName, plain, transfer};

/// Every source offset, destination offset and length, each with one of the four transfers in turn.
pub(super) fn tails(script: &mut Script) {
    let (source, ops) = (
        script.room(16 + 65, 0),
        [Op::Put, Op::Get, Op::PutNbi, Op::GetNbi],
    );
    for (from, to) in (0..16).flat_map(|from| (0..16).map(move |to| (from, to))) {
        for len in 0..=65 {
            let (dest, op) = (script.room(len, to), ops[script.rng.usize(..4)]);
            script.round_the_ring(transfer(op, 1, dest, source + from, len));
        }
    }
}

pub(super) fn large(script: &mut Script) {
    const BYTES: usize = (1 << 20) + 4 * 77;
    let source = script.room(BYTES + 16, 0);
    for (op, width, to, from, bytes) in [
        (Op::Put, 4, 0, 0, BYTES),
        (Op::Get, 1, 3, 9, BYTES - 1),
        (Op::PutNbi, 1, 7, 7, 100_003),
        (Op::GetNbi, 4, 4, 8, 100_004),
        (Op::Put, 1, 0, 1, 70_000),
        (Op::Get, 1, 2, 15, 70_001),
        (Op::Get, 4, 0, 0, 65_536),
    ] {
        let dest = script.room(bytes, to);
        script.round_the_ring(transfer(op, width, dest, source + from, bytes / width));
    }
}

/// Each source is wiped, and each destination passed on, at the first moment that is allowed.
pub(super) fn buffers(script: &mut Script) {
    let completions = [Op::Quiet, Op::QuietPe];
    for (context, completion) in (0..2).flat_map(|context| completions.map(|op| (context, op))) {
        let mut add = |op: Op, width: usize, len: usize| {
            let [source, dest, copy] = [(); 3].map(|()| script.room(len * width, 0));
            script.round_the_ring(Step {
                context,
                ..transfer(op, width, dest, source, len)
            });
            if matches!(op, Op::PutNbi | Op::GetNbi) {
                script.round_the_ring(Step {
                    context,
                    ..plain(completion)
                });
            }
            script.round_the_ring(match op {
                Op::Get | Op::GetNbi | Op::G | Op::GetPrivate | Op::GetScoped => {
                    transfer(Op::Put, 1, copy, dest, len * width)
                }
                _ => transfer(Op::Wipe, 1, source, source, len * width),
            });
        };
        for len in [1, 8, 50, PRIVATE_BYTES] {
            for op in [Op::PutPrivate, Op::GetPrivate, Op::PutScoped, Op::GetScoped] {
                add(op, 1, len);
            }
            for op in [Op::Put, Op::Get, Op::PutNbi, Op::GetNbi] {
                add(op, 4, len);
            }
        }
        for width in [1, 2, 4, 8, 12] {
            add(Op::P, width, 1);
            add(Op::G, width, 1);
        }
    }
}

/// The elements that `count` blocks take up.
pub(super) fn extent(stride: usize, block: usize, count: usize) -> usize {
    if block == 0 {
        0
    } else {
        count.checked_sub(1).map_or(0, |gaps| gaps * stride + block)
    }
}

pub(super) fn strided(script: &mut Script) {
    let shapes = [
        [1, 1, 1, 9],
        [3, 2, 1, 1],
        [2, 5, 1, 700],
        [4, 7, 3, 41],
        [8, 4, 4, 50],
        [6, 2, 2, 33],
        [1300, 1400, 1290, 3],
    ];
    for (strides, width) in shapes
        .into_iter()
        .flat_map(|strides| [(strides, 1), (strides, 4)])
    {
        for (op, skew) in [
            (Op::PutStrided, 0),
            (Op::GetStrided, 0),
            (Op::PutStrided, width),
            (Op::GetStrided, 3 * width),
        ] {
            let [dest_len, len] =
                [strides[0], strides[1]].map(|stride| extent(stride, strides[2], strides[3]));
            let (dest, source) = (
                script.room(dest_len * width, skew),
                script.room(len * width, 0),
            );
            script.round_the_ring(Step {
                dest_len,
                strides,
                ..transfer(op, width, dest, source, len)
            });
        }
    }
}

/// Every PE signals the next, which waits, and passes on the data that it must then have.
pub(super) fn signals(script: &mut Script) {
    script.round_the_ring(Step {
        len: 100,
        ..plain(Op::StartSession)
    });
    for op in [Op::PutSignal, Op::PutSignalNbi, Op::Signal] {
        for (len, variant) in [0, 1, 10, 300, 20_000]
            .into_iter()
            .flat_map(|len| [(len, 0), (len, 1)])
        {
            let len = if op == Op::Signal { 0 } else { len };
            let [source, dest, copy] = [(); 3].map(|()| script.room(len * 4, 0));
            let (cell, seen) = (
                script.room_with(0, |_, _| 5_u64.to_le_bytes().into()),
                script.zero(),
            );
            let value = 1 << 40;
            script.round_the_ring(Step {
                cell,
                value,
                variant,
                ..transfer(op, 4, dest, source, len)
            });
            script.round_the_ring(Step {
                cell,
                value,
                dest: seen,
                ..plain(Op::WaitSignal)
            });
            script.round_the_ring(transfer(Op::Put, 4, copy, dest, len));
        }
    }
    script.round_the_ring(plain(Op::StopSession));

    let (cell, seen) = (script.zero(), script.zero());
    for pe in 0..script.pes {
        script.on(
            pe,
            Step {
                cell,
                value: 3,
                variant: 1,
                ..plain(Op::Signal)
            },
        );
    }
    script.on(
        0,
        Step {
            cell,
            value: 3 * u64::from(script.pes),
            dest: seen,
            ..plain(Op::WaitSignal)
        },
    );
}

pub(super) fn zero_lengths(script: &mut Script) {
    let place = script.room(0, 0);
    let nothing = |op| Step {
        strides: [1, 1, 1, 0],
        ..transfer(op, 4, place, place, 0)
    };
    for op in [
        Op::Put,
        Op::Get,
        Op::PutNbi,
        Op::GetNbi,
        Op::PutStrided,
        Op::GetStrided,
        Op::PutPrivate,
        Op::GetScoped,
    ] {
        script.round_the_ring(nothing(op));
    }
    script.round_the_ring(Step {
        strides: [0, 0, 0, 5],
        ..nothing(Op::PutStrided)
    });
    let reductions = [
        Op::Reduce,
        Op::ReduceScatter,
        Op::InclusiveScan,
        Op::ExclusiveScan,
        Op::Sum,
    ];
    for op in [
        Op::Broadcast,
        Op::Fcollect,
        Op::Alltoall,
        Op::AlltoallStrided,
    ]
    .into_iter()
    .chain(reductions)
    {
        script.together(TeamName::World, |_, _| nothing(op));
    }
    for lens in [[0, 0, 0], [2, 0, 1]] {
        let dest_len = 2 * script.pes as usize;
        let (dest, source, cell) = (
            script.room(dest_len * 4, 0),
            script.room(8, 0),
            script.zero(),
        );
        script.together(TeamName::World, |rank, _| Step {
            dest_len,
            cell,
            ..transfer(Op::Collect, 4, dest, source, lens[rank % 3])
        });
    }
}
