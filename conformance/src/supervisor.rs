//! Starts the jobs of a run. A case that hangs or crashes ends its job, so the cases after it get a
//! new one; PE 0 reports to the supervisor through a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;
use std::{env, process, thread};

use rushmem::{Config, Error, Launcher, Setting};

use crate::Args;
use crate::case::Case;
use crate::reporter::Reporter;
use crate::runner::{self, Event};

const ORDERS: Setting = Setting {
    name: "RUSHMEM_CONFORM_ORDERS",
    default: "",
    help: "From the supervisor to its PEs: the first case to run, and the pipe to report to",
};

/// Returns whether no case failed.
pub(crate) fn run_jobs(args: &Args, cases: &[Case]) -> Result<bool, Error> {
    let mut reporter = Reporter::new(args, cases)?;
    while reporter.finished() < cases.len() {
        let (events, pipe) = io::pipe().map_err(Error::system("open a pipe"))?;
        let orders = format!(
            "{} /proc/{}/fd/{}",
            reporter.finished(),
            process::id(),
            pipe.as_raw_fd()
        );
        let launcher = Launcher::this_program(args.job.pes())?.setting(ORDERS, orders);
        let (outcome, last) = thread::scope(|scope| {
            let listener = scope.spawn(|| listen(events, &mut reporter));
            let outcome = args.job.launch(launcher);
            drop(pipe);
            (
                outcome,
                listener
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            )
        });
        let (outcome, last) = (outcome?, last?);
        let Some(failure) = outcome.failure else {
            break;
        };
        if last != Some(Last::Overdue) && !outcome.interrupted {
            reporter.record_crash(format!("the job ended: {failure}"))?;
        }
        if last.is_none() || outcome.interrupted {
            break;
        }
    }
    reporter.close()
}

#[derive(Clone, Copy, PartialEq)]
enum Last {
    Running,
    /// PE 0 has reported the case that it ended the job for.
    Overdue,
}

/// Returns `None` if the job never started.
fn listen(events: io::PipeReader, reporter: &mut Reporter) -> Result<Option<Last>, Error> {
    let mut last = None;
    for line in BufReader::new(events).lines() {
        let event = line.and_then(|line| Ok(serde_json::from_str(&line)?));
        let event = event.map_err(Error::system("read PE 0's report"))?;
        last = Some(if matches!(event, Event::Overdue(_)) {
            Last::Overdue
        } else {
            Last::Running
        });
        reporter.record(event)?;
    }
    Ok(last)
}

/// Returns false only if this PE has a report of its own to give, with a failure in it.
pub(crate) fn run_as_pe(args: &Args, config: &Config, cases: &[Case]) -> Result<bool, Error> {
    let deadline = Duration::from_secs(args.deadline.into());
    let orders = env::var(ORDERS.name).unwrap_or_default();
    let Some((Ok(first), path)) = orders
        .split_once(' ')
        .map(|(first, path)| (first.parse::<usize>(), path))
    else {
        return run_unsupervised(args, config, cases, deadline);
    };
    let pipe = File::options()
        .write(true)
        .open(path)
        .map_err(Error::system("reach the supervisor"))?;
    runner::run(
        config,
        cases.get(first..).unwrap_or_default(),
        deadline,
        &|event| {
            // Without a supervisor the launcher is gone too, and this PE is about to end.
            let _ = serde_json::to_string(&event)
                .map(|line| (&pipe).write_all(format!("{line}\n").as_bytes()));
        },
    )?;
    Ok(true)
}

/// Under someone else's launcher, PE 0 gives the report.
fn run_unsupervised(
    args: &Args,
    config: &Config,
    cases: &[Case],
    deadline: Duration,
) -> Result<bool, Error> {
    let reporter = Mutex::new(None);
    runner::run(config, cases, deadline, &|event| {
        let mut reporter = reporter.lock().unwrap_or_else(PoisonError::into_inner);
        let so_far = reporter
            .take()
            .unwrap_or_else(|| Reporter::new(args, cases));
        *reporter = Some(so_far.and_then(|mut so_far| so_far.record(event).map(|()| so_far)));
    })?;
    let reporter = reporter
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner);
    reporter.map_or(Ok(true), |reporter| reporter?.close())
}
