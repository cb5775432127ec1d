//! One access to memory, and the rules for when another may follow it.

use std::cell::Cell;
use std::rc::Rc;

use rushmem_core::transport::ContextId;

use super::clock::{Clock, Fact, Queue};
use crate::op::{Span, Who};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Put,
    Get,
    /// By the host, which has no other way to poll a heap on a GPU.
    Read,
    Atomic,
    Load,
    Store,
    PutSource,
    GetDest,
    AtomicResult,
    CollectiveSource,
    CollectiveDest,
}

impl Kind {
    pub(super) fn writes(self) -> bool {
        use Kind::{CollectiveSource, Get, Load, PutSource, Read};
        !matches!(self, Get | Read | Load | PutSource | CollectiveSource)
    }

    /// Whether a fence orders it.
    pub(super) fn is_sent(self) -> bool {
        matches!(self, Self::Put | Self::Atomic)
    }
}

/// The PE that first saw an access take effect, and when. A signal shares one with its data.
pub(super) type Receipt = Rc<Cell<Option<(u32, u64)>>>;

/// The way of an operation to its PE.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Route {
    pub(super) queue: Queue,
    pub(super) to: u32,
}

impl Route {
    pub(super) fn new(who: Who, context: ContextId, to: u32) -> Self {
        let queue = Queue::new(who.pe, context);
        Self { queue, to }
    }
}

#[derive(Clone)]
pub(super) struct Access {
    pub(super) who: Who,
    pub(super) kind: Kind,
    pub(super) span: Span,
    /// On its PE's clock, as is `fenced`.
    pub(super) time: u64,
    pub(super) route: Option<Route>,
    /// It may take effect after its call has returned.
    pub(super) is_pending: bool,
    /// The time of the last fence on its route.
    pub(super) fenced: u64,
    /// Equal for writes of the same bytes, where those are known.
    pub(super) digest: Option<u64>,
    /// What its PE knew.
    pub(super) known: Rc<Clock>,
    pub(super) receipt: Option<Receipt>,
    /// Who saw the earlier atomics that it replaces, and when. Each PE is in it once.
    pub(super) witnesses: Vec<(u32, u64)>,
}

impl Access {
    /// Whether `later`, which overlaps it and was logged after it, races with it.
    pub(super) fn races_with(&self, later: &Self) -> bool {
        let are_atomic = self.kind == Kind::Atomic && later.kind == Kind::Atomic;
        let write_alike = (self.span, self.digest) == (later.span, later.digest);
        (self.kind.writes() || later.kind.writes())
            && !(are_atomic || write_alike && self.digest.is_some())
            && !self.is_before(later)
            && !self.is_poll_of(later)
            && (!later.is_poll_of(self) || later.knows_call_of(self))
    }

    /// Whether it is certain to have taken effect before `later` does.
    pub(super) fn is_before(&self, later: &Self) -> bool {
        let (known, time) = (&later.known, self.time);
        let is_seen = || {
            let seen = self.receipt.as_ref().and_then(|receipt| receipt.get());
            seen.is_some_and(|(by, at)| by == later.who.pe || known.knows(Fact::returned(by), at))
        };
        match self.route.filter(|_| self.is_pending) {
            Some(Route { queue, to }) => {
                let are_sent = self.kind.is_sent() && later.kind.is_sent();
                known.knows(Fact::complete(queue), time)
                    || known.knows(Fact::arrived(queue, to), time)
                    || are_sent && self.route == later.route && later.fenced >= time
                    || is_seen()
            }
            None if self.kind == Kind::Store && self.who.pe != later.who.pe => {
                known.knows(Fact::stored(self.who.pe), time) || is_seen()
            }
            None => later.knows_call_of(self),
        }
    }

    /// Whether its PE had heard that the call behind `earlier` was made.
    pub(super) fn knows_call_of(&self, earlier: &Self) -> bool {
        let pe = earlier.who.pe;
        pe == self.who.pe || self.known.knows(Fact::returned(pe), earlier.time)
    }

    /// Whether it may be watching one word for `write`.
    pub(super) fn is_poll_of(&self, write: &Self) -> bool {
        let may_poll = matches!(
            (self.kind, write.kind),
            (Kind::Get, Kind::Atomic) | (Kind::Read, Kind::Atomic | Kind::Put)
        );
        may_poll && !self.is_pending && self.span.is_word() && self.span == write.span
    }

    /// Whether any race with `earlier` from now on is also one with this access.
    pub(super) fn replaces(&self, earlier: &Self) -> bool {
        let is_alike = |it: &Self| (it.who.pe, it.kind, it.route, it.is_pending);
        is_alike(self) == is_alike(earlier)
            || self.kind.writes() && self.kind != Kind::Atomic && earlier.is_before(self)
    }

    pub(super) fn name(&self) -> &'static str {
        match (self.kind, self.is_pending) {
            (Kind::Put, _) => "a put",
            (Kind::Get, false) => "a get",
            (Kind::Get, true) => "a non-blocking get",
            (Kind::Read, _) => "a read by the host",
            (Kind::Atomic, _) => "an atomic",
            (Kind::Load, _) => "a load",
            (Kind::Store, _) => "a store",
            (Kind::PutSource, false) => "the source of a put",
            (Kind::PutSource, true) => "the source of a non-blocking put",
            (Kind::GetDest, false) => "the destination of a get",
            (Kind::GetDest, true) => "the destination of a non-blocking get",
            (Kind::AtomicResult, _) => "the result of a non-blocking atomic",
            (Kind::CollectiveSource, _) => "the source of a collective",
            (Kind::CollectiveDest, _) => "the destination of a collective",
        }
    }

    /// What would have ordered `later` after it.
    pub(super) fn remedy(&self, later: &Self) -> String {
        let (pe, other) = (self.who.pe, later.who.pe);
        let is_sent_there = self.kind.is_sent() && self.span.pe == other;
        if !later.knows_call_of(self) {
            return format!(
                "PE {pe} and PE {other} do not synchronise between the two: use a barrier, or a \
                 quiet and a flag"
            );
        }
        match (pe == other, self.is_pending) {
            (true, _)
                if self.kind.is_sent() && later.kind.is_sent() && self.route == later.route =>
            {
                "a fence between the two, on their context".into()
            }
            (true, _) => "a quiet between the two, on the context of the first".into(),
            (false, false) => format!("a fence on PE {pe} after the first, before it tells others"),
            (false, true) if is_sent_there => format!(
                "a fence on PE {pe} between the first and the flag for PE {other}; or a quiet, if \
                 that PE is told on another context, through another PE or by a collective"
            ),
            (false, true) => format!(
                "a quiet on PE {pe} after the first, before it tells others; a fence is not enough"
            ),
        }
    }
}
