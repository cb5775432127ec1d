//! Reads the log, and judges each step of each PE.

mod access;
mod allocations;
mod clock;
mod deadlock;
mod meetings;
mod order;
mod report;
mod shadow;

use std::thread;
use std::time::Duration;

use rushmem_core::device::CONTROL_BYTES;
use rushmem_core::observe::Collective;
use rushmem_core::transport::AmoOp;

use self::access::{Access, Kind, Route};
use self::allocations::Allocations;
use self::clock::{Clock, Queue};
use self::deadlock::Standstill;
use self::meetings::Meetings;
use self::order::Order;
use self::report::Names;
use crate::Log;
use crate::op::{Entry, Op, Span, Transfer, Update, Who};

/// How long the checker rests when the log is empty.
const REST: Duration = Duration::from_micros(200);

/// How many runs of plain accesses can grow side by side.
const RUNS: usize = 4;

/// The report on a mistake.
type Verdict = Result<(), String>;

/// Knows what all PEs have done. Its memory grows with the bytes that they touch, and no further.
pub struct Checker {
    log: Log,
    order: Order,
    allocations: Vec<Allocations>,
    meetings: Meetings,
    standstill: Standstill,
    /// Each PE that has a pointer to another's heap, and that other.
    pointers: Vec<(u32, u32)>,
    /// Neighbouring plain accesses of one loop, which are judged as one.
    runs: Vec<(Who, Kind, Span)>,
}

impl Checker {
    /// Reads `log` until it finds a mistake, and returns the report. After `patience` without
    /// progress it takes waits for a deadlock even if other threads might still end them.
    pub fn run(log: Log, pes: u32, patience: Option<Duration>) -> String {
        let mut checker = Self {
            log,
            order: Order::new(pes),
            allocations: (0..pes).map(|_| Allocations::default()).collect(),
            meetings: Meetings::default(),
            standstill: Standstill::new(pes, patience),
            pointers: Vec::new(),
            runs: Vec::new(),
        };
        loop {
            match log.take(|entry| checker.judge(entry)) {
                Ok(0) => thread::sleep(REST),
                Ok(_) => {}
                Err(report) => return report,
            }
        }
    }

    /// `None` comes after each batch of entries.
    fn judge(&mut self, entry: Option<Entry>) -> Verdict {
        let Some(Entry { who, op }) = entry else {
            return self.end_runs();
        };
        if let Op::Waiting(wait, has_other_threads) = op {
            return match self.standstill.hear(who, wait, has_other_threads) {
                true => Err(self.deadlock()),
                false => Ok(()),
            };
        }
        self.standstill.interrupt();
        match op {
            Op::Load(span) => return self.plain(who, Kind::Load, span),
            Op::Store(span) => return self.plain(who, Kind::Store, span),
            _ => self.end_runs()?,
        }
        self.step(who, op)?;
        self.order.tick(who.pe);
        Ok(())
    }

    fn step(&mut self, who: Who, op: Op) -> Verdict {
        let pe = who.pe;
        match op {
            Op::Put(put, signal) => self.put(who, put, signal)?,
            Op::Get(get) => self.get(who, get)?,
            Op::Read(span) => self.read(self.order.access(who, Kind::Read, span, None))?,
            Op::Atomic(update) => self.atomic(who, update)?,
            Op::Lend(span, context, to) => {
                let route = Some(Route::new(who, context, to));
                let result = self.order.access(who, Kind::AtomicResult, span, route);
                self.add(Access {
                    is_pending: true,
                    ..result
                })?;
            }
            Op::Saw(cells) => self.saw(who, cells)?,
            Op::Fence(context) => self.order.fence(Queue::new(pe, context)),
            Op::Quiet(Some(context), to) => self.order.quiet(Queue::new(pe, context), to),
            Op::Quiet(None, to) => (0..Queue::CLASSES as u8)
                .for_each(|class| self.order.quiet(Queue { pe, class }, to)),
            Op::Enter(call) => {
                self.use_buffers(who, call)?;
                self.order.publish_stores(pe);
                (self.meetings).enter((who, call), &self.order, Names(&self.log))?;
            }
            Op::Leave(call) => {
                self.meetings.leave(pe, call.team, &mut self.order);
                self.use_buffers(who, call)?;
            }
            Op::Allocate(span, address, is_static) => {
                let count = self.allocations[pe as usize].count;
                // A peer that is ahead may be using the new allocation already.
                if self.allocations.iter().all(|it| it.count <= count) {
                    self.order.forget(span);
                }
                self.allocations[pe as usize].add(span, address, (!is_static).then_some(who));
            }
            Op::Free(offset) => self.allocations[pe as usize].free(offset, who),
            Op::Expose(to) if !self.pointers.contains(&(pe, to)) => self.pointers.push((pe, to)),
            _ => {}
        }
        if matches!(op, Op::Fence(_) | Op::Quiet(..) | Op::Publish) {
            self.order.publish_stores(pe);
        }
        Ok(())
    }

    fn plain(&mut self, who: Who, kind: Kind, span: Span) -> Verdict {
        let goes_on = |run: &&mut (Who, Kind, Span)| {
            (run.0, run.1, run.2.pe, run.2.end()) == (who, kind, span.pe, span.start)
        };
        if let Some(run) = self.runs.iter_mut().find(goes_on) {
            run.2.bytes += span.bytes;
            return Ok(());
        }
        if self.runs.len() == RUNS {
            self.end_runs()?;
        }
        self.runs.push((who, kind, span));
        Ok(())
    }

    fn end_runs(&mut self) -> Verdict {
        for index in 0..self.runs.len() {
            let (who, kind, span) = self.runs[index];
            let access = self.order.access(who, kind, span, None);
            // A store of one word may be a flag.
            let receipt = (kind == Kind::Store && span.is_word()).then(Default::default);
            self.add(Access { receipt, ..access })?;
        }
        self.runs.clear();
        Ok(())
    }

    /// The remote and the local end of a transfer.
    fn ends(&self, who: Who, it: Transfer, kinds: [Kind; 2]) -> [Access; 2] {
        let route = Route::new(who, it.context, it.remote.pe);
        [(kinds[0], it.remote), (kinds[1], it.local)].map(|(kind, span)| Access {
            is_pending: it.is_lent || kind == Kind::Put,
            digest: kind.writes().then_some(it.digest),
            ..self.order.access(who, kind, span, Some(route))
        })
    }

    fn put(&mut self, who: Who, put: Transfer, signal: Option<usize>) -> Verdict {
        let [mut data, source] = self.ends(who, put, [Kind::Put, Kind::PutSource]);
        let signal = signal.map(|start| Update {
            cell: Span {
                start,
                bytes: 8,
                ..put.remote
            },
            context: put.context,
            op: AmoOp::Add,
            is_awaited: false,
        });
        let signal = signal.map(|update| self.update(who, update));
        data.receipt = Some(
            signal
                .as_ref()
                .and_then(|it| it.receipt.clone())
                .unwrap_or_default(),
        );
        // A put onto itself changes nothing.
        let source = (put.local != put.remote).then_some(source);
        (source.into_iter().chain([data]).chain(signal)).try_for_each(|access| self.add(access))
    }

    fn get(&mut self, who: Who, get: Transfer) -> Verdict {
        let [data, dest] = self.ends(who, get, [Kind::Get, Kind::GetDest]);
        self.read(data)?;
        match get.local == get.remote {
            true => Ok(()),
            false => self.add(dest),
        }
    }

    fn read(&mut self, access: Access) -> Verdict {
        self.add(access.clone())?;
        let is_polled = |write: &Access| access.is_poll_of(write);
        self.order.observe(access.who.pe, access.span, is_polled);
        Ok(())
    }

    fn update(&self, who: Who, update: Update) -> Access {
        let route = Route::new(who, update.context, update.cell.pe);
        self.order.succeed(Access {
            is_pending: !update.is_awaited,
            ..self
                .order
                .access(who, Kind::Atomic, update.cell, Some(route))
        })
    }

    fn atomic(&mut self, who: Who, update: Update) -> Verdict {
        if update.op != AmoOp::Fetch {
            return self.add(self.update(who, update));
        }
        (self.order).hear_back(Route::new(who, update.context, update.cell.pe));
        Ok(())
    }

    fn saw(&mut self, who: Who, cells: Span) -> Verdict {
        self.require_allocated(who, "a wait, test or atomic", cells)?;
        if !self.order.observe(who.pe, cells, |_| true) {
            // It may have seen a store through a pointer, which leaves no trace.
            let mut unseen = Clock::default();
            let holders = self.pointers.iter().filter(|(_, to)| *to == cells.pe);
            holders.for_each(|&(pe, _)| self.order.tell(pe, &mut unseen));
            self.order.hear(who.pe, &unseen);
        }
        Ok(())
    }

    fn use_buffers(&mut self, who: Who, call: Collective) -> Verdict {
        let buffers = [
            (Kind::CollectiveSource, call.source),
            (Kind::CollectiveDest, call.dest),
        ];
        for (kind, [start, bytes]) in buffers {
            let pe = who.pe;
            let span = Span { pe, start, bytes };
            self.add(self.order.access(who, kind, span, None))?;
        }
        Ok(())
    }

    fn add(&mut self, access: Access) -> Verdict {
        if access.span.bytes == 0 || access.span.start < CONTROL_BYTES {
            return Ok(());
        }
        self.require_allocated(access.who, access.name(), access.span)?;
        self.order.add(access).map_err(|race| self.race(&race))
    }
}
