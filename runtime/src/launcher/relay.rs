//! The thread that carries the PEs' output to one of the launcher's own streams.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, ioctl_fionbio};

use super::lines::Lines;

/// What a pipe holds by default, so that a read does not cut a write in two.
const READ_BYTES: usize = 1 << 16;

/// Empties the largest pipe, and still ends if a process keeps filling it.
const MOST_LAST_READS: usize = 17;

/// How long processes that the PEs left behind may keep writing.
const ORPHAN_PATIENCE: Duration = Duration::from_millis(200);

const ORDERS: u64 = u64::MAX;

/// One event at a time keeps the PEs in the order in which they wrote.
const ONCE: EventFlags = EventFlags::IN.union(EventFlags::ONESHOT);

pub(super) struct Relay {
    lines: Lines<Sink>,
    /// By PE, until they end.
    channels: Vec<Option<OwnedFd>>,
    /// The PEs that are not read because too much of their output is held.
    paused: Vec<usize>,
    epoll: OwnedFd,
    buffer: Vec<u8>,
}

impl Relay {
    pub(super) fn new(sink: File, channels: Vec<OwnedFd>) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for (pe, channel) in (0..).zip(&channels) {
            ioctl_fionbio(channel, true)?;
            epoll::add(&epoll, channel, EventData::new_u64(pe), ONCE)?;
        }
        let is_terminal = sink.is_terminal();
        Ok(Self {
            lines: Lines::new(Sink(sink), is_terminal, channels.len()),
            channels: channels.into_iter().map(Some).collect(),
            paused: Vec::new(),
            epoll,
            buffer: vec![0; READ_BYTES],
        })
    }

    /// A byte from `orders` asks for all output so far and a fresh line, and is echoed after that.
    /// Their end says that the PEs are gone.
    pub(super) fn run(&mut self, mut orders: &UnixStream) -> io::Result<()> {
        let data = EventData::new_u64(ORDERS);
        epoll::add(&self.epoll, orders, data, EventFlags::IN)?;
        let (mut events, mut end) = (Vec::with_capacity(64), None);
        while end.is_none_or(|end| Instant::now() < end && self.has_channels()) {
            let now = Instant::now();
            // After a wait for a slow reader, the open line only seems to have stood still.
            if let Some(open) = self.lines.open_pe() {
                self.read(open, now)?;
            }
            let next = self.lines.advance(now)?;
            self.resume()?;
            let wake = next.into_iter().chain(end).min();
            let left = wake.map(|wake| wake.saturating_duration_since(Instant::now()));
            let left = left.and_then(|left| Timespec::try_from(left).ok());
            match epoll::wait(&self.epoll, spare_capacity(&mut events), left.as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            for event in events.drain(..) {
                match event.data.u64() {
                    ORDERS if orders.read_exact(&mut [0]).is_ok() => {
                        self.flush()?;
                        self.lines.close_line()?;
                        orders.write_all(&[0])?;
                    }
                    ORDERS => {
                        epoll::delete(&self.epoll, orders)?;
                        end = Some(Instant::now() + ORPHAN_PATIENCE);
                    }
                    pe => {
                        self.read(pe as usize, Instant::now())?;
                        self.paused.push(pe as usize);
                    }
                }
            }
        }
        self.flush()
    }

    fn has_channels(&self) -> bool {
        self.channels.iter().any(Option::is_some)
    }

    fn resume(&mut self) -> io::Result<()> {
        for pe in self
            .paused
            .extract_if(.., |pe| self.lines.has_room_for(*pe))
        {
            if let Some(channel) = &self.channels[pe] {
                epoll::modify(&self.epoll, channel, EventData::new_u64(pe as u64), ONCE)?;
            }
        }
        Ok(())
    }

    /// Returns whether there was output.
    fn read(&mut self, pe: usize, now: Instant) -> io::Result<bool> {
        let Some(channel) = &self.channels[pe] else {
            return Ok(false);
        };
        let len = match rustix::io::read(channel, &mut self.buffer[..]) {
            Ok(len) => len,
            Err(Errno::AGAIN) => return Ok(false),
            // How a pseudo-terminal ends.
            Err(Errno::IO) => 0,
            Err(error) => return Err(error.into()),
        };
        if len == 0 {
            self.channels[pe] = None;
        }
        self.lines.accept(pe, &self.buffer[..len], now)?;
        Ok(len > 0)
    }

    /// Writes all that the PEs have written, starting with the rest of the open line.
    fn flush(&mut self) -> io::Result<()> {
        let open = self.lines.open_pe();
        for pe in open.into_iter().chain(0..self.channels.len()) {
            for _ in 0..MOST_LAST_READS {
                self.lines.flush(pe, Instant::now())?;
                if !self.read(pe, Instant::now())? {
                    break;
                }
            }
            self.lines.flush(pe, Instant::now())?;
        }
        Ok(())
    }
}

/// Waits for room even if another program has made the stream non-blocking.
struct Sink(File);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.0.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(&self.0, PollFlags::OUT)], None)?
                }
                outcome => return outcome,
            };
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
