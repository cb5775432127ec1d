//! What a process needs to be let into a job.

use std::fmt::{self, Display};
use std::io;
use std::str::FromStr;

use crate::{Address, Door, Error};

pub(crate) fn random_text() -> io::Result<String> {
    Ok(format!(
        "{:016x}{:016x}",
        getrandom::u64()?,
        getrandom::u64()?
    ))
}

/// Where a hub is, and the secret that it asks for. Its text is `SECRET@ADDRESS`.
#[derive(Clone, PartialEq, Eq)]
pub struct Invitation {
    /// Where the hub is.
    pub address: Address,
    /// At most [`Invitation::LONGEST_SECRET`] bytes.
    pub secret: String,
}

impl Invitation {
    /// A hub reads little from a process that it does not know yet.
    pub const LONGEST_SECRET: usize = 600;

    /// An invitation to `door`, with a random secret.
    pub fn to(door: &Door) -> io::Result<Self> {
        Ok(Self {
            address: door.address().clone(),
            secret: random_text()?,
        })
    }

    /// Reads the text of an invitation.
    pub fn parse(text: &str) -> Option<Self> {
        let (secret, address) = text.rsplit_once('@')?;
        Some(Self {
            address: Address::parse(address)?,
            secret: secret.to_owned(),
        })
    }
}

impl Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}@{}", self.secret, self.address)
    }
}

/// Admits one process to a job. `rushmem run` passes its text in [`Ticket::VARIABLE`].
#[derive(Clone)]
pub struct Ticket {
    pub(crate) pe: u32,
    pub(crate) pes: u32,
    pub(crate) invitation: Invitation,
}

impl Ticket {
    /// The environment variable for a ticket.
    pub const VARIABLE: &str = "RUSHMEM_JOB";

    /// The PE that it admits.
    pub fn pe(&self) -> u32 {
        self.pe
    }
}

impl Display for Ticket {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Invitation { address, secret } = &self.invitation;
        write!(f, "{}:{}:{address}:{secret}", self.pe, self.pes)
    }
}

impl FromStr for Ticket {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let [pe, pes, address, secret] = text.trim().split(':').collect::<Vec<_>>()[..] else {
            return Err(Error::BadTicket);
        };
        let secret = secret.to_owned();
        match (pe.parse(), pes.parse(), Address::parse(address)) {
            (Ok(pe), Ok(pes), Some(address)) if pe < pes => Ok(Self {
                pe,
                pes,
                invitation: Invitation { address, secret },
            }),
            _ => Err(Error::BadTicket),
        }
    }
}
