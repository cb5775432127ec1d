//! What all benchmarks share: defaults, trials, clocks and verdicts.

use std::fmt::Debug;
use std::time::Instant;

use rushmem::{Call, DeviceKind, Error, Job, Module, Shape};
use rushmem_bench_kernels::{Clocks, Rounds};
use serde_json::Value;

use crate::{Benchmark, Options, Row};

/// Whether results are right, and if not, what was wrong.
pub(crate) type Verdict = Result<(), String>;

/// One PE's view of one launch. Only PE 0's value counts.
pub(crate) struct Trial {
    pub(crate) value: f64,
    pub(crate) verdict: Verdict,
}

pub(crate) struct Harness<'a> {
    pub(crate) benchmark: Benchmark,
    pub(crate) job: &'a Job,
    pub(crate) module: Module<'a>,
    pub(crate) options: &'a Options,
    pub(crate) report: &'a mut dyn FnMut(Row),
}

impl Harness<'_> {
    pub(crate) fn on_gpu(&self) -> bool {
        !self.job.device().has_host_heap()
    }

    /// The PE that PE 0 aims at.
    pub(crate) fn target(&self) -> u32 {
        1 % self.job.n_pes()
    }

    /// The host has only one thread.
    pub(crate) fn fixed_shape(&self, workgroups: u32, threads: u32) -> Shape {
        match self.job.device() {
            DeviceKind::Host => Shape::new(1, 1),
            _ => Shape::new(workgroups, threads),
        }
    }

    /// A default that the options can override.
    pub(crate) fn shape(&self, workgroups: u32, threads: u32) -> Shape {
        let default = self.fixed_shape(workgroups, threads);
        Shape::new(
            self.options.workgroups.unwrap_or(default.workgroups),
            self.options.threads.unwrap_or(default.threads),
        )
    }

    pub(crate) fn rounds(&self, skip: u32, timed: u32) -> Rounds {
        Rounds {
            skip: self.options.skip.unwrap_or(skip),
            timed: self.options.timed.unwrap_or(timed),
        }
    }

    /// Runs `call` on the first `pes` PEs, between barriers, and returns the seconds that it took
    /// as the host sees them.
    pub(crate) fn launch<A>(&self, pes: u32, shape: Shape, call: Call<A>) -> Result<f64, Error> {
        // Not `barrier_all`, whose kernel would spin on the GPU while this one is timed.
        self.job.gather(&())?;
        let start = Instant::now();
        if self.job.my_pe() < pes {
            self.module.run(shape, call)?;
        }
        let seconds = start.elapsed().as_secs_f64();
        // A host's target waits in the library, as those of the baselines do.
        if self.job.device() == DeviceKind::Host {
            self.job.ctx()?.barrier_all();
        }
        self.job.gather(&())?;
        Ok(seconds)
    }

    /// The seconds from the first workgroup's start to the last one's end.
    pub(crate) fn span(&self, clocks: Clocks) -> Result<f64, Error> {
        let clocks = self.job.read(clocks)?;
        let start = clocks.iter().map(|[start, _]| *start).min().unwrap_or(0);
        let end = clocks.iter().map(|[_, end]| *end).max().unwrap_or(0);
        Ok(self.seconds(end.saturating_sub(start)))
    }

    /// The seconds that a workgroup took, on average.
    pub(crate) fn mean(&self, clocks: Clocks) -> Result<f64, Error> {
        let clocks = self.job.read(clocks)?;
        let ticks = clocks
            .iter()
            .map(|[start, end]| end.saturating_sub(*start))
            .sum();
        Ok(self.seconds(ticks) / clocks.len() as f64)
    }

    fn seconds(&self, ticks: u64) -> f64 {
        ticks as f64 / self.job.properties().ticks_per_second as f64
    }

    pub(crate) fn trials(&self) -> u32 {
        (self.options.trials).unwrap_or(if self.on_gpu() { 5 } else { 1 })
    }

    /// Reports the median of the trials, as wrong if any trial on any PE was.
    pub(crate) fn row(
        &mut self,
        parameters: Value,
        unit: &'static str,
        mut trial: impl FnMut(&Self) -> Result<Trial, Error>,
    ) -> Result<(), Error> {
        let mut trials = (0..self.trials())
            .map(|_| trial(self))
            .collect::<Result<Vec<_>, _>>()?;
        let failure = trials.iter().find_map(|trial| trial.verdict.clone().err());
        trials.sort_by(|a, b| a.value.total_cmp(&b.value));
        let all = self
            .job
            .gather(&(trials[trials.len() / 2].value, failure))?;
        let failure = (0..)
            .zip(&all)
            .find_map(|(pe, (_, failure))| Some(format!("PE {pe}: {}", failure.as_ref()?)));
        (self.report)(Row {
            benchmark: self.benchmark,
            parameters: parameters.as_object().cloned().unwrap_or_default(),
            value: all[0].0,
            unit,
            failure,
        });
        Ok(())
    }
}

pub(crate) fn expect<T: PartialEq + Debug>(
    what: impl std::fmt::Display,
    expected: T,
    actual: T,
) -> Verdict {
    match expected == actual {
        true => Ok(()),
        false => Err(format!("{what}: expected {expected:?}, got {actual:?}")),
    }
}

pub(crate) fn expect_each<T: PartialEq + Debug>(what: &str, expected: T, actual: &[T]) -> Verdict {
    let wrong = actual
        .iter()
        .enumerate()
        .find(|(_, actual)| **actual != expected);
    wrong.map_or(Ok(()), |(i, actual)| {
        expect(format_args!("{what} {i}"), &expected, actual)
    })
}
