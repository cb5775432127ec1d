//! The host side of `sync-count`.

use rushmem::Error;
use rushmem_bench_kernels::sync_count::{WORKGROUP_BYTES, sync_count};
use serde_json::json;

use crate::harness::{Harness, Trial, expect_each};

const SIZES: [u32; 12] = [10, 32, 40, 64, 70, 128, 130, 240, 256, 512, 723, 1024];

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    let job = harness.job;
    let rounds = harness.rounds(10, if harness.on_gpu() { 1000 } else { 100 });
    for threads in harness
        .options
        .threads
        .map_or(SIZES.to_vec(), |threads| vec![threads])
    {
        if threads < 2 {
            return Err(Error::Invalid(
                "sync-count needs at least 2 threads".to_owned(),
            ));
        }
        let shape = harness
            .shape(2, threads)
            .with_workgroup_memory(WORKGROUP_BYTES);
        let (n, total) = (threads, rounds.total());
        // Even rounds count the odd threads, and odd rounds the even ones.
        let over_rounds = (total / 2)
            .wrapping_mul(n)
            .wrapping_add(total % 2 * (n / 2));
        let expected = [30, 0, n, n / 2, n, n - 1, 0b00_01_11, over_rounds];
        harness.row(
            json!({"workgroups": shape.workgroups, "threads": threads}),
            "ns",
            |harness| {
                let counts = job.alloc_zeroed(shape.workgroups as usize * threads as usize)?;
                let clocks = job.alloc_zeroed(shape.workgroups as usize)?;
                harness.launch(1, shape, sync_count(counts.all(), rounds, clocks.all()))?;
                let counts = if job.my_pe() == 0 {
                    job.read(counts.all())?
                } else {
                    Vec::new()
                };
                Ok(Trial {
                    value: harness.mean(clocks.all())? * 1e9 / f64::from(rounds.timed),
                    verdict: expect_each("thread", expected, &counts),
                })
            },
        )?;
    }
    Ok(())
}
