//! Follows what is ordered after what, and finds accesses that nothing orders.
//!
//! All threads of a PE count as one, whose steps come in the order of the log. A read is taken to
//! have seen every write that was logged before it. Both can only hide a race, never invent one.

use std::ops::Range;
use std::rc::Rc;

use super::access::{Access, Kind, Receipt, Route};
use super::clock::{Clock, Fact, Queue};
use super::shadow::Shadow;
use crate::op::{Span, Who};

/// Two accesses, and bytes that they share.
pub(super) struct Race {
    pub(super) first: Rc<Access>,
    pub(super) second: Rc<Access>,
    pub(super) shared: Span,
}

#[derive(Default)]
struct Pe {
    /// Its steps so far, apart from plain accesses.
    steps: u64,
    known: Rc<Clock>,
    fenced: [u64; Queue::CLASSES],
    memory: Shadow<Rc<Access>>,
}

impl Pe {
    fn learn(&mut self, fact: Fact, time: u64) {
        if !self.known.knows(fact, time) {
            Rc::make_mut(&mut self.known).learn(fact, time);
        }
    }
}

pub(super) struct Order(Vec<Pe>);

fn range(span: Span) -> Range<usize> {
    span.start..span.end()
}

impl Order {
    pub(super) fn new(pes: u32) -> Self {
        Self((0..pes).map(|_| Pe::default()).collect())
    }

    fn pe(&mut self, pe: u32) -> &mut Pe {
        &mut self.0[pe as usize]
    }

    fn now(&self, pe: u32) -> u64 {
        self.0[pe as usize].steps + 1
    }

    /// Ends a step, so that what follows is later than all that it passed on.
    pub(super) fn tick(&mut self, pe: u32) {
        self.pe(pe).steps += 1;
    }

    /// An access in the current step that is over when its call returns.
    pub(super) fn access(&self, who: Who, kind: Kind, span: Span, route: Option<Route>) -> Access {
        let pe = &self.0[who.pe as usize];
        Access {
            who,
            kind,
            span,
            time: self.now(who.pe),
            route,
            is_pending: false,
            fenced: route.map_or(0, |route| pe.fenced[usize::from(route.queue.class)]),
            digest: None,
            known: pe.known.clone(),
            receipt: None,
            witnesses: Vec::new(),
        }
    }

    /// Whoever sees `atomic` has seen its route's earlier ones on that cell too, so it takes over
    /// their receipt, or if that is signed, its witness.
    pub(super) fn succeed(&self, mut atomic: Access) -> Access {
        let noted = self.0[atomic.span.pe as usize]
            .memory
            .within(range(atomic.span));
        for (_, last) in noted.filter(|(_, it)| (it.kind, it.route) == (Kind::Atomic, atomic.route))
        {
            atomic.witnesses.clone_from(&last.witnesses);
            match last.receipt.as_ref().and_then(|it| it.get()) {
                Some((by, at)) => {
                    atomic.witnesses.retain(|(other, _)| *other != by);
                    atomic.witnesses.push((by, at));
                }
                None => atomic.receipt.clone_from(&last.receipt),
            }
        }
        atomic.receipt.get_or_insert_default();
        atomic
    }

    pub(super) fn add(&mut self, access: Access) -> Result<(), Race> {
        let (span, second) = (access.span, Rc::new(access));
        let memory = &mut self.pe(span.pe).memory;
        let races = |(_, first): &(_, &Rc<Access>)| first.races_with(&second);
        if let Some((bytes, first)) = memory.within(range(span)).find(races) {
            return Err(Race {
                first: first.clone(),
                second: second.clone(),
                shared: Span {
                    start: bytes.start,
                    bytes: bytes.len(),
                    ..span
                },
            });
        }
        // Only a loan can make private memory race, and there is no end to private addresses.
        if !span.is_private() || second.is_pending {
            memory.add(range(span), second.clone(), |old| !second.replaces(old));
        }
        Ok(())
    }

    /// `pe` has read the writes to `cells` that `counts` picks, and learns what their PEs knew.
    /// Returns whether it was the first to see any.
    pub(super) fn observe(
        &mut self,
        pe: u32,
        cells: Span,
        counts: impl Fn(&Access) -> bool,
    ) -> bool {
        let noted = self.0[cells.pe as usize].memory.within(range(cells));
        let writes = noted.filter(|(_, it)| it.kind.writes() && counts(it));
        let mut is_news = false;
        for (bytes, write) in Vec::from_iter(writes.map(|(bytes, it)| (bytes, it.clone()))) {
            let (now, reader) = (self.now(pe), self.pe(pe));
            // A PE forgets nothing.
            if write.who.pe != pe {
                (write.known.facts()).for_each(|(fact, time)| reader.learn(fact, time));
            }
            reader.learn(Fact::returned(write.who.pe), write.time);
            if let Some(Route { queue, to }) = write.route.filter(|_| write.kind.is_sent()) {
                reader.learn(Fact::arrived(queue, to), write.fenced);
            }
            // Following a witness is the only way to know what it saw.
            let first = write.receipt.as_ref().and_then(|it| it.get());
            for &(by, at) in write.witnesses.iter().chain(&first) {
                reader.learn(Fact::returned(by), at);
            }
            let Some(receipt) = write.receipt.as_ref().filter(|_| first.is_none()) else {
                continue;
            };
            is_news = true;
            if write.kind == Kind::Atomic || bytes == range(write.span) {
                receipt.set(Some((pe, now)));
                continue;
            }
            // The bytes of one put arrive in any order.
            let part = Access {
                receipt: Some(Receipt::new(Some((pe, now)).into())),
                ..Access::clone(&write)
            };
            let memory = &mut self.pe(cells.pe).memory;
            memory.add(bytes, Rc::new(part), |it| !Rc::ptr_eq(it, &write));
        }
        is_news
    }

    /// An atomic on `route` has returned, so what was fenced before it has arrived.
    pub(super) fn hear_back(&mut self, Route { queue, to }: Route) {
        let pe = self.pe(queue.pe);
        pe.learn(
            Fact::arrived(queue, to),
            pe.fenced[usize::from(queue.class)],
        );
    }

    pub(super) fn publish_stores(&mut self, pe: u32) {
        let now = self.now(pe);
        self.pe(pe).learn(Fact::stored(pe), now);
    }

    pub(super) fn fence(&mut self, queue: Queue) {
        self.pe(queue.pe).fenced[usize::from(queue.class)] = self.now(queue.pe);
    }

    pub(super) fn quiet(&mut self, queue: Queue, towards: Option<u32>) {
        let fact = towards.map_or(Fact::complete(queue), |to| Fact::arrived(queue, to));
        let (now, pe) = (self.now(queue.pe), self.pe(queue.pe));
        pe.learn(fact, now);
        // A private buffer is free once its own operation is complete.
        let is_lent = |it: &Rc<Access>| {
            it.route
                .is_some_and(|it| it.queue != queue || towards.is_some_and(|to| to != it.to))
        };
        pe.memory.retain(Span::PRIVATE..usize::MAX, is_lent);
    }

    /// Adds all that `pe` knows and has done to `clock`.
    pub(super) fn tell(&self, pe: u32, clock: &mut Clock) {
        let known = self.0[pe as usize].known.facts();
        known.for_each(|(fact, time)| clock.learn(fact, time));
        clock.learn(Fact::returned(pe), self.now(pe));
    }

    pub(super) fn hear(&mut self, pe: u32, clock: &Clock) {
        (clock.facts()).for_each(|(fact, time)| self.pe(pe).learn(fact, time));
    }

    /// Forgets the accesses to these bytes of every heap.
    pub(super) fn forget(&mut self, span: Span) {
        for pe in &mut self.0 {
            pe.memory.retain(range(span), |_| false);
        }
    }
}
