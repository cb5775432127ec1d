//! Hands what kernels have written into the rings to the transport.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rushmem_core::BackendError;
use rushmem_core::device::Memory;
use rushmem_core::proxy::{self, Action, RINGS, Receiver, Request, Ring};
use rushmem_core::transport::{
    Completion, ContextId, Limits, Pending, Reply, Target, Transport, Word,
};

use super::pages::Pages;

/// The most that one ring sends in a turn. A request counts as one, and so does each 64 bytes.
const BURST: usize = 256;

/// A turn with no more than this is that of a workgroup which waits for its answers.
const TRICKLE: usize = 2;

/// For this long after such a turn, floods in other rings get short turns and then rest. That keeps
/// the queues beyond the proxy empty, which all rings share.
const COURTESY: Duration = Duration::from_micros(500);
const SHORT_BURST: usize = 64;
const REST_FACTOR: u32 = 4;

pub(super) struct Rings {
    receivers: [Receiver; RINGS],
    /// For each ring that rests, until when.
    rests: [Option<Instant>; RINGS],
    /// The ring that last had a trickle, and when.
    trickle: Option<(usize, Instant)>,
    /// Whether each ring's last turn was longer than a trickle.
    was_busy: [bool; RINGS],
    batch: Batch,
    pages: Pages,
}

/// The work of one round.
struct Batch {
    transport: Arc<dyn Transport>,
    limits: Limits,
    words: Vec<Word>,
    /// Requests to answer once `pending` is complete.
    askers: Vec<(Ring, u64)>,
    pending: Option<Pending>,
}

impl Rings {
    pub(super) fn new(
        memory: &Arc<dyn Memory>,
        transport: Arc<dyn Transport>,
    ) -> Result<Self, BackendError> {
        let pages = Pages::new(memory, RINGS * <Ring>::BYTES)?;
        // SAFETY: zeroed pages, which live as long as the receivers.
        let ring =
            |index| unsafe { Ring::new(proxy::Memory, pages.address + index * <Ring>::BYTES) };
        Ok(Self {
            receivers: std::array::from_fn(|index| Receiver::new(ring(index))),
            rests: [None; RINGS],
            trickle: None,
            was_busy: [false; RINGS],
            batch: Batch {
                limits: transport.limits(),
                transport,
                words: Vec::with_capacity(BURST),
                askers: Vec::new(),
                pending: None,
            },
            pages,
        })
    }

    pub(super) fn address(&self) -> usize {
        self.pages.address
    }

    /// How many requests have been taken from each ring.
    pub(super) fn received(&self) -> [u64; RINGS] {
        self.receivers.each_ref().map(Receiver::received)
    }

    /// Gives each ring a turn, and says whether any had a request.
    pub(super) fn round(&mut self) -> Result<bool, BackendError> {
        let mut any = false;
        for ring in 0..RINGS {
            if self.receivers[ring].has_request() {
                any = true;
                self.take_turn(ring)?;
            }
        }
        self.finish_round().map(|()| any)
    }

    /// Takes all that the rings hold now.
    pub(super) fn empty(&mut self) -> Result<(), BackendError> {
        for receiver in &mut self.receivers {
            // A ring has no more requests than slots until some are retired.
            self.batch.take(receiver, usize::MAX)?;
        }
        self.finish_round()
    }

    fn take_turn(&mut self, ring: usize) -> Result<(), BackendError> {
        let start = Instant::now();
        if self.rests[ring].is_some_and(|until| start < until) {
            return Ok(());
        }
        let yields = self
            .trickle
            .is_some_and(|(other, when)| other != ring && start - when < COURTESY);
        let burst = if yields { SHORT_BURST } else { BURST };
        let load = self.batch.take(&mut self.receivers[ring], burst)?;
        self.rests[ring] =
            (yields && load > TRICKLE).then(|| start + start.elapsed() * REST_FACTOR);
        if !std::mem::replace(&mut self.was_busy[ring], load > TRICKLE) && load <= TRICKLE {
            self.trickle = Some((ring, start));
        }
        Ok(())
    }

    fn finish_round(&mut self) -> Result<(), BackendError> {
        self.batch.answer()?;
        self.receivers.iter_mut().for_each(Receiver::retire);
        Ok(())
    }
}

impl Batch {
    /// Hands on requests until they come to `burst`, and returns what they came to.
    fn take(&mut self, receiver: &mut Receiver, burst: usize) -> Result<usize, BackendError> {
        let mut load = 0;
        while load < burst
            && let Some((ticket, request)) = receiver.receive()
        {
            load += 1 + request.bytes / 64;
            if request.action == Action::PutWord && !request.collective {
                self.words.push(request.word());
            } else {
                self.issue(receiver.ring, ticket, request)?;
            }
        }
        self.send_words().map(|()| load)
    }

    fn send_words(&mut self) -> Result<(), BackendError> {
        if !self.words.is_empty() {
            // SAFETY: the core has checked them.
            unsafe { self.transport.put_words(ContextId::DEFAULT, &self.words) }?;
            self.words.clear();
        }
        Ok(())
    }

    fn issue(&mut self, ring: Ring, ticket: u64, request: Request) -> Result<(), BackendError> {
        let context = match request.collective {
            true => ContextId::COLLECTIVES,
            false => ContextId::DEFAULT,
        };
        let (pe, offset, slot) = (request.pe, request.offset, ring.slot(ticket) as *mut u8);
        let target = Target {
            context,
            pe,
            offset,
        };
        self.send_words()?;
        if request.fenced || request.action == Action::Fence {
            self.transport.fence(context)?;
        }
        let (transport, mut awaited) = (&self.transport, Pending::Peer(context, pe));
        let mut pieces = self.limits.fragments(target, request.bytes);
        // SAFETY: the core has checked the target, and the slot is the request's until it is
        // retired, which for one that wants a reply is after the quiet.
        unsafe {
            match request.action {
                Action::PutWord => transport.put_words(context, &[request.word()])?,
                Action::Put => pieces.try_for_each(|(target, done, bytes)| {
                    transport.put(target, slot.add(done), bytes, Completion::OnReturn)
                })?,
                Action::Get => pieces.try_for_each(|(target, done, bytes)| {
                    transport.get(target, slot.add(done), bytes, Completion::OnQuiet)
                })?,
                Action::Atomic(op) => {
                    let reply = request.wants_reply.then_some(Reply {
                        dest: slot,
                        completion: Completion::OnQuiet,
                    });
                    if reply.is_some() {
                        // A narrow reply fills only half of the word that goes back.
                        slot.cast::<u64>().write(0);
                    }
                    transport.atomic(target, request.amo(op), reply)?;
                }
                Action::Fence => {
                    ring.reply(ticket, 0);
                    return Ok(());
                }
                Action::Quiet => awaited = Pending::Context(context),
            }
        }
        if request.wants_reply {
            self.askers.push((ring, ticket));
            self.pending = Some(self.pending.map_or(awaited, |other| wider(other, awaited)));
        }
        Ok(())
    }

    /// One quiet serves all that have asked.
    fn answer(&mut self) -> Result<(), BackendError> {
        if let Some(pending) = self.pending.take() {
            self.transport.quiet(pending)?;
            proxy::Bus::fence(proxy::Memory);
            for (ring, ticket) in self.askers.drain(..) {
                // SAFETY: the slot is the request's until its reply is collected.
                ring.reply(ticket, unsafe { (ring.slot(ticket) as *const u64).read() });
            }
        }
        Ok(())
    }
}

/// The least that includes both.
fn wider(a: Pending, b: Pending) -> Pending {
    use Pending::{Context, Peer};
    match (a, b) {
        _ if a == b => a,
        (Peer(a, _) | Context(a), Peer(b, _) | Context(b)) if a == b => Context(a),
        _ => Pending::All,
    }
}
