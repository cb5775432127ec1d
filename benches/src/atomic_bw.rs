//! The host side of `atomic-bw`.

use rushmem::{Error, Shape};
use rushmem_bench_kernels::Rounds;
use rushmem_bench_kernels::atomic_bw::{Job, Op, atomic_bw};
use serde_json::json;

use crate::harness::{Harness, Trial, expect_each};

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    let shape = harness.shape(4, 1024).cooperative();
    let (rounds, ordered) = (harness.rounds(10, 10), harness.options.ordered);
    let largest = harness.options.max_size.unwrap_or(64 << 10);
    for &(op, name) in Op::ALL {
        for bytes in (3..=largest.ilog2()).map(|power| 1_usize << power) {
            let job = Job {
                op,
                ordered,
                target: harness.target(),
                rounds,
            };
            let parameters = json!({"workgroups": shape.workgroups, "threads": shape.threads, "op": name, "bytes": bytes});
            // After an even number of rounds of xor, cells look the same as after none.
            let single = Rounds { skip: 0, timed: 1 };
            let first = trial(
                harness,
                shape,
                Job {
                    rounds: single,
                    ..job
                },
                bytes,
            )?
            .verdict;
            harness.row(parameters, "GB/s", |harness| {
                let Trial { value, verdict } = trial(harness, shape, job, bytes)?;
                Ok(Trial {
                    value,
                    verdict: first.clone().and(verdict),
                })
            })?;
        }
    }
    Ok(())
}

fn trial(harness: &Harness, shape: Shape, config: Job, bytes: usize) -> Result<Trial, Error> {
    let (job, count, rounds) = (harness.job, bytes / 8, config.rounds.total());
    let (before, after) = match config.op {
        Op::And | Op::FetchAnd => (u64::MAX, u64::MAX.unbounded_shl(rounds)),
        Op::Or | Op::FetchOr => (0, u64::MAX),
        Op::Xor | Op::FetchXor => (0, u64::from(rounds % 2)),
        _ => (0, u64::from(rounds)),
    };
    let cells = job.alloc_from(&vec![before; count + 1])?;
    let clocks = job.alloc_zeroed(shape.workgroups as usize)?;

    harness.launch(
        1,
        shape,
        atomic_bw(config, cells.slice(..count), clocks.all()),
    )?;

    let after = if job.my_pe() == config.target {
        after
    } else {
        before
    };
    let cells = job.read(cells.all())?;
    Ok(Trial {
        value: bytes as f64 * f64::from(config.rounds.timed) / harness.span(clocks.all())? / 1e9,
        verdict: expect_each("cell", after, &cells[..count]).and(expect_each(
            "guard cell",
            before,
            &cells[count..],
        )),
    })
}
