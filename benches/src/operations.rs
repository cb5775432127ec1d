//! The host side of `operations`, and the same calls on a stream.

use std::time::Instant;

use rushmem::{Error, Job, Shape, Stream, Sum};
use rushmem_bench_kernels::Rounds;
use rushmem_bench_kernels::operations::{Buffers, Op, operation};
use serde_json::{Value, json};

use crate::harness::{Harness, Trial, Verdict, expect};

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

/// A call, the bytes for each PE, and how far the destination is from a multiple of 16.
type Call = (Op, usize, usize);

/// With its number of workgroups.
const IN_KERNELS: [(Call, u32); 17] = [
    ((Op::Put, 4 * KIB, 0), 1),
    ((Op::Put, 16 * MIB, 0), 4),
    ((Op::Put, 16 * MIB, 0), 32),
    ((Op::Put, 16 * MIB, 1), 32),
    ((Op::PutSignal, 16, 0), 1),
    ((Op::PutSignal, 40_000, 0), 1),
    ((Op::Barrier, 0, 0), 1),
    ((Op::Broadcast, 8, 0), 1),
    ((Op::Broadcast, MIB, 0), 1),
    ((Op::Fcollect, 8, 0), 1),
    ((Op::Fcollect, 40_000, 0), 1),
    ((Op::Alltoall, 8, 0), 1),
    ((Op::Alltoall, 40_000, 0), 1),
    ((Op::Sum, 8, 0), 1),
    ((Op::Sum, 4 * KIB, 0), 1),
    ((Op::Sum, 40_004, 0), 1),
    ((Op::Sum, MIB, 0), 1),
];

const ON_STREAMS: [Call; 8] = [
    (Op::Put, 8, 0),
    (Op::Put, 16 * MIB, 0),
    (Op::Barrier, 0, 0),
    (Op::Broadcast, 16 * MIB, 0),
    (Op::Alltoall, MIB, 0),
    (Op::Sum, 8, 0),
    (Op::Sum, 400_004, 0),
    (Op::Sum, 16 * MIB, 0),
];

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    (IN_KERNELS.into_iter())
        .try_for_each(|(call, workgroups)| in_kernel(harness, call, workgroups))?;
    (ON_STREAMS.into_iter()).try_for_each(|call| row(harness, call, None))
}

pub(crate) fn in_kernel(harness: &mut Harness, call: Call, workgroups: u32) -> Result<(), Error> {
    row(harness, call, Some(harness.fixed_shape(workgroups, 256)))
}

/// Without a shape, the call is on a stream.
pub(crate) fn parameters(shape: Option<Shape>, op: &str, bytes: usize) -> Value {
    let kernel = |shape: Shape| format!("kernel {}x{}", shape.workgroups, shape.threads);
    let interface = shape.map_or("stream".to_owned(), kernel);
    json!({"interface": interface, "op": op, "bytes": bytes, "figure": "time"})
}

fn row(harness: &mut Harness, call: Call, shape: Option<Shape>) -> Result<(), Error> {
    let (op, bytes, skew) = call;
    let rounds = harness.rounds(2, if bytes < 100 * KIB { 200 } else { 10 });
    let name = format!("{op:?}{}", if skew == 0 { "" } else { ", misaligned" }).to_lowercase();
    harness.row(parameters(shape, &name, bytes), "us", |harness| {
        trial(harness, call, shape, rounds)
    })
}

fn trial(
    harness: &Harness,
    (op, bytes, skew): Call,
    shape: Option<Shape>,
    rounds: Rounds,
) -> Result<Trial, Error> {
    let (job, all) = (harness.job, bytes * harness.job.n_pes() as usize);
    let (dest_len, source_len, callers) = match op {
        Op::Put => (bytes, bytes, 1),
        Op::PutSignal => (bytes, bytes, 2),
        Op::Fcollect => (all, bytes, job.n_pes()),
        Op::Alltoall => (all, all, job.n_pes()),
        Op::Barrier | Op::Broadcast | Op::Sum => (bytes, bytes, job.n_pes()),
    };
    let source = job.alloc_from(&vec![job.my_pe() as u8 + 1; source_len])?;
    let (dest, signal) = (
        job.alloc_zeroed::<u8>(dest_len + skew)?,
        job.alloc_zeroed(1)?,
    );
    let buffers = Buffers {
        dest: dest.slice(skew..),
        source: source.all(),
        signal: signal.at(0),
    };
    let seconds = match shape {
        Some(shape) => {
            let clocks = job.alloc_zeroed(shape.workgroups as usize)?;
            harness.launch(callers, shape, operation(op, buffers, rounds, clocks.all()))?;
            harness.span(clocks.all())?
        }
        None => on_stream(job, op, buffers, rounds, callers)?,
    };
    let verdict = check(job, op, bytes, &job.read(buffers.dest)?);
    Ok(Trial {
        value: seconds * 1e6 / f64::from(rounds.timed),
        verdict,
    })
}

fn on_stream(
    job: &Job,
    op: Op,
    buffers: Buffers,
    rounds: Rounds,
    callers: u32,
) -> Result<f64, Error> {
    let mut seconds = 0.0;
    for count in [rounds.skip, rounds.timed] {
        job.gather(&())?;
        let (stream, start) = (job.stream(), Instant::now());
        (0..count)
            .filter(|_| job.my_pe() < callers)
            .try_for_each(|_| queue(job, &stream, op, buffers))?;
        stream.synchronize()?;
        seconds = start.elapsed().as_secs_f64();
    }
    job.gather(&()).map(|_| seconds)
}

fn queue(
    job: &Job,
    stream: &Stream,
    op: Op,
    Buffers { dest, source, .. }: Buffers,
) -> Result<(), Error> {
    match op {
        Op::Put | Op::PutSignal => stream.put(dest, source, 1),
        Op::Barrier => stream.barrier(job.world()),
        Op::Broadcast => stream.broadcast(job.world(), dest, source, 0),
        Op::Fcollect => stream.fcollect(job.world(), dest, source),
        Op::Alltoall => stream.alltoall(job.world(), dest, source),
        Op::Sum => stream.reduce::<u32, _>(job.world(), Sum, dest.cast(), source.cast()),
    }
}

/// Every byte of PE `i`'s source is `i + 1`.
fn check(job: &Job, op: Op, bytes: usize, dest: &[u8]) -> Verdict {
    let sum = (1..=job.n_pes()).fold(0_u32, |sum, pe| {
        sum.wrapping_add(u32::from_le_bytes([pe as u8; 4]))
    });
    let expected = |index: usize| match (op, job.my_pe()) {
        (Op::Put | Op::PutSignal, 1) | (Op::Broadcast, _) => 1,
        (Op::PutSignal, 0) => 2,
        (Op::Put | Op::PutSignal | Op::Barrier, _) => 0,
        (Op::Fcollect | Op::Alltoall, _) => (index / bytes + 1) as u8,
        (Op::Sum, _) => sum.to_le_bytes()[index % 4],
    };
    let wrong = (0..dest.len()).find(|&index| dest[index] != expected(index));
    wrong.map_or(Ok(()), |index| {
        expect(format_args!("byte {index}"), expected(index), dest[index])
    })
}
