//! How every application is launched and timed.

use std::time::Instant;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use rushmem::{Call, DeviceKind, Job, Module, Shape};

/// Parses a number from `least` to 2^30.
pub fn at_least<T: TryFrom<u64>>(least: u64) -> RangedU64ValueParser<T> {
    RangedU64ValueParser::new().range(least..=1 << 30)
}

/// The default for a GPU, or one that is small enough for the simulator.
pub fn sized<T>(job: &Job, on_gpu: T, on_cpu: T) -> T {
    if job.device().has_host_heap() {
        on_cpu
    } else {
        on_gpu
    }
}

/// A number in `0.0..1.0` from random bits.
pub fn fraction(bits: u64) -> f32 {
    (bits >> 40) as f32 / (1 << 24) as f32
}

#[derive(clap::Args)]
pub struct Trials {
    /// Workgroups of each PE
    #[arg(long, value_name = "N", value_parser = at_least::<u32>(1))]
    workgroups: Option<u32>,
    /// Threads in a workgroup
    #[arg(long, value_name = "N", value_parser = at_least::<u32>(1))]
    threads: Option<u32>,
    /// Rounds in a launch
    #[arg(long, value_name = "N", value_parser = at_least::<u32>(1))]
    pub rounds: Option<u32>,
    /// Launches, of which the median is reported [default: 5 on a GPU, else 1]
    #[arg(long, value_name = "N", value_parser = at_least::<u32>(1))]
    trials: Option<u32>,
}

/// What all PEs found.
pub struct Outcome {
    /// The rounds in a launch.
    pub rounds: u32,
    /// The time of one.
    pub micros: f64,
    /// Whether every launch left the reference's result on every PE.
    pub verified: bool,
}

impl Trials {
    /// The launch's shape, with these defaults on a GPU.
    pub fn shape(&self, job: &Job, workgroups: u32, threads: u32) -> Shape {
        let (workgroups, threads) = match job.device() {
            DeviceKind::Host => (1, 1),
            _ => sized(job, (workgroups.max(1), threads), (2, 64)),
        };
        Shape::new(
            self.workgroups.unwrap_or(workgroups),
            self.threads.unwrap_or(threads),
        )
    }

    /// Repeats `trial`, which returns the seconds for `rounds` and whether this PE's result is right.
    pub fn repeat(
        &self,
        job: &Job,
        rounds: u32,
        mut trial: impl FnMut() -> Result<(f64, bool)>,
    ) -> Result<Outcome> {
        let (mut times, mut verified) = (Vec::new(), true);
        for _ in 0..self.trials.unwrap_or(sized(job, 5, 1)) {
            let all = job.gather(&trial()?)?;
            times.push(all.iter().map(|(seconds, _)| *seconds).fold(0.0, f64::max));
            verified &= all.iter().all(|(_, is_right)| *is_right);
        }
        times.sort_by(f64::total_cmp);
        Ok(Outcome {
            rounds,
            micros: times[times.len() / 2] * 1e6 / f64::from(rounds),
            verified,
        })
    }
}

/// Runs a kernel on all PEs, between barriers, and returns this PE's seconds.
pub fn timed<A>(job: &Job, kernels: &Module, shape: Shape, call: Call<A>) -> Result<f64> {
    job.barrier_all()?;
    let start = Instant::now();
    kernels.run(shape, call)?;
    let seconds = start.elapsed().as_secs_f64();
    job.barrier_all()?;
    Ok(seconds)
}
