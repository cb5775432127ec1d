//! A PE's connection to the hub.

use std::fmt::{self, Display};
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::wire::{self, Hello, Request, Response, VERSION};

/// Admits one process to a job. A launcher passes its text in [`Ticket::VARIABLE`].
#[derive(Clone)]
pub struct Ticket {
    pub(crate) pe: u32,
    pub(crate) pes: u32,
    pub(crate) name: String,
    pub(crate) secret: String,
}

impl Ticket {
    /// The environment variable for a ticket.
    pub const VARIABLE: &str = "RUSHMEM_JOB";
}

impl Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}:{}", self.pe, self.pes, self.name, self.secret)
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let [pe, pes, name, secret] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err(Error::BadTicket);
        };
        match (pe.parse(), pes.parse()) {
            (Ok(pe), Ok(pes)) if pe < pes => Ok(Self {
                pe,
                pes,
                name: name.to_owned(),
                secret: secret.to_owned(),
            }),
            _ => Err(Error::BadTicket),
        }
    }
}

/// A PE's way to the other PEs of its job, for set-up. All PEs must take the same steps in the same
/// order; if they do not, the step fails on all and names both.
pub struct Link {
    pe: u32,
    pes: u32,
    socket: Option<UnixStream>,
    /// Held from a request to its response.
    turn: Mutex<()>,
}

impl Link {
    /// The link of a process that is a job by itself.
    pub fn alone() -> Self {
        Self {
            pe: 0,
            pes: 1,
            socket: None,
            turn: Mutex::new(()),
        }
    }

    /// Joins the job of `ticket`.
    pub fn connect(ticket: Ticket) -> Result<Self, Error> {
        let Ticket {
            pe,
            pes,
            name,
            secret,
        } = ticket;
        let socket = Some(UnixStream::connect_addr(&SocketAddr::from_abstract_name(
            name,
        )?)?);
        let link = Self {
            pe,
            pes,
            socket,
            ..Self::alone()
        };
        let version = VERSION.to_owned();
        link.ask(
            &Hello {
                version,
                secret,
                pe,
            },
            Some(crate::pulse::start()?.as_fd()),
        )?;
        Ok(link)
    }

    /// This PE's number.
    pub fn my_pe(&self) -> u32 {
        self.pe
    }

    /// The number of PEs.
    pub fn n_pes(&self) -> u32 {
        self.pes
    }

    /// The consecutive PEs around this one that are on its machine, and so can map its heap.
    pub fn neighbours(&self) -> Range<u32> {
        0..self.pes
    }

    /// This PE's index among all PEs of its machine, and their number.
    pub fn place_on_machine(&self) -> (u32, u32) {
        (self.pe, self.pes)
    }

    /// Tells the launcher whether this PE's exit would strand the others.
    pub fn set_active(&self, active: bool) -> Result<(), Error> {
        self.ask(&Request::Active(active), None).map(drop)
    }

    /// Waits for all PEs to reach `step`, and returns every PE's `value`.
    pub fn gather<T: Serialize + DeserializeOwned>(
        &self,
        step: &str,
        value: &T,
    ) -> Result<Vec<T>, Error> {
        self.gather_with(step, value, None)
    }

    /// Fails on all PEs if `outcome` is a failure on any. A PE that failed keeps its own error.
    pub fn agree<T, E: Display + From<Error>>(
        &self,
        step: &str,
        outcome: Result<T, E>,
    ) -> Result<T, E> {
        let agreed = self.agree_with(step, outcome.as_ref().err(), None);
        outcome.and_then(|value| Ok(agreed.map(|()| value)?))
    }

    /// Like `agree`; until the next step, peers can get `descriptor` with `descriptor_of`.
    pub(crate) fn agree_with(
        &self,
        step: &str,
        failure: Option<&impl Display>,
        descriptor: Option<BorrowedFd>,
    ) -> Result<(), Error> {
        let failures = self.gather_with(step, &failure.map(ToString::to_string), descriptor)?;
        let first = (0..)
            .zip(failures)
            .find_map(|(pe, failure)| Some((pe, failure?)));
        first.map_or(Ok(()), |(pe, reason)| Err(Error::OnPe { pe, reason }))
    }

    pub(crate) fn descriptor_of(&self, pe: u32) -> Result<OwnedFd, Error> {
        let (_, descriptor) = self.ask(&Request::Descriptor { pe }, None)?;
        let lost = || io::Error::other("a descriptor was lost: raise the limit with `ulimit -n`");
        Ok(descriptor.ok_or_else(lost)?)
    }

    /// Waits until the launcher is gone or `timeout` has passed, and says whether it is gone.
    pub fn wait_for_hangup(&self, timeout: Duration) -> bool {
        let watched = self
            .socket
            .as_ref()
            .map(|socket| PollFd::new(socket, PollFlags::RDHUP));
        let timeout = Timespec::try_from(timeout).ok();
        poll(&mut Vec::from_iter(watched), timeout.as_ref()).is_ok_and(|ready| ready > 0)
    }

    fn gather_with<T: Serialize + DeserializeOwned>(
        &self,
        step: &str,
        value: &T,
        descriptor: Option<BorrowedFd>,
    ) -> Result<Vec<T>, Error> {
        let (step, data) = (step.to_owned(), wire::encode(value)?);
        let all = match self.socket {
            Some(_) => self.ask(&Request::Gather { step, data }, descriptor)?.0,
            None => vec![data],
        };
        Ok(all
            .iter()
            .map(|data| wire::decode(data))
            .collect::<io::Result<_>>()?)
    }

    fn ask(
        &self,
        request: &impl Serialize,
        descriptor: Option<BorrowedFd>,
    ) -> Result<(Vec<Vec<u8>>, Option<OwnedFd>), Error> {
        let Some(socket) = &self.socket else {
            return Ok(Default::default());
        };
        let _turn = self.turn.lock().unwrap_or_else(PoisonError::into_inner);
        wire::send(socket, request, descriptor)?;
        let (response, descriptor) = wire::receive::<Response>(socket, usize::MAX)?;
        Ok((response.map_err(Error::Refused)?, descriptor))
    }
}
