//! The meeting point of a job: one thread that watches the sockets of all its PEs.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};
use rustix::io::Errno;

use crate::connection::Connection;
use crate::error::describe_exit;
use crate::room::{Host, News, Room};
use crate::wire::Hello;
use crate::{Door, Invitation, Ticket, pulse};

/// What the thread waits for. Connections take the numbers after these, each once.
const DOOR: u64 = 0;
const CLOSING: u64 = 1;

/// How many more connections than PEs may be waiting to say who they are.
const SPARE_STRANGERS: usize = 64;

/// Admits only processes that hold the job's secret, one for each PE. Dropping it disconnects
/// them all.
pub struct Hub {
    invitation: Invitation,
    shared: Arc<Shared>,
}

struct Shared {
    epoll: OwnedFd,
    closing: OwnedFd,
    /// How long a PE may take to join, and how long it may then be out of reach.
    timeout: Option<Duration>,
    state: Mutex<State>,
}

struct State {
    door: Option<Door>,
    last_number: u64,
    /// By number, so the oldest is first.
    strangers: BTreeMap<u64, Connection>,
    admitted: HashMap<u64, u32>,
    room: Room,
    failure: Option<String>,
}

impl Hub {
    /// Opens a launcher's hub for `pes` PEs on this machine. `listener` hears what ends the job.
    pub fn open(pes: u32, listener: impl Fn(News) + Send + 'static) -> io::Result<Self> {
        let door = Door::local()?;
        let invitation = Invitation::to(&door)?;
        let host = Host::Launcher(Box::new(listener));
        Self::start(host, door, invitation, 0..pes, None)
    }

    pub(crate) fn start(
        host: Host,
        door: Door,
        invitation: Invitation,
        pes: Range<u32>,
        timeout: Option<Duration>,
    ) -> io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let closing = eventfd(0, EventfdFlags::CLOEXEC)?;
        epoll::add(&epoll, &door, EventData::new_u64(DOOR), EventFlags::IN)?;
        let data = EventData::new_u64(CLOSING);
        epoll::add(&epoll, &closing, data, EventFlags::IN)?;
        let state = Mutex::new(State {
            door: Some(door),
            last_number: CLOSING,
            strangers: BTreeMap::new(),
            admitted: HashMap::new(),
            room: Room::new(host, invitation.secret.clone(), pes)?,
            failure: None,
        });
        let shared = Arc::new(Shared {
            epoll,
            closing,
            timeout,
            state,
        });
        let hub = shared.clone();
        let thread = thread::Builder::new().name("rushmem hub".to_owned());
        thread.spawn(move || {
            if let Err(error) = hub.serve() {
                let mut state = hub.lock();
                let reason = format!("the job's hub has failed (see `ulimit -n`): {error}");
                state.failure = Some(reason.clone());
                state.room.end(reason);
                hub.close_door(&mut state);
            }
        })?;
        Ok(Self { invitation, shared })
    }

    /// What the process of `pe` needs to get in.
    pub fn ticket(&self, pe: u32) -> Ticket {
        Ticket {
            pe,
            pes: self.shared.lock().room.pes() as u32,
            invitation: self.invitation.clone(),
        }
    }

    /// Why it has stopped, if it has. PEs that had not joined yet only find its door closed.
    pub fn failure(&self) -> Option<String> {
        self.shared.lock().failure.clone()
    }

    /// Whether `pe` has started the library and not finalized it.
    pub fn is_active(&self, pe: u32) -> bool {
        self.shared.lock().room.is_active(pe)
    }

    /// Fails every gather from now on, because the process of `pe` has ended.
    pub fn retire(&self, pe: u32) {
        let reason = describe_exit(&format!("PE {pe}"), false);
        self.shared.lock().room.break_off(reason);
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let mut state = self.shared.lock();
        self.shared.close_door(&mut state);
        state.admitted.clear();
        state.room.disconnect_all();
        let _ = rustix::io::write(&self.shared.closing, &1_u64.to_ne_bytes());
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn serve(self: &Arc<Self>) -> io::Result<()> {
        let opened = Instant::now();
        let mut events = Vec::with_capacity(256);
        loop {
            let patience = self.mind_door(opened);
            let patience = patience.and_then(|left| Timespec::try_from(left).ok());
            match epoll::wait(&self.epoll, spare_capacity(&mut events), patience.as_ref()) {
                Ok(_) | Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            for event in events.drain(..) {
                match event.data.u64() {
                    CLOSING => return Ok(()),
                    DOOR => self.accept()?,
                    number => self.attend(number)?,
                }
            }
        }
    }

    /// Closes the door once all PEs are in or their time is up. Returns when to look again.
    fn mind_door(&self, opened: Instant) -> Option<Duration> {
        let mut state = self.lock();
        if state.room.expects_more() {
            let (timeout, waited) = (self.timeout?, opened.elapsed());
            if waited < timeout {
                return Some((timeout - waited).min(Duration::from_secs(3600)));
            }
            let (absent, seconds) = (state.room.name_the_absent(), timeout.as_secs_f32());
            state.room.end(format!(
                "{absent} did not join within {seconds} s (see RUSHMEM_TIMEOUT)"
            ));
        }
        self.close_door(&mut state);
        None
    }

    fn close_door(&self, state: &mut State) {
        if let Some(door) = state.door.take() {
            let _ = epoll::delete(&self.epoll, &door);
            state.strangers.clear();
        }
    }

    fn accept(&self) -> io::Result<()> {
        let state = &mut *self.lock();
        let Some(door) = &state.door else {
            return Ok(());
        };
        let (socket, origin) = match door.accept() {
            Ok(accepted) => accepted,
            // Only this user can knock at a local door, so whoever waits there is a PE.
            Err(error) if is_shortage(&error) && door.address().is_local() => return Err(error),
            Err(error) if is_shortage(&error) => {
                return state.strangers.pop_first().map(drop).ok_or(error);
            }
            // Any other failure is that connection's own.
            Err(_) => return Ok(()),
        };
        let origin = origin.as_socket().map(|origin| origin.ip());
        let prepared = door.address().prepare(&socket, self.timeout);
        let Ok(connection) = prepared.and_then(|()| Connection::new(socket, origin)) else {
            return Ok(());
        };
        state.last_number += 1;
        let number = EventData::new_u64(state.last_number);
        let changes = EventFlags::IN | EventFlags::OUT | EventFlags::ET;
        epoll::add(&self.epoll, connection.socket(), number, changes)?;
        state.strangers.insert(state.last_number, connection);
        if state.strangers.len() > state.room.pes() + SPARE_STRANGERS {
            state.strangers.pop_first();
        }
        Ok(())
    }

    fn attend(self: &Arc<Self>, number: u64) -> io::Result<()> {
        let state = &mut *self.lock();
        if let Some(pulse) = state.greet(number) {
            let hub = self.clone();
            thread::Builder::new().spawn(move || {
                let death = ErrorKind::UnexpectedEof.into();
                pulse::wait_for_end(pulse).map(|()| hub.lock().lose(number, &death))
            })?;
        }
        // Before the last PE to join can go on, so that no port is open once a job has started.
        if !state.room.expects_more() {
            self.close_door(state);
        }
        if let Some(&pe) = state.admitted.get(&number)
            && let Err(error) = state.room.attend(pe)
        {
            state.lose(number, &error);
        }
        Ok(())
    }
}

impl State {
    /// Admits or drops a stranger that has spoken. Returns the pulse of a new PE that has one.
    fn greet(&mut self, number: u64) -> Option<OwnedFd> {
        let stranger = self.strangers.get_mut(&number)?;
        let spoken = stranger.receive::<Hello>(Hello::MOST_BYTES).transpose()?;
        let connection = self.strangers.remove(&number)?;
        let (hello, pulse) = spoken.ok()?;
        let pe = hello.pe;
        if !self.room.admit(hello, connection) {
            return None;
        }
        self.admitted.insert(number, pe);
        pulse
    }

    fn lose(&mut self, number: u64, error: &io::Error) {
        if let Some(pe) = self.admitted.remove(&number) {
            self.room.lose(pe, error);
        }
    }
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM)
    )
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::net::Shutdown;

    use super::*;
    use crate::wire::{Offer, Request, VERSION, frame};

    #[test]
    fn the_hub_outlives_garbled_messages() {
        let (mut rng, mut answered) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..1000 {
            let hub = Hub::open(1, drop).unwrap();
            let Invitation { address, secret } = hub.invitation.clone();
            let mut talk = frame(&Hello {
                version: VERSION.into(),
                secret,
                pe: 0,
                pes: 1,
                machine: "machine".into(),
            });
            let offer = Request::Gather(Offer {
                step: "step".into(),
                data: vec![1, 2, 3],
                makes_active: Some(true),
            });
            let requests = [offer, Request::Descriptor { pe: 0 }, Request::Placement];
            talk.extend(requests.iter().flat_map(frame));
            for _ in 0..rng.usize(1..4) {
                let index = rng.usize(..talk.len());
                talk[index] = [rng.u8(..), rng.u8(..4), 0xff][rng.usize(..3)];
            }
            let deadline = Duration::from_secs(60);
            let mut socket = address.connect(Some(deadline), None).unwrap();
            socket.set_read_timeout(Some(deadline)).unwrap();
            socket.send(&talk).unwrap();
            socket.shutdown(Shutdown::Write).unwrap();
            // A hub that has panicked or is stuck does not hang up.
            let mut replies = Vec::new();
            let outcome = socket
                .read_to_end(&mut replies)
                .map_err(|error| error.kind());
            assert!(
                matches!(outcome, Ok(_) | Err(ErrorKind::ConnectionReset)),
                "{talk:?}"
            );
            assert!(!hub.shared.state.is_poisoned(), "{talk:?}");
            answered += usize::from(replies.len() > 20);
        }
        assert!(answered > 100);
    }
}
