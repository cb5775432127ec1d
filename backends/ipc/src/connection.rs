//! The hub's end of a socket. It never blocks, so no PE or stranger can hold up the others.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Shutdown};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use socket2::Socket;

use crate::wire::{self, Inbox, Reply};

/// A reply that is ready to go to any number of PEs.
#[derive(Clone)]
pub(crate) struct Parcel {
    frame: Arc<[u8]>,
    descriptor: Option<Arc<OwnedFd>>,
    is_last: bool,
}

impl Parcel {
    pub(crate) fn new(reply: &Reply, descriptor: Option<Arc<OwnedFd>>) -> Self {
        Self {
            frame: wire::frame(reply).into(),
            descriptor,
            is_last: matches!(reply, Reply::Ended(_) | Reply::GlobalExit(_)),
        }
    }
}

pub(crate) struct Connection {
    socket: Socket,
    /// Where a TCP connection comes from.
    pub(crate) origin: Option<IpAddr>,
    inbox: Inbox,
    outbox: VecDeque<Parcel>,
    /// Of the first parcel.
    bytes_sent: usize,
    /// The kernel reports an error once, and that may be to a send.
    send_error: Option<io::Error>,
}

impl Connection {
    pub(crate) fn new(socket: Socket, origin: Option<IpAddr>) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            origin,
            inbox: Inbox::default(),
            outbox: VecDeque::new(),
            bytes_sent: 0,
            send_error: None,
        })
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    /// The next message, if all of it has arrived.
    pub(crate) fn receive<T: DeserializeOwned>(
        &mut self,
        most_bytes: usize,
    ) -> io::Result<Option<(T, Option<OwnedFd>)>> {
        match self.inbox.receive(&self.socket, most_bytes) {
            Ok(message) => Ok(Some(message)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(self.send_error.take().unwrap_or(error)),
        }
    }

    pub(crate) fn send(&mut self, parcel: Parcel) {
        self.outbox.push_back(parcel);
        self.flush();
    }

    /// Sends what the socket takes. A failure shows in the next `receive`.
    pub(crate) fn flush(&mut self) {
        while let Some(parcel) = self.outbox.front() {
            let descriptor = parcel.descriptor.as_deref().map(AsFd::as_fd);
            match wire::send(
                &self.socket,
                &parcel.frame,
                &mut self.bytes_sent,
                descriptor,
            ) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => {
                    self.send_error.get_or_insert(error);
                    self.shut(Shutdown::Both);
                }
                Ok(()) if parcel.is_last => self.shut(Shutdown::Write),
                Ok(()) => {}
            }
            self.outbox.pop_front();
            self.bytes_sent = 0;
        }
    }

    fn shut(&self, how: Shutdown) {
        let _ = self.socket.shutdown(how);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Closing is not enough while a forked child holds a copy.
        self.shut(Shutdown::Both);
    }
}
