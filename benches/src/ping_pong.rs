//! The host side of `ping-pong`.

use rushmem::{CtxOptions, Error};
use rushmem_bench_kernels::ping_pong::ping_pong;
use serde_json::json;

use crate::harness::{Harness, Trial, expect_each};

const CONTEXTS: [(&str, CtxOptions); 4] = [
    ("no-store", CtxOptions::NO_STORE),
    ("serialized", CtxOptions::SERIALIZED),
    ("private", CtxOptions::PRIVATE),
    ("shared", CtxOptions::SHARED),
];

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    let (job, rounds) = (harness.job, harness.rounds(100, 2000));
    let shape = harness.shape(1, 32);
    let workgroups = shape.workgroups as usize;
    let clocks = job.alloc_zeroed(workgroups)?;
    for (name, options) in CONTEXTS {
        let parameters =
            json!({"workgroups": shape.workgroups, "threads": shape.threads, "context": name});
        harness.row(parameters, "us", |harness| {
            let (cells, refusals) = (job.alloc_zeroed(workgroups)?, job.alloc_zeroed(1)?);
            harness.launch(
                2,
                shape,
                ping_pong(cells.all(), refusals.all(), options, rounds, clocks.all()),
            )?;
            let last = if job.my_pe() < 2 {
                rounds.total() as i32
            } else {
                0
            };
            Ok(Trial {
                value: harness.mean(clocks.all())? * 1e6 / f64::from(rounds.timed),
                verdict: expect_each(
                    "threads without a context, in cell",
                    0,
                    &job.read(refusals.all())?,
                )
                .and(expect_each("cell", last, &job.read(cells.all())?)),
            })
        })?;
    }
    Ok(())
}
