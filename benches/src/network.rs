//! The host side of `network`.

use rushmem::{DeviceKind, Error, Shape};
use rushmem_bench_kernels::Rounds;
use rushmem_bench_kernels::network::{Op, traffic};
use rushmem_bench_kernels::operations::Op as Bulk;

use crate::harness::{Harness, Trial, expect};
use crate::operations::{KIB, MIB, in_kernel, parameters};

const BULK: [(Bulk, usize); 14] = [
    (Bulk::Put, 4 * KIB),
    (Bulk::Put, 100_000),
    (Bulk::Put, 4 * MIB),
    (Bulk::Barrier, 0),
    (Bulk::Broadcast, 8),
    (Bulk::Broadcast, MIB),
    (Bulk::Fcollect, 8),
    (Bulk::Fcollect, 40_000),
    (Bulk::Alltoall, 8),
    (Bulk::Alltoall, 40_000),
    (Bulk::Sum, 8),
    (Bulk::Sum, 4 * KIB),
    (Bulk::Sum, 40_004),
    (Bulk::Sum, MIB),
];

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    let (one, group) = (Shape::new(1, 1), harness.fixed_shape(1, 256));
    let many = harness.shape(if harness.on_gpu() { 8 } else { 1 }, 256);
    let streamed = 200_000 / many.threads;
    for (op, name, shape, bytes, timed) in [
        (Op::PingPong, "ping-pong", one, 8, 2000),
        (
            Op::PingPong,
            "ping-pong beside a flood",
            Shape::new(2, 256),
            8,
            2000,
        ),
        (Op::P, "p", many, 8, streamed),
        (Op::Add, "add", many, 8, streamed),
        (Op::G, "g", one, 8, 2000),
        (Op::FetchAdd, "fetch_add", one, 8, 2000),
        (Op::StridedPut, "strided put", group, 8000, 100),
        (Op::Get, "get", group, 4 * KIB, 1000),
        (Op::Get, "get", group, 4 * MIB, 10),
    ] {
        // A simulated flood would take the rally's own thread.
        if name.ends_with("flood") && !harness.on_gpu() {
            continue;
        }
        let fewer = if harness.job.device() == DeviceKind::Sim {
            10
        } else {
            1
        };
        let rounds = harness.rounds(timed / 10 / fewer + 1, timed / fewer);
        harness.row(parameters(Some(shape), name, bytes), "us", |harness| {
            trial(harness, op, shape, bytes, rounds)
        })?;
    }
    BULK.into_iter()
        .try_for_each(|(op, bytes)| in_kernel(harness, (op, bytes, 0), 1))
}

fn trial(
    harness: &Harness,
    op: Op,
    shape: Shape,
    bytes: usize,
    rounds: Rounds,
) -> Result<Trial, Error> {
    let (job, threads) = (harness.job, (shape.workgroups * shape.threads) as usize);
    let (len, calls) = match op {
        Op::StridedPut => (bytes / 4, 1),
        Op::Get => (bytes / 8, 1),
        Op::PingPong => (threads, 1),
        _ => (threads, threads),
    };
    let (me, total) = (job.my_pe(), u64::from(rounds.total()));
    let words = job.alloc_from(&vec![1 + u64::from(me); len])?;
    let (flags, clocks) = (
        job.alloc_zeroed(2)?,
        job.alloc_zeroed(shape.workgroups as usize)?,
    );
    let callers = if op == Op::PingPong { 2 } else { 1 };
    let call = traffic(op, words.all(), flags.all(), rounds, clocks.all());
    harness.launch(callers, shape, call)?;

    let expected = |index: usize| match (op, me) {
        (Op::PingPong, 1) if index >= shape.threads as usize => 1,
        (Op::StridedPut, 1) if index.is_multiple_of(2) => 1,
        (Op::P, 1) => 7,
        (Op::Add | Op::FetchAdd, 1) => 2 + total,
        (Op::G, 0) => 2 * total,
        (Op::FetchAdd, 0) => (2..2 + total).sum(),
        (Op::Get, 0) => 2,
        _ => 1 + u64::from(me),
    };
    let verdict = (job.read(words.all())?.into_iter().enumerate())
        .try_for_each(|(index, word)| expect(format_args!("word {index}"), expected(index), word));
    let timed = if op == Op::PingPong {
        clocks.slice(..1)
    } else {
        clocks.all()
    };
    let value = harness.span(timed)? * 1e6 / f64::from(rounds.timed) / calls as f64;
    Ok(Trial { value, verdict })
}
