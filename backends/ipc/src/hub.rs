//! The meeting point of a job, which its launcher holds.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use constant_time_eq::constant_time_eq;
use rustix::net::{Shutdown, shutdown, sockopt};

use crate::wire::{self, Hello, Request, Response, VERSION};
use crate::{Ticket, pulse};

/// A socket in the abstract namespace that admits only processes of the same user that hold the
/// job's secret, one for each PE. Dropping it disconnects them all.
pub struct Hub {
    listener: Arc<UnixListener>,
    name: String,
    shared: Arc<Shared>,
}

struct Shared {
    secret: String,
    on_lost: Box<dyn Fn(u32) + Send + Sync>,
    table: Mutex<Table>,
    changed: Condvar,
}

#[derive(Default)]
struct Table {
    seats: Vec<Seat>,
    arrived: usize,
    /// Counts finished gathers; `outcome` is the last one's.
    round: u64,
    outcome: Option<Arc<Response>>,
    /// Why no gather can finish any more.
    broken: Option<String>,
}

#[derive(Default)]
struct Seat {
    socket: Option<Arc<UnixStream>>,
    active: bool,
    offer: Option<(String, Vec<u8>, Option<OwnedFd>)>,
    descriptor: Option<Arc<OwnedFd>>,
}

fn random_text() -> io::Result<String> {
    Ok(format!(
        "{:016x}{:016x}",
        getrandom::u64()?,
        getrandom::u64()?
    ))
}

impl Hub {
    /// Opens a hub for `pes` PEs. `on_lost` hears, at least once, of each that ends without finalizing.
    pub fn open(pes: u32, on_lost: impl Fn(u32) + Send + Sync + 'static) -> io::Result<Self> {
        let name = format!("rushmem-{}", random_text()?);
        let listener = Arc::new(UnixListener::bind_addr(&SocketAddr::from_abstract_name(
            &name,
        )?)?);
        let seats = (0..pes).map(|_| Seat::default()).collect();
        let shared = Arc::new(Shared {
            secret: random_text()?,
            on_lost: Box::new(on_lost),
            table: Mutex::new(Table {
                seats,
                ..Table::default()
            }),
            changed: Condvar::new(),
        });
        let (door, hub) = (listener.clone(), shared.clone());
        thread::Builder::new().spawn(move || {
            let error = loop {
                if let Err(error) = hub.accept(&door) {
                    break error;
                }
            };
            // PEs still outside must not wait for good.
            let _ = shutdown(&door, Shutdown::Both);
            hub.break_off(format!(
                "the launcher cannot take more connections (see `ulimit -n`): {error}"
            ));
        })?;
        Ok(Self {
            listener,
            name,
            shared,
        })
    }

    /// What the process of `pe` needs to get in.
    pub fn ticket(&self, pe: u32) -> Ticket {
        Ticket {
            pe,
            pes: self.shared.lock().seats.len() as u32,
            name: self.name.clone(),
            secret: self.shared.secret.clone(),
        }
    }

    /// Whether `pe` has started the library and not finalized it.
    pub fn is_active(&self, pe: u32) -> bool {
        self.shared.lock().seats[pe as usize].active
    }

    /// Fails every gather from now on, because the process of `pe` has ended.
    pub fn retire(&self, pe: u32) {
        self.shared
            .break_off(format!("PE {pe} has exited, and this step needs every PE"));
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        let _ = shutdown(&self.listener, Shutdown::Both);
        for socket in self
            .shared
            .lock()
            .seats
            .iter()
            .flat_map(|seat| &seat.socket)
        {
            let _ = shutdown(socket, Shutdown::Both);
        }
        self.shared.break_off("the job has ended".to_owned());
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn break_off(&self, reason: String) {
        self.lock().broken.get_or_insert(reason);
        self.changed.notify_all();
    }

    fn accept(self: &Arc<Self>, listener: &UnixListener) -> io::Result<()> {
        let (socket, _) = listener.accept()?;
        if sockopt::socket_peercred(&socket)?.uid == rustix::process::geteuid() {
            let hub = self.clone();
            thread::Builder::new().spawn(move || hub.serve(&Arc::new(socket)))?;
        }
        Ok(())
    }

    fn serve(self: &Arc<Self>, socket: &Arc<UnixStream>) -> io::Result<()> {
        socket.set_read_timeout(Some(Duration::from_secs(60)))?;
        let (hello, pulse) = wire::receive::<Hello>(socket, Hello::MOST_BYTES)?;
        socket.set_read_timeout(None)?;
        if let Err(reason) = self.admit(&hello, socket) {
            return wire::send(socket, &Response::Err(reason), None);
        }
        let (hub, pe) = (self.clone(), hello.pe);
        let ended = thread::Builder::new()
            .spawn(move || {
                pulse
                    .map(pulse::wait_for_end)
                    .map(|end| end.map(|()| hub.notice_loss(pe)))
            })
            .and_then(|_| self.answer(pe as usize, socket));
        self.notice_loss(pe);
        self.lock().seats[pe as usize].socket = None;
        ended
    }

    fn notice_loss(&self, pe: u32) {
        if self.lock().seats[pe as usize].active {
            (self.on_lost)(pe);
        }
    }

    fn admit(&self, hello: &Hello, socket: &Arc<UnixStream>) -> Result<(), String> {
        let Hello {
            version,
            secret,
            pe,
        } = hello;
        if !constant_time_eq(secret.as_bytes(), self.secret.as_bytes()) {
            return Err("this process is not part of the job".to_owned());
        }
        if version != VERSION {
            return Err(format!(
                "the program uses rushmem {version} but its launcher is {VERSION}: use one version"
            ));
        }
        match self.lock().seats.get_mut(*pe as usize) {
            Some(seat) if seat.socket.is_none() && !seat.active => {
                seat.socket = Some(socket.clone());
                Ok(())
            }
            _ => Err(format!("another process is already PE {pe} of this job")),
        }
    }

    fn answer(&self, pe: usize, socket: &UnixStream) -> io::Result<()> {
        let done = Response::Ok(Vec::new());
        wire::send(socket, &done, None)?;
        loop {
            match wire::receive(socket, usize::MAX)? {
                (Request::Active(active), _) => {
                    self.lock().seats[pe].active = active;
                    wire::send(socket, &done, None)?;
                }
                (Request::Gather { step, data }, descriptor) => {
                    wire::send(socket, &*self.gather(pe, (step, data, descriptor)), None)?;
                }
                (Request::Descriptor { pe }, _) => {
                    let held = self
                        .lock()
                        .seats
                        .get(pe as usize)
                        .and_then(|s| s.descriptor.clone());
                    wire::send(socket, &done, held.as_deref().map(AsFd::as_fd))?;
                }
            }
        }
    }

    fn gather(&self, pe: usize, offer: (String, Vec<u8>, Option<OwnedFd>)) -> Arc<Response> {
        let mut table = self.lock();
        let round = table.round;
        if table.broken.is_none() {
            table.seats[pe].offer = Some(offer);
            table.arrived += 1;
            if table.arrived == table.seats.len() {
                table.finish_round();
                self.changed.notify_all();
            }
        }
        let waiting = |table: &mut Table| table.round == round && table.broken.is_none();
        let table = self
            .changed
            .wait_while(table, waiting)
            .unwrap_or_else(PoisonError::into_inner);
        match &table.outcome {
            Some(outcome) if table.round != round => outcome.clone(),
            _ => Arc::new(Err(table.broken.clone().unwrap_or_default())),
        }
    }
}

impl Table {
    fn finish_round(&mut self) {
        let (mut steps, mut all) = (Vec::new(), Vec::new());
        for seat in &mut self.seats {
            let (step, data, descriptor) = seat.offer.take().unwrap_or_default();
            seat.descriptor = descriptor.map(Arc::new);
            steps.push(step);
            all.push(data);
        }
        self.outcome = Some(Arc::new(
            match steps.iter().position(|step| *step != steps[0]) {
                Some(pe) => Err(format!(
                    "the PEs disagree: PE 0 is at \"{}\" and PE {pe} at \"{}\"",
                    steps[0], steps[pe]
                )),
                None => Ok(all),
            },
        ));
        self.arrived = 0;
        self.round += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_mismatch_names_both_versions() {
        let hub = Hub::open(1, drop).unwrap();
        let hello = Hello {
            version: "9.8.7".to_owned(),
            secret: hub.shared.secret.clone(),
            pe: 0,
        };
        let socket = Arc::new(UnixStream::pair().unwrap().0);
        let refusal = hub.shared.admit(&hello, &socket).unwrap_err();
        assert!(
            refusal.contains("9.8.7") && refusal.contains(VERSION),
            "{refusal}"
        );
    }
}
