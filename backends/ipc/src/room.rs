//! The rules of a hub: who is admitted, when a gather is complete, and what a lost PE means.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use constant_time_eq::constant_time_eq;

use crate::connection::{Connection, Parcel};
use crate::error::{describe_exit, describe_loss, name_pes};
use crate::placement::Placement;
use crate::ticket::random_text;
use crate::wire::{Hello, Offer, Reply, Request, VERSION};

/// What a hub tells its launcher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum News {
    /// This PE has begun to end without finalizing.
    Lost(u32),
    /// All PEs are about to be told to exit with this status.
    GlobalExit(u8),
}

/// The process that a hub lives in.
pub(crate) enum Host {
    /// It hears of lost PEs and ends the job itself. Programs may take turns at being a PE.
    Launcher(Box<dyn Fn(News) + Send>),
    /// The first PE. Nobody else can be relied on, so the hub tells all PEs of a lost one.
    Pe,
}

pub(crate) struct Room {
    host: Host,
    secret: String,
    /// Random, and unlike the secret fit to appear in the name of a socket.
    name: String,
    seats: BTreeMap<u32, Seat>,
    seated: usize,
    offers: BTreeMap<u32, (Offer, Option<OwnedFd>)>,
    placements: Vec<Placement>,
    /// Why no gather can finish any more.
    broken: Option<String>,
    ended: bool,
    /// The first PE whose program has ended without finalizing.
    lingering: Option<u32>,
}

#[derive(Default)]
struct Seat {
    connection: Option<Connection>,
    machine: Option<String>,
    active: bool,
    descriptor: Option<Arc<OwnedFd>>,
}

impl Room {
    pub(crate) fn new(host: Host, secret: String, pes: Range<u32>) -> io::Result<Self> {
        Ok(Self {
            host,
            secret,
            name: random_text()?,
            seats: pes.map(|pe| (pe, Seat::default())).collect(),
            seated: 0,
            offers: BTreeMap::new(),
            placements: Vec::new(),
            broken: None,
            lingering: None,
            ended: false,
        })
    }

    pub(crate) fn pes(&self) -> usize {
        self.seats.len()
    }

    pub(crate) fn is_active(&self, pe: u32) -> bool {
        self.seats[&pe].active
    }

    pub(crate) fn expects_more(&self) -> bool {
        !self.ended && (matches!(self.host, Host::Launcher(_)) || self.seated < self.pes())
    }

    pub(crate) fn name_the_absent(&self) -> String {
        let absent = self.seats.iter().filter(|(_, seat)| seat.machine.is_none());
        name_pes(&Vec::from_iter(absent.map(|(&pe, _)| pe)))
    }

    /// Seats the sender of `hello` and returns true, or tells it why not.
    pub(crate) fn admit(&mut self, hello: Hello, mut connection: Connection) -> bool {
        if let Err(reason) = self.check(&hello) {
            connection.send(Parcel::new(&Reply::Refused(reason), None));
            return false;
        }
        connection.send(Parcel::new(&Reply::Done, None));
        let seat = self.seat(hello.pe);
        seat.connection = Some(connection);
        if seat.machine.replace(hello.machine).is_none() {
            self.seated += 1;
        }
        true
    }

    fn check(&self, hello: &Hello) -> Result<(), String> {
        let (version, pe, pes) = (&hello.version, hello.pe, hello.pes);
        let host = match self.host {
            Host::Launcher(_) => "its launcher",
            Host::Pe => "PE 0",
        };
        if !constant_time_eq(hello.secret.as_bytes(), self.secret.as_bytes()) {
            return Err("this process is not part of the job".to_owned());
        }
        if version != VERSION {
            return Err(format!(
                "PE {pe} uses rushmem {version} but {host} uses {VERSION}: use one version"
            ));
        }
        if pes as usize != self.pes() {
            let ours = self.pes();
            return Err(format!("PE {pe} counts {pes} PEs but {host} counts {ours}"));
        }
        match self.seats.get(&pe) {
            Some(seat) if seat.connection.is_none() && !seat.active => Ok(()),
            _ => Err(format!("another process is already PE {pe} of this job")),
        }
    }

    fn seat(&mut self, pe: u32) -> &mut Seat {
        self.seats.get_mut(&pe).expect("an admitted PE has a seat")
    }

    /// Sends and answers all that the connection of `pe` allows now. An error means it is lost.
    pub(crate) fn attend(&mut self, pe: u32) -> io::Result<()> {
        while let Some(connection) = &mut self.seat(pe).connection {
            connection.flush();
            match connection.receive(usize::MAX)? {
                Some((Request::Gather(offer), descriptor)) => self.gather(pe, offer, descriptor),
                Some((Request::Descriptor { pe: owner }, _)) => {
                    let held = self.seats.get(&owner).and_then(|s| s.descriptor.clone());
                    self.send([pe], Parcel::new(&Reply::Done, held));
                }
                Some((Request::Placement, _)) => {
                    let reply = self.placement(pe).map_or(Reply::Done, Reply::Placement);
                    self.send([pe], Parcel::new(&reply, None));
                }
                Some((Request::GlobalExit(status), _)) => self.exit_globally(status),
                Some((Request::Lingering, _)) => _ = self.lingering.get_or_insert(pe),
                Some((Request::AreAllRunning, _)) => {
                    let reason = |other| describe_exit(&format!("PE {other}"), true);
                    let reply = self
                        .lingering
                        .map(reason)
                        .map_or(Reply::Done, Reply::Refused);
                    self.send([pe], Parcel::new(&reply, None));
                }
                None => break,
            }
        }
        Ok(())
    }

    /// Sends to the first of `pes` last: it may be the host, and exit on what it hears.
    fn send(&mut self, pes: impl IntoIterator<Item = u32>, parcel: Parcel) {
        for pe in Vec::from_iter(pes).into_iter().rev() {
            if let Some(connection) = &mut self.seat(pe).connection {
                connection.send(parcel.clone());
            }
        }
    }

    fn placement(&mut self, pe: u32) -> Option<Placement> {
        if self.placements.is_empty() {
            let machines = self.seats.values().map(|seat| seat.machine.as_deref());
            let machines = machines.collect::<Option<Vec<_>>>()?;
            self.placements = Placement::of_all(&machines, &self.name);
        }
        self.placements.get(pe as usize).cloned()
    }

    fn gather(&mut self, pe: u32, offer: Offer, descriptor: Option<OwnedFd>) {
        self.offers.insert(pe, (offer, descriptor));
        if let Some(reason) = self.broken.clone() {
            self.break_off(reason);
        } else if self.offers.len() == self.pes() {
            let reply = self.finish_gather();
            self.send_to_all(&reply);
        }
    }

    fn finish_gather(&mut self) -> Reply {
        let offers = Vec::from_iter(std::mem::take(&mut self.offers));
        let (first, (Offer { step, .. }, _)) = &offers[0];
        if let Some((pe, (other, _))) = offers.iter().find(|(_, (offer, _))| offer.step != *step) {
            return Reply::Refused(format!(
                "the PEs disagree: PE {first} is at \"{step}\" and PE {pe} at \"{}\"",
                other.step
            ));
        }
        let mut all = Vec::new();
        for (seat, (_, (offer, descriptor))) in self.seats.values_mut().zip(offers) {
            seat.descriptor = descriptor.map(Arc::new);
            seat.active = offer.makes_active.unwrap_or(seat.active);
            all.push(offer.data);
        }
        if all.iter().all(|data| *data == all[0]) {
            all.truncate(1);
        }
        Reply::Gathered(all)
    }

    fn send_to_all(&mut self, reply: &Reply) {
        let pes = Vec::from_iter(self.seats.keys().copied());
        self.send(pes, Parcel::new(reply, None));
    }

    /// Fails the gather that is under way, and all later ones.
    pub(crate) fn break_off(&mut self, reason: String) {
        let refusal = Reply::Refused(self.broken.get_or_insert(reason).clone());
        let waiting = std::mem::take(&mut self.offers).into_keys();
        self.send(waiting, Parcel::new(&refusal, None));
    }

    /// Tells every PE that the job is over.
    pub(crate) fn end(&mut self, reason: String) {
        if !std::mem::replace(&mut self.ended, true) {
            self.send_to_all(&Reply::Ended(reason));
        }
    }

    fn exit_globally(&mut self, status: u8) {
        if !std::mem::replace(&mut self.ended, true) {
            if let Host::Launcher(tell) = &self.host {
                tell(News::GlobalExit(status));
            }
            self.send_to_all(&Reply::GlobalExit(status));
        }
    }

    pub(crate) fn lose(&mut self, pe: u32, error: &io::Error) {
        self.offers.remove(&pe);
        let seat = self.seat(pe);
        // Closed on return, after the others have heard.
        let (connection, active) = (seat.connection.take(), seat.active);
        let who = match connection.as_ref().and_then(|lost| lost.origin) {
            Some(address) => format!("PE {pe} at {address}"),
            None => format!("PE {pe}"),
        };
        match &self.host {
            Host::Launcher(tell) if active => tell(News::Lost(pe)),
            Host::Launcher(_) => {}
            Host::Pe if active => self.end(describe_loss(&who, true, error)),
            Host::Pe => self.break_off(describe_loss(&who, false, error)),
        }
    }

    pub(crate) fn disconnect_all(&mut self) {
        for seat in self.seats.values_mut() {
            seat.connection = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room() -> Room {
        Room::new(Host::Pe, "secret".to_owned(), 0..2).unwrap()
    }

    #[test]
    fn a_version_mismatch_names_both_versions() {
        let hello = Hello {
            version: "9.8.7".to_owned(),
            secret: "secret".to_owned(),
            pe: 1,
            pes: 2,
            machine: String::new(),
        };
        let refusal = room().check(&hello).unwrap_err();
        assert!(
            refusal.contains("9.8.7") && refusal.contains(VERSION),
            "{refusal}"
        );
    }

    #[test]
    fn equal_data_is_sent_once() {
        for (offered, sent) in [([7, 7], 1), ([7, 8], 2)] {
            let mut room = room();
            for (pe, byte) in (0..).zip(offered) {
                let offer = Offer {
                    step: String::new(),
                    data: vec![byte],
                    makes_active: None,
                };
                room.offers.insert(pe, (offer, None));
            }
            assert!(matches!(room.finish_gather(), Reply::Gathered(all) if all.len() == sent));
        }
    }
}
