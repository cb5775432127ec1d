//! The messages between a PE and the hub, and their framing.

use std::io::{self, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// The first message. Its form never changes, so that any two versions can name each other.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) version: String,
    pub(crate) secret: String,
    pub(crate) pe: u32,
}

impl Hello {
    pub(crate) const MOST_BYTES: usize = 1024;
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// Whether the PE is between init and finalize, when its exit would strand the others.
    Active(bool),
    /// A descriptor that comes with this stays at the hub until the next gather is complete.
    Gather {
        step: String,
        data: Vec<u8>,
    },
    Descriptor {
        pe: u32,
    },
}

/// Every PE's data after a gather, nothing after other requests, or the reason for a refusal.
pub(crate) type Response = Result<Vec<Vec<u8>>, String>;

pub(crate) fn encode(value: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(io::Error::other)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    postcard::from_bytes(bytes).map_err(io::Error::other)
}

pub(crate) fn send(
    socket: &UnixStream,
    message: &impl Serialize,
    descriptor: Option<BorrowedFd>,
) -> io::Result<()> {
    let body = encode(message)?;
    let frame = [&(body.len() as u64).to_le_bytes(), &body[..]].concat();
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        extra.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    let mut rest = &frame[..];
    while !rest.is_empty() {
        let parts = [IoSlice::new(rest)];
        let sent = retry_on_intr(|| sendmsg(socket, &parts, &mut extra, SendFlags::NOSIGNAL))?;
        extra.clear();
        rest = &rest[sent..];
    }
    Ok(())
}

pub(crate) fn receive<T: DeserializeOwned>(
    mut socket: &UnixStream,
    most_bytes: usize,
) -> io::Result<(T, Option<OwnedFd>)> {
    let mut header = [0; 8];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut extra = RecvAncillaryBuffer::new(&mut space);
    let mut parts = [IoSliceMut::new(&mut header)];
    let got = retry_on_intr(|| recvmsg(socket, &mut parts, &mut extra, RecvFlags::CMSG_CLOEXEC))?;
    let descriptor = extra.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    socket.read_exact(&mut header[got.bytes..])?;
    let len = u64::from_le_bytes(header);
    if len > most_bytes as u64 {
        return Err(io::Error::other("the message is too long"));
    }
    let mut body = Vec::new();
    socket.take(len).read_to_end(&mut body)?;
    Ok((decode(&body)?, descriptor))
}
