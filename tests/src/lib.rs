//! Runs a process under a deadline and keeps what it says.

pub mod hosts;

/// The manual's samples that stand by themselves. `cli/tests/manual.rs` has those that make programs.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/clusters.md")]
struct Manual;

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use wait_timeout::ChildExt;

const DEADLINE: Duration = Duration::from_secs(300);

/// A process that is killed if it outlives its test.
pub struct Running {
    child: Child,
    lines: Receiver<String>,
    errors: Option<JoinHandle<String>>,
}

/// What a process left.
#[derive(Debug)]
pub struct Ended {
    /// Its exit status, unless a signal ended it.
    pub status: Option<i32>,
    /// The lines of standard output that were not read before.
    pub output: Vec<String>,
    /// Standard error.
    pub errors: String,
}

impl Running {
    /// Starts `command`.
    pub fn start(command: &mut Command) -> Self {
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, mut errors) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
        let (sender, lines) = channel();
        thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .try_for_each(|line| sender.send(line.unwrap()))
        });
        let errors = Some(thread::spawn(move || {
            let mut text = String::new();
            errors.read_to_string(&mut text).unwrap();
            text
        }));
        Self {
            child,
            lines,
            errors,
        }
    }

    /// The process's id.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The next line of standard output.
    pub fn line(&self) -> String {
        self.lines.recv_timeout(DEADLINE).expect("a line of output")
    }

    /// Waits until the process, and every other that holds its output open, has ended.
    pub fn end(mut self) -> Ended {
        let status = self
            .child
            .wait_timeout(DEADLINE)
            .unwrap()
            .expect("an end before the deadline");
        let errors = self.errors.take().unwrap();
        wait_for("all processes of the job to end", || errors.is_finished());
        Ended {
            status: status.code(),
            output: self.lines.iter().collect(),
            errors: errors.join().unwrap(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Ended {
    /// Asserts the exit status, and that standard error holds each of `phrases`.
    #[track_caller]
    pub fn assert(&self, status: i32, phrases: &[&str]) {
        assert_eq!(self.status, Some(status), "{self:#?}");
        for phrase in phrases {
            assert!(
                self.errors.contains(phrase),
                "{phrase:?} is not in {self:#?}"
            );
        }
    }
}

/// Sets variables that are written as `A=1,B=2`.
pub fn set<'a>(command: &'a mut Command, variables: &str) -> &'a mut Command {
    command.envs(variables.split(',').filter_map(|pair| pair.split_once('=')))
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Ended {
    Running::start(command).end()
}

/// Polls `condition` until it holds.
#[track_caller]
pub fn wait_for(what: &str, condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < DEADLINE, "waited in vain for {what}");
        thread::sleep(Duration::from_millis(1));
    }
}
