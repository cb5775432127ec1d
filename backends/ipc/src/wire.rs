//! The messages between a PE and the hub, and their framing.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::{self, MaybeUninit};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::thread;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use socket2::Socket;

use crate::placement::Placement;

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

const HEADER_BYTES: usize = size_of::<u64>();
const LARGEST_READ: usize = 1 << 18;

/// How long and how often a sender waits for others to take their descriptors.
const PAUSE: Duration = Duration::from_millis(2);
const MOST_PAUSES: u32 = 2500;

/// The first message. Its form never changes, so that any two versions can name each other.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) version: String,
    pub(crate) secret: String,
    pub(crate) pe: u32,
    pub(crate) pes: u32,
    pub(crate) machine: String,
}

impl Hello {
    pub(crate) const MOST_BYTES: usize = 1024;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// A descriptor that comes with this stays at the hub until the next gather is complete.
    Gather(Offer),
    Descriptor {
        pe: u32,
    },
    /// Asked once all PEs have joined.
    Placement,
    /// Has all PEs exit with this status.
    GlobalExit(u8),
    /// The program has ended, and the PE only stays to finalize for it. It gets no reply.
    Lingering,
    /// Is refused, with the reason, if a PE lingers.
    AreAllRunning,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    pub(crate) step: String,
    pub(crate) data: Vec<u8>,
    /// Whether the step ends init or finalize. Between the two, an exit strands the others.
    pub(crate) makes_active: Option<bool>,
}

/// The first two answer a [`Hello`], and so never change either.
#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Done,
    Refused(String),
    /// The hub's last message, which may come unasked.
    Ended(String),
    /// Every PE's data, or one PE's if all are equal.
    Gathered(Vec<Vec<u8>>),
    Placement(Placement),
    /// Like `Ended`, when a PE has asked for it.
    GlobalExit(u8),
}

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

/// One of this module's messages, behind its length.
pub(crate) fn frame(message: &impl Serialize) -> Vec<u8> {
    let body = encode(message).expect("messages hold only numbers, text and lists");
    [&(body.len() as u64).to_le_bytes(), &body[..]].concat()
}

/// Sends what follows the first `sent` bytes of `frame`. After `WouldBlock` it can be called again.
pub(crate) fn send(
    socket: &Socket,
    frame: &[u8],
    sent: &mut usize,
    descriptor: Option<BorrowedFd>,
) -> io::Result<()> {
    let mut pauses = 0;
    while *sent < frame.len() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() && *sent == 0 {
            extra.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        let parts = [IoSlice::new(&frame[*sent..])];
        match retry_on_intr(|| sendmsg(socket, &parts, &mut extra, SendFlags::NOSIGNAL)) {
            // All that the user has on their way count against the sender's limit on open files.
            Err(Errno::TOOMANYREFS) if pauses < MOST_PAUSES => {
                pauses += 1;
                thread::sleep(PAUSE);
            }
            Err(Errno::TOOMANYREFS) => {
                let reason = "too many file descriptors are on their way: raise `ulimit -n`";
                return Err(io::Error::new(io::ErrorKind::QuotaExceeded, reason));
            }
            outcome => *sent += outcome?,
        }
    }
    Ok(())
}

/// The part of a message that has arrived.
#[derive(Default)]
pub(crate) struct Inbox {
    bytes: Vec<u8>,
    descriptor: Option<OwnedFd>,
}

impl Inbox {
    /// Reads up to the end of a message. After `WouldBlock` it can be called again.
    pub(crate) fn receive<T: DeserializeOwned>(
        &mut self,
        socket: &Socket,
        most_bytes: usize,
    ) -> io::Result<(T, Option<OwnedFd>)> {
        loop {
            let missing = match self.bytes.split_first_chunk::<HEADER_BYTES>() {
                None => HEADER_BYTES - self.bytes.len(),
                Some((&header, body)) => match u64::from_le_bytes(header) {
                    len if len <= most_bytes as u64 => len as usize - body.len(),
                    _ => return Err(io::Error::other("the message is too long")),
                },
            };
            if missing == 0 {
                let Self { bytes, descriptor } = mem::take(self);
                return Ok((decode(&bytes[HEADER_BYTES..])?, descriptor));
            }
            self.read(socket, missing.min(LARGEST_READ))?;
        }
    }

    fn read(&mut self, socket: &Socket, most_bytes: usize) -> io::Result<()> {
        let mut chunk = vec![0; most_bytes];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut extra = RecvAncillaryBuffer::new(&mut space);
        let mut parts = [IoSliceMut::new(&mut chunk)];
        let flags = RecvFlags::CMSG_CLOEXEC;
        let got = retry_on_intr(|| recvmsg(socket, &mut parts, &mut extra, flags))?.bytes;
        for message in extra.drain() {
            if let RecvAncillaryMessage::ScmRights(mut descriptors) = message {
                self.descriptor = descriptors.next();
            }
        }
        if got == 0 {
            let reason = "the other side closed the connection";
            return Err(io::Error::new(io::ErrorKind::UnexpectedEof, reason));
        }
        self.bytes.extend(&chunk[..got]);
        Ok(())
    }
}
