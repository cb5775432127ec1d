//! The fabric, addressed by PE.

use std::fmt::Display;

use rushmem_core::BackendError;

use crate::wire::{HEADER_WORDS, Header, Kind};
use crate::{Endpoint, Fabric, Failure, Inbox, Offer, Operation, RemoteKey, Result, Token, Work};

/// How many message buffers are kept for reuse.
const SPARE_BUFFERS: usize = 64;

/// Connects to peers on first use, and names them in errors.
pub(crate) struct Link {
    pub(crate) fabric: Box<dyn Fabric>,
    pub(crate) my_pe: u32,
    /// The most words in a message.
    pub(crate) max_words: usize,
    /// Peers notice the library's operations only if messages go with them.
    pub(crate) nudges: bool,
    routes: Vec<Route>,
    spare: Vec<Vec<u64>>,
}

enum Route {
    Address(Box<[u8]>),
    Open(Endpoint),
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Remote {
    pub(crate) key: RemoteKey,
    pub(crate) offset: usize,
}

impl Link {
    pub(crate) fn new(
        fabric: Box<dyn Fabric>,
        my_pe: u32,
        max_message: usize,
        addresses: impl Iterator<Item = Box<[u8]>>,
    ) -> Self {
        let mut routes: Vec<_> = addresses.map(Route::Address).collect();
        routes.shrink_to_fit();
        Self {
            nudges: fabric.abilities().serves_unnoticed,
            fabric,
            my_pe,
            max_words: max_message / 8,
            routes,
            spare: Vec::new(),
        }
    }

    pub(crate) fn n_pes(&self) -> u32 {
        self.routes.len() as u32
    }

    fn endpoint(&mut self, pe: u32) -> Result<Endpoint> {
        let route = &mut self.routes[pe as usize];
        let endpoint = match route {
            Route::Open(endpoint) => return Ok(*endpoint),
            Route::Address(address) => self.fabric.connect(address).map_err(lost(pe))?,
        };
        *route = Route::Open(endpoint);
        Ok(endpoint)
    }

    /// A buffer that holds room for a header.
    pub(crate) fn new_message(&mut self) -> Vec<u64> {
        let mut message = self.spare.pop().unwrap_or_default();
        message.clear();
        message.extend([0; HEADER_WORDS]);
        message
    }

    pub(crate) fn label(&self, message: &mut [u64], kind: Kind, number: u64) {
        let header = Header {
            kind,
            sender: self.my_pe,
            number,
        };
        message[..HEADER_WORDS].copy_from_slice(&header.encode());
    }

    /// Leaves `message` empty if it is taken.
    pub(crate) fn send(&mut self, pe: u32, message: &mut Vec<u64>) -> Result<Offer> {
        let endpoint = self.endpoint(pe)?;
        let offer = self.fabric.send(endpoint, message).map_err(lost(pe))?;
        if offer == Offer::Taken && self.spare.len() < SPARE_BUFFERS {
            self.spare.push(std::mem::take(message));
        }
        Ok(offer)
    }

    pub(crate) fn import(&mut self, pe: u32, key: &[u8]) -> Result<RemoteKey> {
        let endpoint = self.endpoint(pe)?;
        self.fabric.import(endpoint, key).map_err(lost(pe))
    }

    /// # Safety
    /// As for [`Fabric::start`].
    pub(crate) unsafe fn start(&mut self, token: Token, at: Remote, work: Work) -> Result<Offer> {
        let operation = Operation {
            endpoint: self.endpoint(token.pe)?,
            key: at.key,
            offset: at.offset,
            work,
            token,
        };
        // SAFETY: the caller's promise.
        unsafe { self.fabric.start(&operation) }.map_err(lost(token.pe))
    }

    /// Replaces what `inbox` holds, and returns whether anything happened.
    #[inline]
    pub(crate) fn poll(&mut self, inbox: &mut Inbox) -> Result<bool> {
        inbox.clear();
        match self.fabric.poll(inbox) {
            Ok(worked) => Ok(worked || !inbox.is_empty()),
            Err(failure) => Err(self.explain(failure)),
        }
    }

    #[cold]
    fn explain(&self, Failure { endpoint, reason }: Failure) -> BackendError {
        let is_it = |route: &Route| matches!(route, Route::Open(open) if Some(*open) == endpoint);
        match self.routes.iter().position(is_it) {
            Some(pe) => lost(pe as u32)(reason),
            None => BackendError::new(format_args!("the network failed: {reason}")),
        }
    }
}

fn lost(pe: u32) -> impl FnOnce(BackendError) -> BackendError {
    move |reason| BackendError::new(format_args!("cannot reach PE {pe}: {reason}"))
}

#[cold]
pub(crate) fn bad_message(pe: u32, flaw: impl Display) -> BackendError {
    BackendError::new(format_args!("PE {pe} sent {flaw}"))
}

#[cold]
pub(crate) fn silent(pe: u32, timeout: std::time::Duration) -> BackendError {
    BackendError::new(format_args!(
        "PE {pe} has not answered for {timeout:?}: it has died or stopped, or the link to it is \
         down. RUSHMEM_TIMEOUT sets how long to wait"
    ))
}
