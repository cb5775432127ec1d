//! Starts the PEs of a job on this machine, and ends them all when one fails.

use std::ffi::OsString;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use rushmem_ipc::{Hub, Ticket};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, getpid, getppid, getrlimit, kill_process,
    set_parent_process_death_signal, setrlimit, waitid,
};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::signal_name;

use crate::backends::GpuSharing;
use crate::{Config, Error, Setting};

/// How long a PE that has begun to end may take to yield its exit status, which says more, before
/// it is named without.
const NAMING_PATIENCE: Duration = Duration::from_millis(30);

/// How much longer the job's own status waits for it. A GPU driver holds it back for some 200 ms,
/// and a wrapper script may for good.
const STATUS_PATIENCE: Duration = Duration::from_millis(500);

/// How long PEs get to act on a signal that is passed on to them.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(1);

/// Runs a program as a job on this machine. PE 0 gets standard input, and all share the output.
pub struct Launcher {
    pes: u32,
    program: OsString,
    arguments: Vec<OsString>,
    settings: Vec<(Setting, String)>,
}

/// How a job ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// 0, or the first failing PE's exit status, or 128 plus a signal's number.
    pub status: u8,
    /// What ended the job, if it failed.
    pub failure: Option<String>,
    /// Whether that was a signal to the launcher, such as Ctrl-C.
    pub interrupted: bool,
}

enum Event {
    Exited(u32),
    /// A PE began to end before it finalized.
    Lost(u32),
    Signal(i32),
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

    /// Runs the job to its end. If it fails, `report` hears why at once, before the clean-up.
    pub fn run(&self, report: impl Fn(&str)) -> Result<Outcome, Error> {
        if !(1..=Self::MOST_PES).contains(&self.pes) {
            let (pes, most) = (self.pes, Self::MOST_PES);
            return Err(Error::Invalid(format!(
                "a job has 1 to {most} PEs, not {pes}"
            )));
        }
        let device = Config::from_env_with(&self.settings)?.device;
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
        let lost = events.clone();
        let hub = Hub::open(self.pes, move |pe| drop(lost.send(Event::Lost(pe))));
        let hub = hub.map_err(Error::system("open the job's socket"))?;
        let _signals =
            SignalWatch::start(events.clone()).map_err(Error::system("watch signals"))?;
        let mut pes = Processes(Vec::new());
        for pe in 0..self.pes {
            let mut command = self.command(hub.ticket(pe), pe, files);
            sharing.enrol(&mut command);
            let what = format!("start {}", self.program.display());
            pes.start(&mut command, events.clone())
                .map_err(Error::system(what))?;
        }
        let outcome = pes
            .supervise(&hub, &inbox, &report)
            .map_err(Error::system("wait for the PEs"))?;
        outcome.failure.as_deref().map(report);
        pes.signal(Signal::KILL, None);
        // Ends PEs that run under a wrapper too, without waiting for the wrappers to be gone.
        drop(hub);
        Ok(outcome)
    }

    fn command(&self, ticket: Ticket, pe: u32, files: Rlimit) -> Command {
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
        let die_with_launcher = move || {
            setrlimit(Resource::Nofile, files)?;
            set_parent_process_death_signal(Some(Signal::KILL))?;
            match getppid() == Some(launcher) {
                true => Ok(()),
                false => Err(io::ErrorKind::Interrupted.into()),
            }
        };
        // SAFETY: the closure makes three system calls and does not allocate.
        unsafe { command.pre_exec(die_with_launcher) };
        command
    }
}

struct SignalWatch(signal_hook::iterator::Handle);

impl SignalWatch {
    fn start(events: Sender<Event>) -> io::Result<Self> {
        let mut signals = Signals::new(
            [SIGHUP, SIGINT, SIGTERM]
                .into_iter()
                .filter(|&signal| !is_ignored(signal)),
        )?;
        let watch = Self(signals.handle());
        thread::Builder::new().spawn(move || {
            signals
                .forever()
                .try_for_each(|s| events.send(Event::Signal(s)))
        })?;
        Ok(watch)
    }
}

/// As under `nohup`, where the PEs must inherit that.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: only asks, and zeros are a valid `sigaction` to fill.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

impl Drop for SignalWatch {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// The PEs that have not been reaped, so their process ids are still theirs. Dropping kills them.
struct Processes(Vec<Option<Child>>);

impl Processes {
    fn start(&mut self, command: &mut Command, events: Sender<Event>) -> io::Result<()> {
        let child = command.spawn()?;
        let (pe, pid) = (self.0.len() as u32, Pid::from_child(&child));
        self.0.push(Some(child));
        thread::Builder::new().spawn(move || {
            let keep = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| waitid(WaitId::Pid(pid), keep));
            events.send(Event::Exited(pe))
        })?;
        Ok(())
    }

    fn signal(&self, signal: Signal, spared: Option<u32>) {
        for (_, child) in (0..).zip(&self.0).filter(|&(pe, _)| Some(pe) != spared) {
            child
                .as_ref()
                .map(|child| kill_process(Pid::from_child(child), signal));
        }
    }

    fn reap(&mut self, pe: u32, hub: &Hub) -> io::Result<Option<Outcome>> {
        let status = self.0[pe as usize]
            .take()
            .map(|mut child| child.wait())
            .transpose()?;
        Ok(status.and_then(|status| Outcome::of_exit(pe, status, hub.is_active(pe))))
    }

    /// Returns when all PEs have exited, or when the job must end.
    fn supervise(
        &mut self,
        hub: &Hub,
        inbox: &Receiver<Event>,
        report: &dyn Fn(&str),
    ) -> io::Result<Outcome> {
        while self.0.iter().any(Option::is_some) {
            match inbox.recv().map_err(io::Error::other)? {
                Event::Exited(pe) => match self.reap(pe, hub)? {
                    Some(failure) => return Ok(failure),
                    None => hub.retire(pe),
                },
                Event::Lost(lost) => {
                    self.signal(Signal::KILL, Some(lost));
                    let exits_within = |patience| exits(inbox, patience).any(|pe| pe == lost);
                    let exited = exits_within(NAMING_PATIENCE) || {
                        report(&format!("PE {lost} is dying"));
                        exits_within(STATUS_PATIENCE)
                    };
                    let told = if exited { self.reap(lost, hub)? } else { None };
                    return Ok(told.unwrap_or(Outcome::failed(
                        1,
                        format!("PE {lost} ended without finalizing"),
                    )));
                }
                Event::Signal(number) => {
                    Signal::from_named_raw(number).inspect(|&signal| self.signal(signal, None));
                    exits(inbox, SIGNAL_PATIENCE)
                        .take(self.0.iter().flatten().count())
                        .for_each(drop);
                    return Ok(Outcome {
                        interrupted: true,
                        ..Outcome::of_signal("the launcher got", number)
                    });
                }
            }
        }
        Ok(Outcome::default())
    }
}

/// The PEs that exit within `patience` from now.
fn exits(inbox: &Receiver<Event>, patience: Duration) -> impl Iterator<Item = u32> {
    let deadline = Instant::now() + patience;
    let next = move || {
        inbox
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .ok()
    };
    std::iter::from_fn(next).filter_map(|event| match event {
        Event::Exited(pe) => Some(pe),
        Event::Lost(_) | Event::Signal(_) => None,
    })
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.signal(Signal::KILL, None);
        for child in self.0.iter_mut().flatten() {
            let _ = child.wait();
        }
    }
}

impl Outcome {
    fn failed(status: u8, failure: String) -> Self {
        Self {
            status,
            failure: Some(failure),
            interrupted: false,
        }
    }

    fn of_signal(subject: &str, number: i32) -> Self {
        let name = signal_name(number).map_or_else(|| format!("signal {number}"), str::to_owned);
        Self::failed(128 + number as u8, format!("{subject} {name}"))
    }

    fn of_exit(pe: u32, status: ExitStatus, active: bool) -> Option<Self> {
        match (status.signal(), status.code().unwrap_or(1)) {
            (Some(number), _) => Some(Self::of_signal(&format!("PE {pe} was killed by"), number)),
            (None, 0) => {
                active.then(|| Self::failed(1, format!("PE {pe} exited without finalizing")))
            }
            (None, code) => Some(Self::failed(
                code as u8,
                format!("PE {pe} exited with status {code}"),
            )),
        }
    }
}
