//! What a case is, and what it gets.

use std::fmt::{Debug, Display};

use rushmem::{Config, DeviceKind, Error, Job, Module, Shape};
use rushmem_conformance_kernels::report::{REPORT_WORDS, Report};
use rushmem_conformance_kernels::{Scope, Setup, WORDS};

/// Why a case did not pass on this PE.
pub(crate) enum Problem {
    /// It cannot run here. All PEs must say so.
    Skip(String),
    Wrong(String),
}

pub(crate) type Outcome<T = ()> = Result<T, Problem>;

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Self::Wrong(error.to_string())
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Self::Wrong(error.to_string())
    }
}

/// A body runs on every PE. It must make the same collective calls on all, whatever it finds.
pub(crate) enum Body {
    InJob(Box<dyn Fn(&Fixture) -> Outcome + Sync>),
    /// Starts and finalizes the library itself.
    OwnJobs(fn(&Config) -> Outcome),
}

pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) rule: &'static str,
    pub(crate) body: Body,
}

/// Launches a kernel that takes a [`Setup`]. [`self_checking`] makes one.
pub(crate) type SelfChecking = fn(&Module, Shape, Setup) -> Result<(), Error>;

macro_rules! self_checking {
    ($kernel:path) => {
        |module, shape, setup| module.run(shape, $kernel(setup))
    };
}
pub(crate) use self_checking;

pub(crate) struct Fixture<'a> {
    pub(crate) job: &'a Job,
    pub(crate) module: Module<'a>,
    pub(crate) seed: u64,
}

impl<'a> Fixture<'a> {
    pub(crate) fn new(job: &'a Job, config: &Config) -> Result<Self, Error> {
        let module = job.load(rushmem::kernels!("rushmem-conformance-kernels"))?;
        Ok(Self {
            job,
            module,
            seed: config.seed(),
        })
    }

    /// The PEs before and after this one, in a ring.
    pub(crate) fn neighbours(&self) -> (u32, u32) {
        let (me, pes) = (self.job.my_pe(), self.job.n_pes());
        ((me + pes - 1) % pes, (me + 1) % pes)
    }

    /// Threads that make up one group of `scope`. Each shape ends in a wave that is not full.
    pub(crate) fn one_group(&self, scope: Scope) -> Shape {
        let lanes = self.job.properties().wave_size;
        match scope {
            _ if self.job.device() == DeviceKind::Host => Shape::new(1, 1),
            Scope::Thread => Shape::new(1, 1),
            Scope::Wave => Shape::new(1, lanes - 3),
            Scope::Workgroup => Shape::new(1, lanes + 7),
            Scope::Grid => Shape::new(3, 13).cooperative(),
        }
    }

    /// Runs a body that checks itself, and returns this PE's words as they are after a barrier.
    pub(crate) fn check(
        &self,
        body: SelfChecking,
        scope: Scope,
        shape: Shape,
        rounds: u64,
    ) -> Outcome<Vec<u64>> {
        let job = self.job;
        let words = job.alloc_zeroed(WORDS.max(16 + job.n_pes() as usize))?;
        let report = job.alloc_zeroed(REPORT_WORDS)?;
        body(
            &self.module,
            shape,
            Setup {
                scope,
                rounds,
                words: words.all(),
                report: Report(report.all()),
            },
        )?;
        job.barrier_all()?;
        let report = job.read(report.all())?;
        let what: String = report[3..]
            .iter()
            .take(report[2] as usize)
            .map(|&byte| char::from(byte as u8))
            .collect();
        match what.is_empty() {
            true => Ok(job.read(words.all())?),
            false => Err(wrong(what, report[0], report[1])),
        }
    }
}

pub(crate) fn wrong(what: impl Display, expected: impl Debug, actual: impl Debug) -> Problem {
    Problem::Wrong(format!("{what}: expected {expected:?}, got {actual:?}"))
}

pub(crate) fn expect<T: PartialEq + Debug>(what: impl Display, expected: T, actual: T) -> Outcome {
    if expected == actual {
        Ok(())
    } else {
        Err(wrong(what, expected, actual))
    }
}

/// Compares slices, and names only the first difference.
pub(crate) fn expect_each<T: PartialEq + Debug>(
    what: impl Display,
    expected: &[T],
    actual: &[T],
) -> Outcome {
    expect(
        format_args!("the length of {what}"),
        expected.len(),
        actual.len(),
    )?;
    let differs = expected
        .iter()
        .zip(actual)
        .position(|(expected, actual)| expected != actual);
    differs.map_or(Ok(()), |i| {
        Err(wrong(
            format_args!("element {i} of {what}"),
            &expected[i],
            &actual[i],
        ))
    })
}

/// Expects an error whose message holds `phrase`.
pub(crate) fn expect_refusal<T>(what: &str, phrase: &str, result: Result<T, Error>) -> Outcome {
    match result.map(drop).map_err(|error| error.to_string()) {
        Err(message) if message.contains(phrase) => Ok(()),
        other => Err(wrong(what, format_args!("an error with {phrase:?}"), other)),
    }
}
