//! Gives each PE output streams of its own, of the same kind as the launcher's.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

use super::Event;
use super::relay::Relay;

/// How long a report waits for the output that should come before it.
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

/// The launcher's standard output and error, each with the channels that lead to it.
///
/// If both are one file there is one entry, which keeps the order between a PE's two streams. A
/// lone PE has nobody to mix with and needs none.
pub(super) struct Output(Vec<(File, Vec<OwnedFd>)>);

impl Output {
    pub(super) fn new(pes: u32) -> io::Result<Self> {
        let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let errors = File::from(io::stderr().as_fd().try_clone_to_owned()?);
        let identity = |file: &File| file.metadata().map(|it| (it.dev(), it.ino()));
        let sinks = match pes {
            1 => vec![],
            _ if identity(&output)? == identity(&errors)? => vec![output],
            _ => vec![output, errors],
        };
        Ok(Self(Vec::from_iter(
            sinks.into_iter().map(|sink| (sink, Vec::new())),
        )))
    }

    /// Makes `command` the next PE.
    pub(super) fn connect(&mut self, command: &mut Command) -> io::Result<()> {
        let mut theirs = Vec::new();
        for (sink, channels) in &mut self.0 {
            let (reader, writer) = terminal_like(sink).or_else(|_| pipe())?;
            channels.push(reader);
            theirs.push(writer);
        }
        if let (Some(output), Some(errors)) = (theirs.first(), theirs.last()) {
            command.stdout(output.try_clone()?);
            command.stderr(errors.try_clone()?);
        }
        Ok(())
    }

    pub(super) fn start(self, events: &Sender<Event>) -> io::Result<Relays> {
        let (running, ended) = mpsc::channel();
        let mut relays = Relays {
            orders: Vec::new(),
            ended,
        };
        for (sink, channels) in self.0 {
            let (mut relay, (ours, orders)) = (Relay::new(sink, channels)?, UnixStream::pair()?);
            ours.set_read_timeout(Some(FLUSH_PATIENCE))?;
            relays.orders.push(ours);
            let (events, running) = (events.clone(), running.clone());
            // As it ends the channels close, so that the PEs find a broken pipe in their turn.
            thread::Builder::new().spawn(move || {
                if let Err(error) = relay.run(&orders)
                    && error.kind() != io::ErrorKind::BrokenPipe
                {
                    let _ = events.send(Event::Unwritable(error));
                }
                drop(running);
            })?;
        }
        Ok(relays)
    }
}

/// Whether the reader of standard output, such as `head`, has had enough.
pub(super) fn is_unread() -> bool {
    let output = io::stdout();
    let mut watched = [PollFd::new(&output, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok_and(|broken| broken > 0)
}

fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))
}

/// A pseudo-terminal of the size of `terminal` that changes no byte.
fn terminal_like(terminal: &File) -> io::Result<(OwnedFd, OwnedFd)> {
    let size = tcgetwinsize(terminal)?;
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = openpt(flags)?;
    unlockpt(&reader)?;
    let writer = ioctl_tiocgptpeer(&reader, flags)?;
    let mut modes = tcgetattr(&writer)?;
    modes.make_raw();
    tcsetattr(&writer, OptionalActions::Now, &modes)?;
    tcsetwinsize(&writer, size)?;
    Ok((reader, writer))
}

/// The threads that pass the output on.
pub(super) struct Relays {
    /// The last is standard error's.
    orders: Vec<UnixStream>,
    /// Disconnects when all have ended.
    ended: Receiver<()>,
}

impl Relays {
    /// Brings standard error up to date, and to the start of a line.
    pub(super) fn flush_errors(&self) {
        if let Some(mut orders) = self.orders.last() {
            let _ = (orders.write_all(&[0])).and_then(|()| orders.read_exact(&mut [0]));
        }
    }

    /// Says that the PEs are gone.
    pub(super) fn finish(&self) {
        for orders in &self.orders {
            let _ = orders.shutdown(Shutdown::Write);
        }
    }

    pub(super) fn has_finished_within(&self, patience: Duration) -> bool {
        self.ended.recv_timeout(patience) == Err(RecvTimeoutError::Disconnected)
    }
}
