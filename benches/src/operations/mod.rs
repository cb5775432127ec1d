//! The host side of `operations` and `network`.

mod calls;
mod expected;

use std::time::Instant;

use heck::ToSnakeCase;
use rushmem::{Cmp, DeviceKind, Error, Job, Shape, Signal, Stream, Sum, SymSlice};
use rushmem_bench_kernels::Rounds;
use rushmem_bench_kernels::operations::{Launcher, Op, Scope, Work, launch};
use serde_json::{Value, json};

pub(crate) use calls::MOST_BYTES;
use calls::{Call, Caller};

use crate::harness::{Harness, Trial, Verdict, expect};

/// Room before and after a destination, which must stay as it is.
const GUARD: usize = 256;

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    let job = harness.job;
    let calls = calls::operations(job.device(), job.n_pes(), job.properties().wave_size);
    let simulated = job.device() == DeviceKind::Sim;
    time_all(
        harness,
        calls,
        if simulated { 64 << 10 } else { MOST_BYTES },
    )
}

pub(crate) fn run_for_network(harness: &mut Harness) -> Result<(), Error> {
    time_all(harness, calls::network(harness.job.device()), MOST_BYTES)
}

fn time_all(harness: &mut Harness, mut calls: Vec<Call>, most_bytes: usize) -> Result<(), Error> {
    let (job, most_bytes) = (harness.job, harness.options.max_size.unwrap_or(most_bytes));
    let room = |call: &Call| {
        <[usize; 2]>::from(call.lengths(job.n_pes()))
            .into_iter()
            .max()
    };
    calls.retain(|call| room(call) <= Some(most_bytes));
    let room = calls.iter().filter_map(room).max().unwrap_or(0);
    let words = Vec::from_iter(expected::given(job.my_pe(), 0..room.div_ceil(4)));
    let source = job.alloc_aligned::<u32>(words.len(), 4096)?;
    let dest = job.alloc_aligned::<u8>(room + 4096 + 2 * GUARD, 4096)?;
    job.write(source.all(), &words)?;
    let buffers = (dest.slice(4096 - GUARD..), source.all().cast());
    calls
        .into_iter()
        .try_for_each(|it| row(harness, it, buffers))
}

fn row(
    harness: &mut Harness,
    call: Call,
    (dest, source): (SymSlice<u8>, SymSlice<u8>),
) -> Result<(), Error> {
    let (job, trials) = (harness.job, harness.trials());
    let rounds = harness.rounds(call.rounds / 10 + 1, call.rounds);
    let (dest_len, source_len) = call.lengths(job.n_pes());
    let guarded = dest.slice(..call.skew + dest_len + 2 * GUARD);
    job.write(guarded, &vec![0; guarded.len()])?;
    let workgroups = match call.caller {
        Caller::Kernel(_, shape) if call.op != Op::PingPongInFlood => shape.workgroups,
        _ => 1,
    };
    let (flags, clocks) = (job.alloc_zeroed(2)?, job.alloc_zeroed(workgroups as usize)?);
    let mut work = Work {
        dest: guarded.slice(GUARD + call.skew..).slice(..dest_len),
        source: source.slice(..source_len),
        flags: flags.all(),
        done: 0,
        rounds,
        clocks: clocks.all(),
    };
    let calls = if call.op < Op::PingPong {
        call.groups()
    } else {
        1
    };
    harness.row(parameters(job, call, rounds), "us", |harness| {
        let seconds = time(harness, call, work)?;
        work.done += rounds.total();
        Ok(Trial {
            value: seconds * 1e6 / f64::from(rounds.timed) / calls as f64,
            // The trials build on each other, so the last one shows what any of them did wrong.
            verdict: match work.done == trials * rounds.total() {
                true => check(job, call, work.done, &job.read(guarded)?),
                false => Ok(()),
            },
        })
    })
}

fn parameters(job: &Job, call: Call, rounds: Rounds) -> Value {
    let (caller, shape) = match call.caller {
        Caller::Kernel(..) if job.device() == DeviceKind::Host => ("host".into(), None),
        Caller::Kernel(scope, shape) => (format!("{scope:?}").to_lowercase(), Some(shape)),
        Caller::Stream => ("stream".into(), None),
        Caller::Blocking => ("host".into(), None),
    };
    let shape = shape.map_or(String::new(), |it| {
        format!("{}x{}", it.workgroups, it.threads)
    });
    json!({
        "caller": caller,
        "shape": shape,
        "op": format!("{:?}", call.op).to_snake_case(),
        "bytes": call.bytes,
        "skew": call.skew,
        "rounds": rounds.timed,
        "figure": "time",
    })
}

/// The seconds that the timed rounds take.
fn time(harness: &Harness, call: Call, work: Work) -> Result<f64, Error> {
    let (job, callers) = (harness.job, call.callers(harness.job.n_pes()));
    match call.caller {
        Caller::Kernel(scope, shape) => {
            in_kernel(scope, call.op, work, Launch(harness, callers, shape))?;
            harness.span(work.clocks)
        }
        Caller::Stream => on_stream(job, &job.stream(), call.op, work, callers),
        Caller::Blocking => on_stream(job, &job.blocking(), call.op, work, callers),
    }
}

fn in_kernel(scope: Scope, op: Op, work: Work, by: Launch) -> Result<f64, Error> {
    let missing = || {
        Err(Error::Invalid(format!(
            "no kernel has {op:?} for a {scope:?}"
        )))
    };
    launch(scope, op, work, by).unwrap_or_else(missing)
}

/// On so many PEs.
struct Launch<'a, 'job>(&'a Harness<'job>, u32, Shape);

impl Launcher for Launch<'_, '_> {
    type Outcome = Result<f64, Error>;

    fn launch<A>(self, call: rushmem::Call<A>) -> Self::Outcome {
        self.0.launch(self.1, self.2, call)
    }
}

fn on_stream(job: &Job, stream: &Stream, op: Op, work: Work, callers: u32) -> Result<f64, Error> {
    let (mut seconds, mut count) = (0.0, u64::from(work.done));
    job.gather(&())?;
    for rounds in [work.rounds.skip, work.rounds.timed] {
        let start = Instant::now();
        for _ in (0..rounds).filter(|_| job.my_pe() < callers) {
            count += 1;
            queue(job, stream, op, work, count)?;
        }
        stream.synchronize()?;
        seconds = start.elapsed().as_secs_f64();
    }
    job.gather(&()).map(|_| seconds)
}

fn queue(job: &Job, stream: &Stream, op: Op, work: Work, count: u64) -> Result<(), Error> {
    let (Work { dest, source, .. }, world, me) = (work, job.world(), job.my_pe());
    let signal = work.flags.at(0);
    match op {
        Op::Put => stream.put(dest, source, 1),
        Op::Get => stream.get(dest, source, 1),
        Op::PutSignal => {
            let send = || stream.put_signal(dest, source, signal, Signal::Set(count), 1 - me);
            let wait = || stream.wait_until(signal, Cmp::Eq, count);
            match me {
                0 => send().and_then(|()| wait()),
                _ => wait().and_then(|()| send()),
            }
        }
        Op::Barrier => stream.barrier(world),
        Op::Broadcast => stream.broadcast(world, dest, source, 0),
        Op::Fcollect => stream.fcollect(world, dest, source),
        Op::Alltoall => stream.alltoall(world, dest, source),
        Op::ReduceScatter => {
            stream.reduce_scatter::<u32, _>(world, Sum, dest.cast(), source.cast())
        }
        Op::Sum => stream.reduce::<u32, _>(world, Sum, dest.cast(), source.cast()),
        _ => Err(Error::Invalid(format!("no stream has {op:?}"))),
    }
}

fn check(job: &Job, call: Call, total: u32, guarded: &[u8]) -> Verdict {
    let Some(start) = expected::expected(call, job.my_pe(), job.n_pes(), total.into()) else {
        return Ok(());
    };
    let (mut all, first) = (vec![0; guarded.len()], GUARD + call.skew);
    all[first..][..start.len()].copy_from_slice(&start);
    if all == guarded {
        return Ok(());
    }
    (-(first as isize)..)
        .zip(all.iter().zip(guarded))
        .try_for_each(|(index, (wanted, found))| {
            expect(format_args!("byte {index}"), wanted, found)
        })
}
