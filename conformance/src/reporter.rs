//! Results as text, JSON and JUnit XML.

use std::io::{self, Write};
use std::time::Duration;
use std::{env, fs};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use rushmem::{Error, SETTINGS};
use serde_json::json;

use crate::Args;
use crate::case::Case;
use crate::runner::{Event, Verdict};

fn print(text: impl std::fmt::Display) -> Result<(), Error> {
    writeln!(io::stdout(), "{text}").map_err(Error::system("print"))
}

pub(crate) fn list(cases: &[Case]) -> Result<(), Error> {
    cases
        .iter()
        .try_for_each(|case| print(format_args!("{:38} {}", case.name, case.rule)))
}

/// Takes the cases' results in order.
pub(crate) struct Reporter<'a> {
    args: &'a Args,
    cases: &'a [Case],
    results: Vec<(Verdict, Duration)>,
    /// What the job runs on, once it has started.
    title: Option<String>,
    /// Whether a job failed after its last case.
    ended_badly: bool,
}

impl<'a> Reporter<'a> {
    pub(crate) fn new(args: &'a Args, cases: &'a [Case]) -> Result<Self, Error> {
        let reporter = Self {
            args,
            cases,
            results: Vec::new(),
            title: None,
            ended_badly: false,
        };
        reporter.save_junit().map(|()| reporter)
    }

    pub(crate) fn finished(&self) -> usize {
        self.results.len()
    }

    pub(crate) fn record(&mut self, event: Event) -> Result<(), Error> {
        match event {
            Event::Ready(title) => match self.title.replace(title.clone()) {
                None if !self.args.json => print(title),
                _ => Ok(()),
            },
            Event::Finished(verdict, time) => self.add(verdict, time),
            Event::Overdue(time) => self.add(
                Verdict::Fail(format!("it did not finish within {} s", time.as_secs())),
                time,
            ),
        }
    }

    /// Blames the case that was running.
    pub(crate) fn record_crash(&mut self, reason: String) -> Result<(), Error> {
        self.ended_badly |= self.finished() == self.cases.len();
        if self.ended_badly {
            Ok(())
        } else {
            self.add(Verdict::Fail(reason), Duration::ZERO)
        }
    }

    /// Returns whether every case ran and none failed.
    pub(crate) fn close(self) -> Result<bool, Error> {
        let count = |is: fn(&Verdict) -> bool| {
            self.results
                .iter()
                .filter(|(verdict, _)| is(verdict))
                .count()
        };
        let (passed, failed) = (
            count(|v| *v == Verdict::Pass),
            count(|v| matches!(v, Verdict::Fail(_))),
        );
        if !self.args.json {
            print(format_args!(
                "{passed} passed, {failed} failed, {} skipped",
                self.cases.len() - passed - failed
            ))?;
        }
        Ok(failed == 0 && self.finished() == self.cases.len() && !self.ended_badly)
    }

    fn add(&mut self, verdict: Verdict, time: Duration) -> Result<(), Error> {
        let Case { name, rule, .. } = &self.cases[self.finished()];
        let (result, reason) = match &verdict {
            Verdict::Pass => ("pass", ""),
            Verdict::Skip(reason) => ("skip", reason.as_str()),
            Verdict::Fail(reason) => ("fail", reason.as_str()),
        };
        let seconds = time.as_secs_f64();
        print(match verdict {
            _ if self.args.json => {
                let repeat = command_to_repeat(name);
                json!({"name": name, "result": result, "reason": reason, "rule": rule, "repeat": repeat, "seconds": seconds}).to_string()
            }
            Verdict::Pass => format!("pass  {name:38} {seconds:6.2} s"),
            Verdict::Skip(_) => format!("skip  {name:38} {reason}"),
            Verdict::Fail(_) => format!("FAIL  {name}\n{}", explain(name, rule, reason)),
        })?;
        self.results.push((verdict, time));
        self.save_junit()
    }

    /// Written after every case, so that a run that is cut short leaves a true report.
    fn save_junit(&self) -> Result<(), Error> {
        let Some(path) = &self.args.junit else {
            return Ok(());
        };
        let mut suite = TestSuite::new(self.title.as_deref().unwrap_or("no job started"));
        for (index, Case { name, rule, .. }) in self.cases.iter().enumerate() {
            let result = self.results.get(index);
            let (mut status, reason) = match result.map(|(verdict, _)| verdict) {
                Some(Verdict::Pass) => (TestCaseStatus::success(), ""),
                Some(Verdict::Skip(reason)) => (TestCaseStatus::skipped(), reason.as_str()),
                Some(Verdict::Fail(reason)) => (
                    TestCaseStatus::non_success(NonSuccessKind::Failure),
                    reason.as_str(),
                ),
                None => (
                    TestCaseStatus::non_success(NonSuccessKind::Error),
                    "the run ended before it finished",
                ),
            };
            status
                .set_message(reason)
                .set_description(explain(name, rule, reason));
            let mut case = TestCase::new(name, status);
            case.set_classname("rushmem")
                .set_time(result.map_or(Duration::ZERO, |&(_, time)| time));
            suite.add_test_case(case);
        }
        let mut report = Report::new("rushmem conformance");
        let xml = report
            .add_test_suite(suite)
            .to_string()
            .map_err(io::Error::other);
        xml.and_then(|xml| fs::write(path, xml))
            .map_err(Error::system(format_args!("write {}", path.display())))
    }
}

fn explain(name: &str, rule: &str, reason: &str) -> String {
    format!(
        "      rule:   {rule}\n      found:  {reason}\n      repeat: {}",
        command_to_repeat(name)
    )
}

/// This run's command line and settings, narrowed to one case.
fn command_to_repeat(name: &str) -> String {
    let quote = |word: &str| shlex::try_quote(word).map(String::from).unwrap_or_default();
    let settings = SETTINGS
        .iter()
        .filter_map(|s| Some(format!("{}={}", s.name, quote(&env::var(s.name).ok()?))));
    let arguments = env::args_os().chain(["--only".into(), name.into()]);
    settings
        .chain(arguments.map(|word| quote(&word.to_string_lossy())))
        .collect::<Vec<_>>()
        .join(" ")
}
