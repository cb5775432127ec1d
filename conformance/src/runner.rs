//! Runs cases in one PE.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rushmem::{Config, Error, Job, complain};
use serde::{Deserialize, Serialize};

use crate::case::{Body, Case, Fixture, Outcome, Problem};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Verdict {
    Pass,
    Skip(String),
    Fail(String),
}

/// What PE 0 has to tell.
#[derive(Serialize, Deserialize)]
pub(crate) enum Event {
    /// The job has started, on this.
    Ready(String),
    /// The next case is over, after this long.
    Finished(Verdict, Duration),
    /// The next case is not over after this long, and PE 0 ends the job.
    Overdue(Duration),
}

/// Runs the cases in order. Only PE 0 `tell`s, and it ends the process if a case is overdue.
pub(crate) fn run(
    config: &Config,
    cases: &[Case],
    deadline: Duration,
    tell: &(dyn Fn(Event) + Sync),
) -> Result<(), Error> {
    let mut job = config.init()?;
    let speaks = job.my_pe() == 0;
    // Compiling the kernels for a GPU can take longer than a case may.
    if speaks && !job.device().has_host_heap() {
        complain("loading the suite's kernels; the first time, the driver must compile them");
    }
    Fixture::new(&job, config)?;
    job.load(rushmem_bench::KERNELS)?;
    job.gather(&())?;
    if speaks {
        tell(Event::Ready(job.to_string()));
    }
    for case in cases {
        let start = Instant::now();
        let verdict;
        (job, verdict) = thread::scope(|scope| {
            let (_until_done, done) = mpsc::channel::<()>();
            if speaks {
                scope.spawn(move || {
                    if done.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout) {
                        tell(Event::Overdue(deadline));
                        // SAFETY: ends the process. Exit handlers could wait for the stuck case.
                        unsafe { libc::_exit(1) };
                    }
                });
            }
            run_one(job, config, case)
        })?;
        if speaks {
            tell(Event::Finished(verdict, start.elapsed()));
        }
    }
    job.finalize()
}

fn run_one(mut job: Job, config: &Config, case: &Case) -> Result<(Job, Verdict), Error> {
    let outcome = match &case.body {
        Body::InJob(body) => body(&Fixture::new(&job, config)?),
        Body::OwnJobs(body) => {
            job.finalize()?;
            let outcome = body(config);
            job = config.init()?;
            outcome
        }
    };
    let verdict = agree(&job, outcome)?;
    Ok((job, verdict))
}

/// The first PE's failure, or else any PE's reason to skip.
fn agree(job: &Job, outcome: Outcome) -> Result<Verdict, Error> {
    let own = match outcome {
        Ok(()) => Verdict::Pass,
        Err(Problem::Skip(reason)) => Verdict::Skip(reason),
        Err(Problem::Wrong(reason)) => Verdict::Fail(format!("PE {}: {reason}", job.my_pe())),
    };
    let all = job.gather(&own).inspect_err(|_| {
        if let Verdict::Fail(reason) = &own {
            complain(reason);
        }
    })?;
    let failure = all
        .iter()
        .find(|verdict| matches!(verdict, Verdict::Fail(_)));
    Ok(failure
        .or(all.iter().find(|&verdict| *verdict != Verdict::Pass))
        .cloned()
        .unwrap_or(own))
}
