//! Everything that this PE has issued to one peer and that is not complete.
//!
//! Records gather in a batch, which is sealed into a numbered message. Messages and the library's
//! operations leave through one queue. The peer keeps messages in order, so a fence between two is
//! only a record. Any other fence holds the queue until what came before it is complete.

use std::collections::VecDeque;
use std::mem::take;

use rushmem_core::transport::{self, Amo, Reply};

use crate::link::{Link, Remote, bad_message};
use crate::regions::Region;
use crate::wire::{self, HEADER_WORDS, Kind, RegionAnswer, Request};
use crate::{Offer, Result, Token, Work};

/// The most bytes of unacknowledged messages, and of answers to them.
const WINDOW: usize = 1 << 20;

/// What a message costs beside its bytes, since libraries give even a small one a buffer.
const MESSAGE_COST: usize = 2048;

/// No sender gets this many messages ahead of the oldest that is missing.
pub(crate) const MOST_MESSAGES_AHEAD: u64 = 2 * (WINDOW / MESSAGE_COST) as u64;

/// The most of the library's operations that are under way.
const MOST_OPERATIONS: usize = 64;

/// With this many of the library's operations under way, further puts count as a stream.
const STREAM: usize = 8;

/// Where a peer cannot notice the library's operations, a message goes with one in so many. Else
/// its timed polling would slow down as if it were idle.
const NUDGE_EVERY: u64 = 4;

/// A point in what was issued: so many messages, and so many of the library's operations.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) messages: u64,
    pub(crate) operations: u64,
}

impl Ticket {
    #[inline(always)]
    fn covers(self, other: Self) -> bool {
        self.messages >= other.messages && self.operations >= other.operations
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    pe: u32,
    /// The next message, or nothing.
    batch: Vec<u64>,
    /// What the batch's answer will hold.
    wanted: Vec<Wanted>,
    wanted_words: usize,
    sealed: u64,
    /// The number of the last question.
    asked: u64,
    /// Oldest first. The first has no answer yet.
    questions: VecDeque<Question>,
    /// Of the messages that are sealed and not complete.
    cost: usize,
    /// Of those since the last question.
    unasked_cost: usize,
    /// Those after `complete.operations`. The first is not done.
    operations: VecDeque<Flight>,
    queue: VecDeque<(Ticket, Item)>,
    complete: Ticket,
    /// What came before the last fence.
    fenced: Ticket,
    /// The peer has yet to hear of the last fence.
    owes_fence: bool,
    regions: Vec<Region>,
}

/// A part of an answer.
enum Wanted {
    Bytes(*mut u8, usize),
    Region { holding: usize },
}

struct Question {
    number: u64,
    /// Its own, and that of the messages since the question before.
    cost: usize,
    wanted: Vec<Wanted>,
    answered: bool,
}

/// What one of the library's operations needs until it is done.
#[derive(Default)]
pub(crate) struct Flight {
    done: bool,
    /// A write's source, where the caller did not lend it.
    _copy: Vec<u8>,
    reply: Option<(Reply, Amo)>,
}

enum Item {
    Message(Vec<u64>),
    Operation(u64, Remote, Work),
}

// SAFETY: the callers lent their buffers to the transport, for any thread, until they are complete.
unsafe impl Send for Outbox {}

impl Flight {
    pub(crate) fn keeping(copy: Vec<u8>) -> Self {
        Self {
            _copy: copy,
            ..Self::default()
        }
    }

    pub(crate) fn replying(reply: Option<Reply>, amo: Amo) -> Self {
        Self {
            reply: reply.map(|reply| (reply, amo)),
            ..Self::default()
        }
    }
}

impl Outbox {
    pub(crate) fn new(pe: u32) -> Self {
        Self {
            pe,
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(crate) fn issued(&self) -> Ticket {
        Ticket {
            messages: self.sealed + u64::from(!self.batch.is_empty()),
            operations: self.complete.operations + self.operations.len() as u64,
        }
    }

    #[inline(always)]
    pub(crate) fn complete(&self) -> Ticket {
        self.complete
    }

    #[inline(always)]
    pub(crate) fn has_completed(&self, ticket: Ticket) -> bool {
        self.complete.covers(ticket)
    }

    #[inline(always)]
    pub(crate) fn is_idle(&self) -> bool {
        self.has_completed(self.issued())
    }

    /// Whether more must wait. If so, an answer or a completion is on its way.
    #[inline(always)]
    pub(crate) fn is_full(&self) -> bool {
        self.cost >= WINDOW || self.operations.len() >= MOST_OPERATIONS
    }

    pub(crate) fn is_streaming(&self) -> bool {
        !self.batch.is_empty() || self.operations.len() >= STREAM
    }

    #[inline(always)]
    pub(crate) fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub(crate) fn region_holding(&self, offset: usize) -> Option<Region> {
        self.regions.iter().rfind(|r| r.holds(offset)).copied()
    }

    #[inline]
    pub(crate) fn fence(&mut self) {
        self.fenced = self.issued();
        self.owes_fence = self.fenced.messages > self.complete.messages;
    }

    /// Adds a record to the batch.
    ///
    /// # Safety
    /// `dest` has room for what the request fetches, until its message is complete.
    #[inline(always)]
    pub(crate) unsafe fn record(
        &mut self,
        link: &mut Link,
        offset: usize,
        request: Request,
        dest: *mut u8,
    ) {
        let fetched = request.fetched_bytes();
        self.make_room(link, request.most_words(), fetched.div_ceil(8));
        request.encode(offset, &mut self.batch);
        if fetched > 0 {
            self.wanted.push(Wanted::Bytes(dest, fetched));
            self.wanted_words += fetched.div_ceil(8);
        }
    }

    /// Adds a put and its signal, each with its offset, to the same message.
    #[inline]
    pub(crate) fn record_with_signal(
        &mut self,
        link: &mut Link,
        (offset, put): (usize, Request),
        (cell, amo): (usize, Amo),
    ) {
        let signal = Request::Atomic {
            amo,
            fetches: false,
        };
        self.make_room(link, put.most_words() + 1 + signal.most_words(), 0);
        put.encode(offset, &mut self.batch);
        Request::Fence.encode(0, &mut self.batch);
        signal.encode(cell, &mut self.batch);
    }

    /// Adds as many of the words as are for this peer and fit the batch, and returns how many.
    #[inline]
    pub(crate) fn record_words(&mut self, link: &mut Link, words: &[transport::Word]) -> usize {
        self.make_room(link, 2, 0);
        let room = (link.max_words - self.batch.len()) / 2;
        let mut batch = take(&mut self.batch);
        let before = batch.len();
        for word in words.iter().take(room).take_while(|w| w.pe == self.pe) {
            let (bytes, value) = (word.bytes as u8, word.value);
            Request::Word { bytes, value }.encode(word.offset, &mut batch);
        }
        self.batch = batch;
        (self.batch.len() - before) / 2
    }

    #[inline(always)]
    fn make_room(&mut self, link: &mut Link, words: usize, answer_words: usize) {
        if self.batch.len() + 1 + words > link.max_words
            || HEADER_WORDS + self.wanted_words + answer_words > link.max_words
        {
            self.seal(link, false);
        }
        if self.batch.is_empty() {
            self.batch = link.new_message();
        }
        if self.owes_fence {
            self.owes_fence = false;
            Request::Fence.encode(0, &mut self.batch);
        }
    }

    /// Asks which region holds `offset`.
    pub(crate) fn ask_for_region(&mut self, link: &mut Link, offset: usize) {
        self.seal(link, false);
        self.batch = link.new_message();
        Request::Region.encode(offset, &mut self.batch);
        self.wanted.push(Wanted::Region { holding: offset });
        self.seal(link, true);
    }

    /// Sees to it that an answer will say when the ticket's messages are complete.
    pub(crate) fn ask(&mut self, link: &mut Link, ticket: Ticket) {
        if self.asked < ticket.messages {
            if self.batch.is_empty() {
                self.batch = link.new_message();
            }
            self.seal(link, true);
        }
    }

    /// Queues the batch, if there is one.
    pub(crate) fn seal(&mut self, link: &Link, asks: bool) {
        if self.batch.is_empty() {
            return;
        }
        let mut message = take(&mut self.batch);
        let cost = MESSAGE_COST + 8 * (message.len() + take(&mut self.wanted_words));
        self.sealed += 1;
        self.cost += cost;
        self.unasked_cost += cost;
        let asks = asks || !self.wanted.is_empty() || self.unasked_cost >= WINDOW / 4;
        if asks {
            self.asked = self.sealed;
            self.questions.push_back(Question {
                number: self.sealed,
                cost: take(&mut self.unasked_cost),
                wanted: take(&mut self.wanted),
                answered: false,
            });
        }
        let kind = if asks { Kind::Question } else { Kind::Requests };
        link.label(&mut message, kind, self.sealed);
        let after = Ticket {
            messages: 0,
            ..self.fenced
        };
        self.queue.push_back((after, Item::Message(message)));
    }

    /// Queues one of the library's operations.
    ///
    /// # Safety
    /// As for [`Fabric::start`](crate::Fabric::start).
    pub(crate) unsafe fn operate(&mut self, link: &mut Link, at: Remote, work: Work, with: Flight) {
        let after = match work {
            Work::Read { .. } => Ticket::default(),
            Work::Write { .. } | Work::Atomic { .. } => self.fenced,
        };
        // The question goes ahead in the queue, so nothing ever waits for what is behind it.
        self.ask(link, after);
        if link.nudges && self.issued().operations.is_multiple_of(NUDGE_EVERY) {
            self.make_room(link, 0, 0);
            self.seal(link, false);
        }
        self.operations.push_back(with);
        let item = Item::Operation(self.issued().operations, at, work);
        self.queue.push_back((after, item));
    }

    /// Hands over as much of the queue as may go and the fabric takes.
    pub(crate) fn drain(&mut self, link: &mut Link) -> Result {
        while let Some((after, item)) = self.queue.front_mut()
            && self.complete.covers(*after)
        {
            let pe = self.pe;
            let offer = match *item {
                Item::Message(ref mut message) => link.send(pe, message)?,
                // SAFETY: the promise made to `operate`.
                Item::Operation(number, at, work) => unsafe {
                    link.start(Token { pe, number }, at, work)?
                },
            };
            if offer == Offer::Busy {
                break;
            }
            self.queue.pop_front();
        }
        Ok(())
    }

    pub(crate) fn hear_done(&mut self, number: u64, old: u64) {
        let flight = &mut self.operations[(number - self.complete.operations - 1) as usize];
        flight.done = true;
        if let Some((reply, amo)) = flight.reply {
            // SAFETY: the operation is not complete until it leaves `operations`.
            unsafe { reply.deliver(amo, old) };
        }
        while self.operations.pop_front_if(|f| f.done).is_some() {
            self.complete.operations += 1;
        }
    }

    pub(crate) fn hear_answer(&mut self, link: &mut Link, number: u64, body: &[u8]) -> Result {
        let pe = self.pe;
        let malformed = || bad_message(pe, "an answer that fits no question");
        let index = self.questions.binary_search_by_key(&number, |q| q.number);
        let question = index.ok().map(|index| &mut self.questions[index]);
        let question = question.filter(|q| !q.answered).ok_or_else(malformed)?;
        let mut words = wire::words_of(body).ok_or_else(malformed)?;
        for wanted in take(&mut question.wanted) {
            match wanted {
                Wanted::Bytes(dest, bytes) => {
                    let data = wire::take_bytes(&mut words, bytes).ok_or_else(malformed)?;
                    // SAFETY: the promise made to `record`.
                    unsafe { transport::copy(dest, data.as_ptr(), bytes) };
                }
                Wanted::Region { holding } => {
                    let RegionAnswer { start, end, key } = RegionAnswer::decode(&mut words)
                        .filter(|region| (region.start..region.end).contains(&holding))
                        .ok_or_else(malformed)?;
                    // Several threads may have asked.
                    if !self.regions.iter().any(|known| known.holds(holding)) {
                        let key = (!key.is_empty())
                            .then(|| link.import(pe, key))
                            .transpose()?;
                        self.regions.push(Region { start, end, key });
                    }
                }
            }
        }
        if !words.is_empty() {
            return Err(malformed());
        }
        question.answered = true;
        while let Some(question) = self.questions.pop_front_if(|q| q.answered) {
            self.complete.messages = question.number;
            self.cost -= question.cost;
        }
        Ok(())
    }
}
