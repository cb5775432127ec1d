//! The two kinds of socket that lead to a hub.

use std::fmt::{self, Display};
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use socket2::{SockAddr, Socket, TcpKeepalive, Type};

use crate::ticket::random_text;

const LOCAL_PREFIX: &str = "rushmem-";

/// Where a hub listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// A Unix socket in the abstract namespace, for one user's processes on one machine.
    Local(String),
    /// A TCP port on one address.
    Tcp(SocketAddr),
}

impl Address {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix(LOCAL_PREFIX) {
            Some(name) => Some(Self::Local(name.to_owned())),
            None => text.parse().ok().map(Self::Tcp),
        }
    }

    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Local(_))
    }

    fn new_socket(&self) -> io::Result<(Socket, SockAddr)> {
        let address = match self {
            Self::Local(_) => SockAddr::unix(format!("\0{self}"))?,
            Self::Tcp(address) => SockAddr::from(*address),
        };
        Ok((Socket::new(address.domain(), Type::STREAM, None)?, address))
    }

    /// Gives up after `patience`, as do reads and writes until their timeouts are cleared.
    pub(crate) fn connect(
        &self,
        patience: Option<Duration>,
        silence: Option<Duration>,
    ) -> io::Result<Socket> {
        let (socket, address) = self.new_socket()?;
        socket.set_write_timeout(patience)?;
        socket.set_read_timeout(patience)?;
        socket.connect(&address)?;
        // While nobody listens on a port of this machine, TCP can connect a socket to itself.
        if socket.local_addr()? == address {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        self.prepare(&socket, silence)?;
        Ok(socket)
    }

    /// Readies either end of a connection, which then fails once the other is silent for `silence`.
    pub(crate) fn prepare(&self, socket: &Socket, silence: Option<Duration>) -> io::Result<()> {
        if self.is_local() {
            return match socket_peercred(socket)?.uid == geteuid() {
                true => Ok(()),
                false => Err(io::Error::other("the socket belongs to another user")),
            };
        }
        socket.set_tcp_nodelay(true)?;
        let Some(silence) = silence else {
            return Ok(());
        };
        // The kernel probes and answers, so a PE that is busy or in a debugger is not silent.
        let pause = Duration::from_secs((silence.as_secs() / 10).clamp(1, 60));
        socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(pause).with_interval(pause))?;
        let [least, most] = [1, i32::MAX as u64].map(Duration::from_millis);
        socket.set_tcp_user_timeout(Some(silence.clamp(least, most)))
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Local(name) => write!(f, "{LOCAL_PREFIX}{name}"),
            Self::Tcp(address) => address.fmt(f),
        }
    }
}

/// A listening socket. Those who connect wait until a hub takes it over.
pub struct Door {
    socket: Socket,
    address: Address,
}

impl Door {
    /// Listens at `address`. Port 0 stands for any free one.
    pub fn open(address: Address) -> io::Result<Self> {
        let (socket, target) = address.new_socket()?;
        // The last job's connections may linger on the port.
        socket.set_reuse_address(true)?;
        socket.bind(&target)?;
        socket.listen(i32::MAX)?;
        socket.set_nonblocking(true)?;
        let bound = socket.local_addr()?.as_socket();
        let address = bound.map_or(address, Address::Tcp);
        Ok(Self { socket, address })
    }

    /// Listens on this machine only, under a random name.
    pub fn local() -> io::Result<Self> {
        Self::open(Address::Local(random_text()?))
    }

    /// Where it listens.
    pub fn address(&self) -> &Address {
        &self.address
    }

    pub(crate) fn accept(&self) -> io::Result<(Socket, SockAddr)> {
        self.socket.accept()
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        // Closing is not enough while a forked child holds a copy.
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }
}
