//! One PE's end of the checker and of the trace.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::Location;
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use foldhash::HashMap;
use rushmem_core::device::CONTROL_BYTES;
use rushmem_core::fault::Position;
use rushmem_core::observe::Event;
use rushmem_core::transport::AmoOp;

use crate::lent::Loan;
use crate::log::LABELS;
use crate::op::{Entry, Label, Op, Span, Thread, Who};
use crate::{Log, Trace, lock};

const UNNAMED: (Label, &str) = (Label(0), "an unknown place");

thread_local! {
    /// The program's last call on this thread.
    static SITE: Cell<(Label, &'static str)> = const { Cell::new(UNNAMED) };
}

/// What a probe needs from the runtime.
#[derive(Clone, Copy)]
pub struct Surroundings {
    /// The simulated thread that the caller is, if it is one.
    pub lane: fn() -> Option<Position>,
    /// Whether a place is in the program, rather than in rushmem.
    pub is_in_program: fn(&Location) -> bool,
    /// Names the call under way, if the program is not in Rust.
    pub foreign_call: fn() -> Option<&'static str>,
    /// Prints a finding and ends the job.
    pub fail: fn(&dyn Display) -> !,
}

/// Addresses at which this process reaches a part of a heap.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The first.
    pub address: usize,
    /// The part.
    pub span: Span,
}

/// Hears what the threads of one PE do.
pub struct Probe {
    pe: u32,
    surroundings: Surroundings,
    /// With the seed of the delays.
    check: Option<(Log, u64)>,
    trace: Option<Trace>,
    regions: RwLock<Vec<Region>>,
    /// By the address of a place or a name. Places in rushmem have none.
    sites: Mutex<HashMap<usize, Option<(Label, &'static str)>>>,
}

impl Probe {
    /// A process has only one.
    pub fn new(
        pe: u32,
        surroundings: Surroundings,
        check: Option<(Log, u64)>,
        trace: Option<Trace>,
    ) -> Self {
        check.inspect(|(log, _)| log.define(UNNAMED.0, UNNAMED.1));
        Self {
            pe,
            surroundings,
            check,
            trace,
            regions: RwLock::default(),
            sites: Mutex::default(),
        }
    }

    /// The seed of this PE's delays, if it is checked.
    pub fn seed(&self) -> Option<u64> {
        self.check
            .map(|(_, seed)| seed.wrapping_shl(16) ^ u64::from(self.pe))
    }

    /// The timeline, if there is one.
    pub fn trace(&self) -> Option<&Trace> {
        self.trace.as_ref()
    }

    /// Says where the heaps of the running job are.
    pub fn set_regions(&self, regions: Vec<Region>) {
        if let Ok(mut known) = self.regions.write() {
            *known = regions;
        }
    }

    /// Waits until the checker has judged all that has happened, or for `patience`.
    pub fn await_verdict(&self, patience: Duration) {
        self.check.inspect(|(log, _)| log.await_reader(patience));
    }

    /// Takes one of the core's events.
    pub fn hear(&self, place: &'static Location<'static>, event: Event) {
        let own = |start, bytes| Span {
            pe: self.pe,
            start,
            bytes,
        };
        match event {
            Event::Plain { .. } | Event::Tested if self.check.is_none() => return,
            _ => self.called_from(place),
        }
        match event {
            Event::Call => {}
            Event::Plain(address, bytes, writes) => match self.locate(address, bytes) {
                span if span.start < CONTROL_BYTES => {}
                span if writes => self.note(Op::Store(span)),
                span => self.note(Op::Load(span)),
            },
            Event::WaitStarts => self.begin("wait"),
            Event::WaitEnds => self.end(),
            Event::Saw(offset, bytes) => self.note(Op::Saw(own(offset, bytes))),
            Event::Tested => self.note(Op::Busy),
            Event::Enter(collective) => {
                self.note(Op::Enter(collective));
                self.begin(collective.kind.name());
            }
            Event::Leave(collective) => {
                self.end();
                self.note(Op::Leave(collective));
            }
        }
    }

    /// Starts a stretch of the calling thread's timeline.
    pub fn begin(&self, name: &str) {
        if let Some(trace) = &self.trace {
            trace.begin((self.surroundings.lane)(), name, SITE.get().1, None);
        }
    }

    /// Ends the last one.
    pub fn end(&self) {
        if let Some(trace) = &self.trace {
            trace.end((self.surroundings.lane)());
        }
    }

    /// Tells the checker.
    pub fn note(&self, op: Op) {
        if let Some((log, _)) = &self.check {
            log.push(Entry {
                who: self.who(),
                op,
            });
        }
    }

    /// The heap's name for `bytes` at `address`, or else a private one.
    pub fn locate(&self, address: usize, bytes: usize) -> Span {
        let regions = self.regions.read();
        let within = |region: &Region| {
            let distance = address.wrapping_sub(region.address);
            (distance < region.span.bytes).then(|| (region.span.pe, region.span.start + distance))
        };
        let found = regions.ok().and_then(|all| all.iter().find_map(within));
        let (pe, start) = found.unwrap_or((self.pe, address | Span::PRIVATE));
        Span { pe, start, bytes }
    }

    /// Tells of `op`, which `work` does.
    pub(crate) fn around<R>(&self, op: Op, work: impl FnOnce() -> R) -> R {
        let is_read = matches!(op, Op::Get(_));
        if !is_read {
            self.note(op);
        }
        if let Some(trace) = &self.trace {
            let (name, target) = describe(op);
            trace.begin((self.surroundings.lane)(), name, SITE.get().1, target);
        }
        let outcome = work();
        self.end();
        if is_read {
            self.note(op);
        }
        outcome
    }

    pub(crate) fn who(&self) -> Who {
        Who {
            pe: self.pe,
            site: SITE.get().0,
            lane: (self.surroundings.lane)(),
        }
    }

    pub(crate) fn report_touched(&self, loan: &Loan) {
        let Some((log, _)) = &self.check else { return };
        // The checker may know which store it was.
        log.await_reader(Duration::from_secs(5));
        (self.surroundings.fail)(&format_args!(
            "{} was changed or freed before the operation was complete\n  \
             buffer:  {} bytes at {:#x}\n  \
             started: by {} at {}\n  \
             missing: a quiet before the change",
            loan.role(),
            loan.bytes,
            loan.address,
            Thread(self.pe, loan.who.lane),
            log.text(self.pe, loan.who.site),
        ))
    }

    /// A place in rushmem stands for the program's last call.
    fn called_from(&self, place: &'static Location<'static>) {
        let foreign = (self.surroundings.foreign_call)();
        let key = foreign.map_or(std::ptr::from_ref(place).addr(), |name| {
            name.as_ptr().addr()
        });
        let mut sites = lock(&self.sites);
        let label = Label(sites.len() as u32 + 1);
        let site = sites.entry(key).or_insert_with(|| {
            let in_rust = || &*format!("{}:{}", place.file(), place.line()).leak();
            let text =
                foreign.or_else(|| (self.surroundings.is_in_program)(place).then(in_rust))?;
            if label.0 as usize >= LABELS {
                return Some((UNNAMED.0, text));
            }
            self.check.inspect(|(log, _)| log.define(label, text));
            Some((label, text))
        });
        site.inspect(|&site| SITE.set(site));
    }
}

/// Its name in a timeline, and what it aims at.
fn describe(op: Op) -> (&'static str, Option<Span>) {
    match op {
        Op::Put(put, Some(_)) => ("put with signal", Some(put.remote)),
        Op::Put(put, None) => ("put", Some(put.remote)),
        Op::Get(get) => ("get", Some(get.remote)),
        Op::Atomic(update) => {
            let name = match update.op {
                AmoOp::Fetch => "atomic fetch",
                AmoOp::Swap => "atomic set or swap",
                AmoOp::CompareSwap => "atomic compare-and-swap",
                AmoOp::Add => "atomic add",
                AmoOp::And => "atomic and",
                AmoOp::Or => "atomic or",
                AmoOp::Xor => "atomic xor",
            };
            (name, Some(update.cell))
        }
        Op::Fence(_) => ("fence", None),
        _ => ("quiet", None),
    }
}
