//! Starts the PEs of a job on this machine, and ends them all when one fails.

mod binding;
mod lines;
mod outcome;
mod output;
mod processes;
mod relay;
mod signals;

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, io};

use rushmem_ipc::{Hub, News, Ticket};
use rustix::process::{
    Resource, Rlimit, Signal, getpid, getppid, getrlimit, set_parent_process_death_signal,
    setrlimit,
};
use rustix::thread::{CpuSet, sched_setaffinity};

pub use self::outcome::Outcome;
use self::output::{Output, Relays};
use self::processes::Processes;
use self::signals::SignalWatch;
use crate::backends::GpuSharing;
use crate::{Config, DeviceKind, Error, Setting};

/// The status of a PE that wrote to a pipe that nobody reads.
const BROKEN_PIPE: u8 = 128 + libc::SIGPIPE as u8;

/// How long an interrupted job waits for a reader that takes no more output.
const READER_PATIENCE: Duration = Duration::from_secs(2);

/// Runs a program as a job on this machine. PE 0 gets standard input, and the output of all is
/// passed on in whole lines.
pub struct Launcher {
    pes: u32,
    program: OsString,
    arguments: Vec<OsString>,
    settings: Vec<(Setting, String)>,
    binds: bool,
}

enum Event {
    Exited(u32),
    /// A PE began to end before it finalized.
    Lost(u32),
    GlobalExit(u8),
    Signal(i32),
    Unwritable(io::Error),
}

impl Launcher {
    /// The most PEs on one machine.
    pub const MOST_PES: u32 = 1024;

    /// `pes` processes of `program`.
    pub fn new(
        pes: u32,
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Self {
        Self {
            pes,
            program: program.into(),
            arguments: arguments.into_iter().map(Into::into).collect(),
            settings: Vec::new(),
            binds: true,
        }
    }

    /// `pes` copies of this program, with its arguments. They tell themselves apart from it by
    /// [`launched`](crate::launched).
    pub fn this_program(pes: u32) -> Result<Self, Error> {
        let program = env::current_exe().map_err(Error::system("find this program"))?;
        Ok(Self::new(pes, program, env::args_os().skip(1)))
    }

    /// Gives the PEs a setting, whatever the environment says.
    pub fn setting(mut self, setting: Setting, value: impl ToString) -> Self {
        self.settings.push((setting, value.to_string()));
        self
    }

    /// Whether each PE gets its own share of the CPUs if there are enough, as it does by default.
    pub fn bind(mut self, binds: bool) -> Self {
        self.binds = binds;
        self
    }

    /// Runs the job to its end. If it fails, `report` hears why at once, before the clean-up.
    pub fn run(&self, report: impl Fn(&str)) -> Result<Outcome, Error> {
        if !(1..=Self::MOST_PES).contains(&self.pes) {
            let (pes, most) = (self.pes, Self::MOST_PES);
            return Err(Error::Invalid(format!(
                "a job has 1 to {most} PEs, not {pes}"
            )));
        }
        let config = Config::from_env_with(&self.settings)?;
        // A job that is checked uses no GPU.
        let device = if config.check {
            DeviceKind::Sim
        } else {
            config.device
        };
        // The hub holds several descriptors for each PE.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: files.maximum,
                ..files
            },
        );
        let sharing = GpuSharing::start(device, self.pes);
        let (events, inbox) = mpsc::channel();
        let from_hub = events.clone();
        let hub = Hub::open(self.pes, move |news| {
            let _ = from_hub.send(match news {
                News::Lost(pe) => Event::Lost(pe),
                News::GlobalExit(status) => Event::GlobalExit(status),
            });
        });
        let hub = hub.map_err(Error::system("open the job's socket"))?;
        let _signals =
            SignalWatch::start(events.clone()).map_err(Error::system("watch signals"))?;
        let unrelayed = || Error::system("pass on the PEs' output");
        let mut output = Output::new(self.pes).map_err(unrelayed())?;
        let shares = self.binds.then(|| binding::shares(self.pes)).flatten();
        let mut pes = Processes::default();
        for pe in 0..self.pes {
            let cpus = shares.as_ref().map(|shares| shares[pe as usize]);
            let mut command = self.command(hub.ticket(pe), pe, files, cpus);
            output.connect(&mut command).map_err(unrelayed())?;
            sharing.enrol(&mut command);
            device.prepare(&mut command);
            let what = format!("start {}", self.program.display());
            pes.start(&mut command, events.clone())
                .map_err(Error::system(what))?;
        }
        let output = output.start(&events).map_err(unrelayed())?;
        // A PE's last words say more than the launcher's, and so come first.
        let report_after_output = |failure: &str| {
            output.flush_errors();
            report(failure);
        };
        let outcome = pes
            .supervise(&hub, &inbox, &report_after_output)
            .map_err(Error::system("wait for the PEs"))?;
        let outcome = match hub.failure() {
            Some(failure) if outcome.status != 0 => Outcome::failed(1, failure),
            _ => outcome,
        };
        pes.signal(Signal::KILL, None);
        if let Some(failure) = &outcome.failure
            && !(outcome.status == BROKEN_PIPE && output::is_unread())
        {
            report_after_output(failure);
        }
        // Ends PEs that run under a wrapper too, without waiting for the wrappers to be gone.
        drop(hub);
        drop(pes);
        let mishap = await_output(&output, &inbox, outcome.interrupted);
        Ok(match mishap {
            Some(mishap) if outcome.status == 0 => {
                mishap.failure.as_deref().map(report);
                mishap
            }
            _ => outcome,
        })
    }

    fn command(&self, ticket: Ticket, pe: u32, files: Rlimit, cpus: Option<CpuSet>) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).envs(
            self.settings
                .iter()
                .map(|(setting, value)| (setting.name, value)),
        );
        command.env(Ticket::VARIABLE, ticket.to_string());
        // For wrapper scripts.
        command
            .env("RUSHMEM_PE", pe.to_string())
            .env("RUSHMEM_PES", self.pes.to_string());
        if pe != 0 {
            command.stdin(Stdio::null());
        }
        let launcher = getpid();
        let prepare = move || {
            // Binding only helps, so a sandbox may refuse it.
            let _ = cpus.map(|cpus| sched_setaffinity(None, &cpus));
            setrlimit(Resource::Nofile, files)?;
            set_parent_process_death_signal(Some(Signal::KILL))?;
            match getppid() == Some(launcher) {
                true => Ok(()),
                false => Err(io::ErrorKind::Interrupted.into()),
            }
        };
        // SAFETY: the closure only makes system calls, and does not allocate.
        unsafe { command.pre_exec(prepare) };
        command
    }
}

/// Waits until the rest of the output is written, and says why if it is not.
fn await_output(output: &Relays, inbox: &Receiver<Event>, is_hurried: bool) -> Option<Outcome> {
    const SIGNAL_POLL: Duration = Duration::from_millis(20);
    let (start, mut mishap) = (Instant::now(), None);
    output.finish();
    loop {
        let is_written = output.has_finished_within(SIGNAL_POLL);
        for event in inbox.try_iter() {
            match event {
                Event::Signal(number) => return Some(Outcome::of_interruption(number)),
                Event::Unwritable(error) => mishap = Some(Outcome::of_lost_output(&error)),
                _ => {}
            }
        }
        if is_written || is_hurried && start.elapsed() > READER_PATIENCE {
            return mishap;
        }
    }
}
