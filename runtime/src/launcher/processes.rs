//! Watches the processes of a job, and decides when it is over.

use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};
use std::{io, thread};

use rushmem_ipc::Hub;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};

use super::{Event, Outcome};
use crate::global_exit::FLUSH_PATIENCE;

/// How long a PE that has begun to end may take to yield its exit status, which says more, before
/// it is named without.
const NAMING_PATIENCE: Duration = Duration::from_millis(30);

/// How much longer the job's own status waits for it. A GPU driver holds it back for some 200 ms,
/// and a wrapper script may for good.
const STATUS_PATIENCE: Duration = Duration::from_millis(500);

/// How long PEs get to act on a signal that is passed on to them.
const SIGNAL_PATIENCE: Duration = Duration::from_secs(1);

/// How long PEs get to follow a global exit by themselves.
const GLOBAL_EXIT_PATIENCE: Duration = FLUSH_PATIENCE.saturating_add(Duration::from_secs(1));

/// The PEs that have not been reaped, so their process ids are still theirs. Dropping kills them.
#[derive(Default)]
pub(super) struct Processes(Vec<Option<Child>>);

impl Processes {
    pub(super) fn start(&mut self, command: &mut Command, events: Sender<Event>) -> io::Result<()> {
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

    pub(super) fn signal(&self, signal: Signal, spared: Option<u32>) {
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

    fn await_all(&self, inbox: &Receiver<Event>, patience: Duration) {
        let running = self.0.iter().flatten().count();
        exits(inbox, patience).take(running).for_each(drop);
    }

    /// Returns when all PEs have exited, or when the job must end.
    pub(super) fn supervise(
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
                    self.await_all(inbox, SIGNAL_PATIENCE);
                    return Ok(Outcome::of_interruption(number));
                }
                Event::GlobalExit(status) => {
                    self.await_all(inbox, GLOBAL_EXIT_PATIENCE);
                    return Ok(Outcome {
                        status,
                        ..Outcome::default()
                    });
                }
                Event::Unwritable(error) => return Ok(Outcome::of_lost_output(&error)),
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
        _ => None,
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
