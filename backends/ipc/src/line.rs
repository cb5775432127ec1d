//! A PE's end of a socket to a hub.

use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use socket2::Socket;

use crate::error::describe_loss;
use crate::wire::{self, Hello, Inbox, Reply, Request, VERSION};
use crate::{Address, Error, Ticket};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// How to get into a hub.
#[derive(Default)]
pub(crate) struct Approach<'a> {
    /// The PE that holds the hub, unless the launcher does.
    pub(crate) host: Option<u32>,
    pub(crate) machine: &'a str,
    pub(crate) pulse: Option<BorrowedFd<'a>>,
    pub(crate) timeout: Option<Duration>,
    /// Whether the door may not be open yet.
    pub(crate) may_be_early: bool,
}

pub(crate) struct Line {
    socket: Socket,
    /// The name of the PE that holds the hub, unless the launcher does.
    host: Option<String>,
    /// Held from a request to its reply. Once the hub is gone, it says why.
    turn: Mutex<Option<String>>,
    /// Held while a request is sent, which a global exit does out of turn.
    sending: Mutex<()>,
    pub(crate) active: AtomicBool,
    pub(crate) on_stranded: OnceLock<fn(&str)>,
    pub(crate) on_global_exit: OnceLock<fn(u8) -> !>,
}

impl Line {
    pub(crate) fn open(ticket: &Ticket, approach: &Approach) -> Result<Self, Error> {
        let host = approach.host.map(|pe| match ticket.invitation.address {
            Address::Tcp(address) => format!("PE {pe} at {address}"),
            Address::Local(_) => format!("PE {pe}"),
        });
        let (socket, reply) = approach.enter(ticket).map_err(|reason| {
            let host = host.as_deref().unwrap_or("the job's launcher").to_owned();
            Error::Unreachable { host, reason }
        })?;
        if let Reply::Refused(reason) = reply {
            return Err(Error::Refused(reason));
        }
        socket.set_read_timeout(None)?;
        socket.set_write_timeout(None)?;
        Ok(Self {
            socket,
            host,
            turn: Mutex::default(),
            sending: Mutex::default(),
            active: AtomicBool::new(false),
            on_stranded: OnceLock::new(),
            on_global_exit: OnceLock::new(),
        })
    }

    pub(crate) fn ask(
        &self,
        request: &Request,
        descriptor: Option<BorrowedFd>,
    ) -> Result<(Reply, Option<OwnedFd>), Error> {
        self.ask_in_turn(self.take_turn(), request, descriptor)
    }

    /// Like `ask`, unless another thread is waiting for a reply, which may take long.
    pub(crate) fn try_ask(&self, request: &Request) -> Option<Result<Reply, Error>> {
        let outcome = self.ask_in_turn(self.turn.try_lock().ok()?, request, None);
        Some(outcome.map(|(reply, _)| reply))
    }

    fn ask_in_turn(
        &self,
        mut ending: MutexGuard<Option<String>>,
        request: &Request,
        descriptor: Option<BorrowedFd>,
    ) -> Result<(Reply, Option<OwnedFd>), Error> {
        let mut unsent = None;
        if ending.is_none() {
            unsent = self.send(request, descriptor).err();
        }
        if unsent.is_some() {
            // The hub may have left its reason, but nothing more is worth waiting for.
            let _ = self.socket.shutdown(Shutdown::Both);
        }
        match self.receive(&mut ending, unsent)? {
            (Reply::Refused(reason), _) => Err(Error::Refused(reason)),
            reply => Ok(reply),
        }
    }

    pub(crate) fn send(&self, request: &Request, descriptor: Option<BorrowedFd>) -> io::Result<()> {
        let _sending = self.sending.lock();
        wire::send(&self.socket, &wire::frame(request), &mut 0, descriptor)
    }

    pub(crate) fn wait_for_hangup(&self, timeout: Duration) -> bool {
        let mut watched = [PollFd::new(&self.socket, PollFlags::RDHUP)];
        let timeout = Timespec::try_from(timeout).ok();
        poll(&mut watched, timeout.as_ref()).is_ok_and(|ready| ready > 0)
            && self.receive(&mut self.take_turn(), None).is_err()
    }

    fn take_turn(&self) -> MutexGuard<'_, Option<String>> {
        self.turn.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn receive(
        &self,
        ending: &mut Option<String>,
        unsent: Option<io::Error>,
    ) -> Result<(Reply, Option<OwnedFd>), Error> {
        let active = || self.active.load(Ordering::Relaxed);
        let reason = match ending.take() {
            Some(reason) => reason,
            None => match (
                Inbox::default().receive(&self.socket, usize::MAX),
                &self.host,
            ) {
                (Ok((Reply::Ended(reason), _)), _) => reason,
                (Ok((Reply::GlobalExit(status), _)), _) => match self.on_global_exit.get() {
                    Some(exit) => exit(status),
                    None => format!("a PE has ended the job with status {status}"),
                },
                (Ok(reply), _) => return Ok(reply),
                (Err(error), Some(host)) => describe_loss(host, active(), &unsent.unwrap_or(error)),
                (Err(_), None) => match unsent {
                    Some(error) if error.kind() == ErrorKind::QuotaExceeded => error.to_string(),
                    // Reached by a PE that the launcher could not kill, such as one under a wrapper.
                    _ => "the launcher has ended the job".to_owned(),
                },
            },
        };
        if let Some(on_stranded) = self.on_stranded.get()
            && (active() || self.host.is_none())
        {
            on_stranded(&reason);
        }
        Err(Error::Ended(ending.insert(reason).clone()))
    }
}

impl Approach<'_> {
    fn enter(&self, ticket: &Ticket) -> io::Result<(Socket, Reply)> {
        let (start, mut pause) = (Instant::now(), FIRST_PAUSE);
        let time_left = || Some(self.timeout?.saturating_sub(start.elapsed()));
        loop {
            let patience = time_left().map(|left| left.max(LONGEST_PAUSE));
            let error = match self.knock(ticket, patience) {
                Ok(answer) => return Ok(answer),
                Err(error) => error,
            };
            if let (Some(timeout), Some(Duration::ZERO)) = (self.timeout, time_left()) {
                let seconds = timeout.as_secs_f32();
                let last = match Errno::from_io_error(&error) {
                    Some(Errno::AGAIN | Errno::INPROGRESS) => String::new(),
                    _ => format!(": {error}"),
                };
                let reason = format!("no answer within {seconds} s (see RUSHMEM_TIMEOUT){last}");
                return Err(io::Error::new(ErrorKind::TimedOut, reason));
            }
            // A socket's timer is coarse, and may run out just before the clock does.
            let is_passing = matches!(
                Errno::from_io_error(&error),
                Some(Errno::INTR | Errno::AGAIN | Errno::INPROGRESS)
            );
            if !(self.may_be_early || is_passing) {
                return Err(error);
            }
            thread::sleep(pause);
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn knock(&self, ticket: &Ticket, patience: Option<Duration>) -> io::Result<(Socket, Reply)> {
        let hello = wire::frame(&Hello {
            version: VERSION.to_owned(),
            secret: ticket.invitation.secret.clone(),
            pe: ticket.pe,
            pes: ticket.pes,
            machine: self.machine.to_owned(),
        });
        let socket = ticket.invitation.address.connect(patience, self.timeout)?;
        wire::send(&socket, &hello, &mut 0, self.pulse)?;
        let (reply, _) = Inbox::default().receive(&socket, Hello::MOST_BYTES)?;
        Ok((socket, reply))
    }
}
