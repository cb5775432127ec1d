//! What a network library must do.

use std::os::fd::RawFd;

use rushmem_core::BackendError;
use rushmem_core::transport::Amo;

use crate::{Inbox, Place, Result};

/// One PE's access to a network library.
///
/// One thread calls it at a time, and no call waits for a peer. Messages and operations are
/// reliable, but may be reordered.
///
/// # Safety
/// A fabric touches an operation's buffer only until it reports the operation done or is dropped,
/// and lets peers touch only what was registered.
pub unsafe trait Fabric: Send {
    /// One line on the library's version and what it runs over.
    fn describe(&self) -> String;

    /// What it can do, which never changes.
    fn abilities(&self) -> Abilities;

    /// What peers pass to [`connect`](Fabric::connect).
    fn address(&self) -> Result<Vec<u8>>;

    /// Opens the way to a peer or to this PE itself, once for each. Messages also arrive from peers
    /// that it was not called for.
    fn connect(&mut self, address: &[u8]) -> Result<Endpoint>;

    /// Sends a message. If it is taken, the fabric may keep the buffer and leave another.
    fn send(&mut self, to: Endpoint, message: &mut Vec<u64>) -> Result<Offer>;

    /// Opens memory to peers until the fabric is dropped, and returns what they pass to
    /// [`import`](Fabric::import).
    ///
    /// # Safety
    /// The memory outlives the fabric.
    unsafe fn register(&mut self, address: usize, bytes: usize, place: Place) -> Result<Vec<u8>>;

    /// Makes a peer's registered memory reachable.
    fn import(&mut self, from: Endpoint, key: &[u8]) -> Result<RemoteKey>;

    /// Starts an operation. A later poll reports it done, once its effect is visible at the target
    /// and its result is here.
    ///
    /// # Safety
    /// It lies within the key's memory, and its buffer is valid until it is done.
    unsafe fn start(&mut self, operation: &Operation) -> Result<Offer>;

    /// Moves everything along, and puts what has happened in the empty `inbox`. Returns whether the
    /// library is known to have done any work, such as serving a peer.
    fn poll(&mut self, inbox: &mut Inbox) -> Result<bool, Failure>;

    /// Prepares to sleep until there is something to poll for.
    fn arm(&mut self) -> Result<Sleep>;
}

/// What a fabric can do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Abilities {
    /// PEs can talk only if this is the same for all.
    pub protocol: String,
    /// The most bytes in a message: at least 1024.
    pub max_message: usize,
    /// The most bytes in a read or write; 0 if there are none.
    pub max_transfer: usize,
    /// Hardware does the reads and writes, and moves an aligned word in one piece.
    pub hardware: bool,
    /// Without hardware, the size from which a write is faster than messages.
    pub writes_win_from: usize,
    /// Without hardware, the size from which a read is faster than messages.
    pub reads_win_from: usize,
    /// Serving a peer's operations takes polls, but neither ends a sleep nor shows in a poll.
    pub serves_unnoticed: bool,
    /// It claims to have atomics. They are tested before they are used.
    pub atomics: bool,
    /// It can register [`Place::Cuda`] memory.
    pub gpu_memory: bool,
}

/// A fabric's name for a peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint(pub usize);

/// A fabric's name for a peer's registered memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RemoteKey(pub usize);

/// Names an operation when it is done. A fabric only hands it back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token {
    pub(crate) pe: u32,
    pub(crate) number: u64,
}

/// A read, write or atomic of the library's own.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    /// The peer.
    pub endpoint: Endpoint,
    /// Its memory.
    pub key: RemoteKey,
    /// Bytes from the start of that memory.
    pub offset: usize,
    /// What to do there.
    pub work: Work,
    /// What to report.
    pub token: Token,
}

/// What an [`Operation`] does. Local buffers are in host memory.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// A put.
    Write {
        /// The data.
        source: *const u8,
        /// Its size.
        bytes: usize,
    },
    /// A get.
    Read {
        /// The place for the data.
        dest: *mut u8,
        /// Its size.
        bytes: usize,
    },
    /// An atomic.
    Atomic {
        /// The operation.
        amo: Amo,
        /// Whether the old value is wanted.
        fetches: bool,
    },
}

// SAFETY: the buffers are lent to the transport, for any thread, until the work is done.
unsafe impl Send for Work {}

/// What became of a message or an operation that was offered to a fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Offer {
    /// It is on its way.
    Taken,
    /// Offer it again after a poll.
    Busy,
}

/// How to wait for a fabric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sleep {
    /// Until this descriptor is readable. It is open as long as the fabric.
    On(RawFd),
    /// Not at all, since something has just happened.
    NotNow,
    /// Briefly, since nothing will say when to poll.
    Briefly,
}

/// An error that a poll found.
#[derive(Clone, Debug)]
pub struct Failure {
    /// The peer, if the library says which.
    pub endpoint: Option<Endpoint>,
    /// The library's words.
    pub reason: BackendError,
}

impl Failure {
    /// One that no peer is known to be behind.
    pub fn anonymous(reason: BackendError) -> Self {
        Self {
            endpoint: None,
            reason,
        }
    }
}
