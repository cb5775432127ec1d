//! The state of all peers, and the steps that move it along. Nothing here waits.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::time::Duration;

use rushmem_core::BackendError;
use rushmem_core::transport::{ContextId, Pending};

use crate::link::{Link, bad_message, silent};
use crate::outbox::{MOST_MESSAGES_AHEAD, Outbox, Ticket};
use crate::peer_set::PeerSet;
use crate::server::Server;
use crate::wire::{Header, Kind};
use crate::{Inbox, Offer, Result, Sleep};

pub(crate) struct Engine {
    /// First, so that the fabric is dropped before any memory that it may touch.
    pub(crate) link: Link,
    server: Server,
    peers: Peers,
    inbox: Inbox,
    /// Includes every peer with a batch, a queue or answers to send.
    unsent: PeerSet,
    /// Includes every peer with incomplete operations.
    busy: PeerSet,
    /// The same, leaving out the operations of collectives.
    dirty: PeerSet,
}

/// A PE has an entry once it has been talked to or heard from.
struct Peers(Vec<Option<Box<Peer>>>);

#[derive(Default)]
struct Peer {
    outbox: Outbox,
    /// What a quiet must complete, unless it is for collectives.
    dirty_until: Ticket,
    /// How many fences the outbox has been told of.
    fences: u64,
    /// The number of its last message that was applied.
    applied: u64,
    /// Its messages that have overtaken another.
    early: BTreeMap<u64, (Header, Vec<u8>)>,
    /// They bypass the outbox, whose queue may be waiting for the peer.
    answers: VecDeque<Vec<u64>>,
    /// What was complete when the watchdog last looked, and for how long that has been so.
    watched: (Ticket, Duration),
}

impl Peers {
    #[inline(always)]
    fn get(&mut self, pe: u32) -> &mut Peer {
        #[cold]
        fn new(pe: u32) -> Box<Peer> {
            Box::new(Peer {
                outbox: Outbox::new(pe),
                ..Peer::default()
            })
        }
        self.0[pe as usize].get_or_insert_with(|| new(pe))
    }
}

impl Peer {
    /// Returns whether anything is left.
    fn drain(&mut self, link: &mut Link, pe: u32) -> Result<bool> {
        while let Some(answer) = self.answers.front_mut()
            && link.send(pe, answer)? == Offer::Taken
        {
            self.answers.pop_front();
        }
        self.outbox.drain(link)?;
        Ok(self.outbox.has_queue() || !self.answers.is_empty())
    }

    fn due(&self, context: Option<ContextId>) -> Ticket {
        match context {
            None | Some(ContextId::COLLECTIVES) => self.outbox.issued(),
            Some(_) => self.dirty_until,
        }
    }
}

impl Engine {
    pub(crate) fn new(link: Link, server: Server) -> Self {
        let n_pes = link.n_pes();
        Self {
            link,
            server,
            peers: Peers((0..n_pes).map(|_| None).collect()),
            inbox: Inbox::default(),
            unsent: PeerSet::new(n_pes),
            busy: PeerSet::new(n_pes),
            dirty: PeerSet::new(n_pes),
        }
    }

    #[inline(always)]
    pub(crate) fn outbox(&mut self, pe: u32) -> &mut Outbox {
        &mut self.peers.get(pe).outbox
    }

    /// Lets `add` add to a peer's outbox, after telling that of any new fence.
    #[inline(always)]
    pub(crate) fn issue<T>(
        &mut self,
        context: ContextId,
        pe: u32,
        fences: u64,
        add: impl FnOnce(&mut Outbox, &mut Link) -> T,
    ) -> T {
        let peer = self.peers.get(pe);
        if peer.fences != fences {
            peer.fences = fences;
            peer.outbox.fence();
        }
        let before = peer.outbox.issued();
        let outcome = add(&mut peer.outbox, &mut self.link);
        if context != ContextId::COLLECTIVES {
            let issued = peer.outbox.issued();
            // An operation of the library's does not make the collectives' messages due.
            if issued.operations == before.operations {
                peer.dirty_until.messages = issued.messages;
            } else {
                peer.dirty_until.operations = issued.operations;
            }
            self.dirty.insert(pe);
        }
        self.busy.insert(pe);
        self.unsent.insert(pe);
        outcome
    }

    /// Sends what is queued for a peer, but not its batch.
    pub(crate) fn drain(&mut self, pe: u32) -> Result {
        self.peers.get(pe).outbox.drain(&mut self.link)
    }

    /// Sees to it that `ticket` will be known to be complete.
    pub(crate) fn ask(&mut self, pe: u32, ticket: Ticket) {
        self.peers.get(pe).outbox.ask(&mut self.link, ticket);
        self.unsent.insert(pe);
    }

    /// What is incomplete of `pending`, for each peer.
    pub(crate) fn incomplete(&mut self, pending: Pending) -> Vec<(u32, Ticket)> {
        let mut tickets = Vec::new();
        let mut note = |pe, context| {
            let peer = self.peers.0[pe as usize].as_deref();
            let due = peer.and_then(|peer| {
                Some(peer.due(context)).filter(|due| !peer.outbox.has_completed(*due))
            });
            tickets.extend(due.map(|due| (pe, due)));
            due.is_some()
        };
        match pending {
            Pending::Peer(context, pe) => _ = note(pe, Some(context)),
            Pending::All | Pending::Context(ContextId::COLLECTIVES) => {
                self.busy.retain(|pe| note(pe, None));
            }
            Pending::Context(context) => self.dirty.retain(|pe| note(pe, Some(context))),
        }
        tickets
    }

    /// Sends all that can go, batches included.
    #[inline]
    pub(crate) fn flush(&mut self) -> Result {
        let mut outcome = Ok(());
        self.unsent.retain(|pe| {
            let peer = self.peers.get(pe);
            peer.outbox.seal(&self.link, false);
            peer.drain(&mut self.link, pe).unwrap_or_else(|error| {
                outcome = Err(error);
                false
            })
        });
        outcome
    }

    /// Handles what has arrived, and returns whether anything happened.
    #[inline]
    pub(crate) fn poll(&mut self) -> Result<bool> {
        let worked = self.link.poll(&mut self.inbox)?;
        if !self.inbox.is_empty() {
            let inbox = take(&mut self.inbox);
            for &(token, old) in inbox.done() {
                self.outbox(token.pe).hear_done(token.number, old);
                self.drain(token.pe)?;
            }
            inbox
                .messages()
                .try_for_each(|message| self.hear(message))?;
            self.inbox = inbox;
        }
        Ok(worked)
    }

    fn hear(&mut self, message: &[u8]) -> Result {
        let (header, body) = Header::decode(message)
            .filter(|(header, _)| header.sender < self.link.n_pes())
            .ok_or_else(|| BackendError::new("a message arrived that is from no PE of this job"))?;
        let (pe, link) = (header.sender, &mut self.link);
        let peer = self.peers.get(pe);
        if header.kind == Kind::Answer {
            peer.outbox.hear_answer(link, header.number, body)?;
        } else if header.number == peer.applied + 1 {
            peer.answers.extend(self.server.serve(link, header, body)?);
            peer.applied += 1;
            while let Some((header, body)) = peer.early.remove(&(peer.applied + 1)) {
                peer.answers.extend(self.server.serve(link, header, &body)?);
                peer.applied += 1;
            }
        } else {
            let ahead = header.number.saturating_sub(peer.applied);
            if !(1..=MOST_MESSAGES_AHEAD).contains(&ahead)
                || peer.early.contains_key(&header.number)
            {
                return Err(bad_message(pe, "a message that is out of sequence"));
            }
            peer.early.insert(header.number, (header, body.to_vec()));
        }
        if peer.answers.len() as u64 > MOST_MESSAGES_AHEAD {
            return Err(bad_message(pe, "more questions than it may have open"));
        }
        if peer.drain(link, pe)? {
            self.unsent.insert(pe);
        }
        Ok(())
    }

    pub(crate) fn arm(&mut self) -> Result<Sleep> {
        Ok(match self.link.fabric.arm()? {
            // Nothing says when a busy fabric takes more.
            Sleep::On(_) if !self.unsent.members().is_empty() => Sleep::Briefly,
            sleep => sleep,
        })
    }

    /// Asks about whatever is unacknowledged, and fails if a peer has been silent for `timeout`.
    /// At least `tick` has passed since the last call. Counting only that much keeps a PE that was
    /// itself suspended from blaming its peers.
    pub(crate) fn watch(&mut self, tick: Duration, timeout: Duration) -> Result {
        let mut longest = (Duration::ZERO, 0);
        for (pe, issued) in self.incomplete(Pending::All) {
            let peer = self.peers.get(pe);
            let (seen, silence) = peer.watched;
            let complete = peer.outbox.complete();
            let silence = if seen == complete {
                silence
            } else {
                Duration::ZERO
            };
            peer.watched = (complete, silence + tick);
            longest = longest.max((silence, pe));
            self.ask(pe, issued);
        }
        match longest {
            (silence, pe) if silence > timeout => Err(silent(pe, timeout)),
            _ => self.flush(),
        }
    }
}
