//! Which PEs of a job have started on this machine. A launcher's fence that does not end cannot say
//! who is missing, so each PE holds an abstract socket for the others to see.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use rushmem_ipc::{Address, Door};

use crate::exchange::Member;

pub(crate) struct RollCall {
    /// A PE's number follows it in the name of that PE's socket.
    stem: String,
    pes: u32,
    /// It only improves a message, so start-up goes on without it.
    _socket: Option<Door>,
}

impl RollCall {
    pub(crate) fn sign(member: &Member) -> Self {
        // The job's name can be longer than a socket's.
        let mut hasher = DefaultHasher::new();
        member.job.hash(&mut hasher);
        let stem = format!("started-{:x}-", hasher.finish());
        let _socket = Door::open(Address::Local(format!("{stem}{}", member.pe))).ok();
        let pes = member.pes;
        Self { stem, pes, _socket }
    }

    pub(crate) fn pes(&self) -> u32 {
        self.pes
    }

    /// The PEs that are present now.
    pub(crate) fn call(&self) -> Vec<u32> {
        let sockets = fs::read("/proc/thread-self/net/unix").unwrap_or_default();
        let number = |line: &str| line.rsplit_once(&self.stem)?.1.parse().ok();
        let sockets = String::from_utf8_lossy(&sockets);
        sockets.lines().filter_map(number).collect()
    }
}
