//! A PE's way to the other PEs, through the hub.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::line::{Approach, Line};
use crate::placement::Placement;
use crate::wire::{self, Offer, Reply, Request};
use crate::{Error, Hub, Ticket, pulse};

/// A neighbour may be gone because another PE was first. The job's hub gets this long to say so.
const VERDICT_PATIENCE: Duration = Duration::from_secs(2);

/// A PE's way to the other PEs of its job, for set-up. All PEs must take the same steps in the same
/// order; if they do not, the step fails on all and names both.
pub struct Link {
    pe: u32,
    pes: u32,
    pub(crate) placement: Placement,
    /// A job of one has none.
    line: Option<Line>,
    /// Carries descriptors if `line` is TCP, which cannot.
    pub(crate) neighbours_line: Option<Line>,
    /// Those that this PE holds for the others.
    pub(crate) hubs: Vec<Hub>,
    /// The step that this PE waits in, and since when.
    waiting: Mutex<Option<(String, Instant)>>,
}

impl Link {
    /// The link of a process that is a job by itself.
    pub fn alone() -> Self {
        Self::new(0, 1, None)
    }

    /// Joins the job of `ticket`.
    pub fn connect(ticket: Ticket) -> Result<Self, Error> {
        Self::enter(&ticket, Approach::default())
    }

    fn new(pe: u32, pes: u32, line: Option<Line>) -> Self {
        Self {
            pe,
            pes,
            placement: Placement::on_one_machine(pe, pes),
            line,
            neighbours_line: None,
            hubs: Vec::new(),
            waiting: Mutex::default(),
        }
    }

    pub(crate) fn enter(ticket: &Ticket, approach: Approach) -> Result<Self, Error> {
        let is_local = ticket.invitation.address.is_local();
        let pulse = is_local.then(pulse::start).transpose()?;
        let pulse = pulse.as_ref().map(AsFd::as_fd);
        let line = Line::open(ticket, &Approach { pulse, ..approach })?;
        Ok(Self::new(ticket.pe, ticket.pes, Some(line)))
    }

    /// This PE's number.
    pub fn my_pe(&self) -> u32 {
        self.pe
    }

    /// The number of PEs.
    pub fn n_pes(&self) -> u32 {
        self.pes
    }

    /// The consecutive PEs around this one that are on its machine, and so can map its heap.
    pub fn neighbours(&self) -> Range<u32> {
        self.placement.neighbours.clone()
    }

    /// This PE's index among all PEs of its machine, and their number.
    pub fn place_on_machine(&self) -> (u32, u32) {
        let placement = &self.placement;
        (placement.index_on_machine, placement.pes_on_machine)
    }

    /// The lowest PE of this machine, which tells it from the job's other machines.
    pub fn first_on_machine(&self) -> u32 {
        self.placement.first_on_machine
    }

    /// Tells the hub whether a PE's exit would strand the others from now on. All PEs call it
    /// together, so none is still active when the first may exit.
    pub fn set_active(&self, active: bool) -> Result<(), Error> {
        let Some(line) = &self.line else {
            return Ok(());
        };
        let request = Request::Gather(Offer {
            step: if active { "end init" } else { "end finalize" }.to_owned(),
            data: Vec::new(),
            makes_active: Some(active),
        });
        // Set first, because the hub may hang up right behind its reply.
        let before = line.active.swap(active, Ordering::Relaxed);
        let outcome = line.ask(&request, None).map(drop);
        outcome.inspect_err(|_| line.active.store(before, Ordering::Relaxed))
    }

    /// Has `handler` called, with the reason, by any method that finds the job over while this PE
    /// is active, or finds its launcher gone. The first handler stays.
    pub fn on_stranded(&self, handler: fn(&str)) {
        if let Some(line) = &self.line {
            line.on_stranded.get_or_init(|| handler);
        }
    }

    /// Has `handler` called, with the status, by any method that learns of a global exit.
    pub fn on_global_exit(&self, handler: fn(u8) -> !) {
        if let Some(line) = &self.line {
            line.on_global_exit.get_or_init(|| handler);
        }
    }

    /// Has the hub tell all PEs to exit with `status`, and waits to be told too.
    pub fn ask_for_global_exit(&self, status: u8) {
        if let Some(line) = &self.line {
            // If it fails the job is over already, and waiting finds out why.
            let _ = line.send(&Request::GlobalExit(status), None);
            while !line.wait_for_hangup(VERDICT_PATIENCE) {}
        }
    }

    /// Tells the hub that this PE's program has ended, and that it only stays to finalize.
    pub fn linger(&self) {
        // If it fails the job is over already, and finalizing finds out why.
        let _ = (self.line.as_ref()).map(|line| line.send(&Request::Lingering, None));
    }

    /// Fails if a PE [lingers](Self::linger). It asks the hub only if no other thread is doing so.
    pub fn require_all_running(&self) -> Result<(), Error> {
        let reply = (self.line.as_ref()).and_then(|line| line.try_ask(&Request::AreAllRunning));
        reply.transpose().map(drop)
    }

    /// Waits until the hub is gone or has ended the job, for at most `timeout`, and says whether.
    pub fn wait_for_hangup(&self, timeout: Duration) -> bool {
        let Some(line) = &self.line else {
            thread::sleep(timeout);
            return false;
        };
        line.wait_for_hangup(timeout)
    }

    /// Waits for all PEs to reach `step`, and returns every PE's `value`.
    pub fn gather<T: Serialize + DeserializeOwned>(
        &self,
        step: &str,
        value: &T,
    ) -> Result<Vec<T>, Error> {
        self.gather_with(step, value, None)
    }

    /// The step in which another thread waits for the other PEs, and for how long it has.
    pub fn step_under_way(&self) -> Option<(String, Duration)> {
        let waiting = self.waiting().clone();
        waiting.map(|(step, since)| (step, since.elapsed()))
    }

    fn waiting(&self) -> MutexGuard<'_, Option<(String, Instant)>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Fails on all PEs if `outcome` is a failure on any. A PE that failed keeps its own error.
    pub fn agree<T, E: Display + From<Error>>(
        &self,
        step: &str,
        outcome: Result<T, E>,
    ) -> Result<T, E> {
        let agreed = self.agree_at_hub(step, outcome.as_ref().err(), None);
        outcome.and_then(|value| Ok(agreed.map(|()| value)?))
    }

    /// Like `agree`; until the next step, neighbours can get `descriptor` with `descriptor_of`.
    pub fn agree_with(
        &self,
        step: &str,
        failure: Option<&impl Display>,
        descriptor: Option<BorrowedFd>,
    ) -> Result<(), Error> {
        let Some(neighbours) = &self.neighbours_line else {
            let has_taker = self.neighbours().len() > 1;
            return self.agree_at_hub(step, failure, descriptor.filter(|_| has_taker));
        };
        let agreed = self.agree_at_hub(step, failure, None);
        if let Ok(()) | Err(Error::OnPe { .. }) = agreed {
            // Also without a descriptor, which releases the last step's.
            let descriptor = descriptor.filter(|_| agreed.is_ok());
            self.ask_neighbours(neighbours, &offer(step, Vec::new()), descriptor)?;
        }
        agreed
    }

    /// The descriptor that `pe`, another of the neighbours, gave to the last `agree_with`.
    pub fn descriptor_of(&self, pe: u32) -> Result<OwnedFd, Error> {
        let request = Request::Descriptor { pe };
        let descriptor = match (&self.neighbours_line, &self.line) {
            (Some(neighbours), _) => self.ask_neighbours(neighbours, &request, None)?,
            (None, Some(line)) => line.ask(&request, None)?.1,
            (None, None) => None,
        };
        let lost = || io::Error::other("a descriptor was lost: raise the limit with `ulimit -n`");
        Ok(descriptor.ok_or_else(lost)?)
    }

    /// Asks the hub where this PE is, once all have joined.
    pub(crate) fn learn_placement(&mut self) -> Result<(), Error> {
        if let Some(line) = &self.line {
            let (Reply::Placement(placement), _) = line.ask(&Request::Placement, None)? else {
                return Err(unexpected_reply());
            };
            self.placement = placement;
        }
        Ok(())
    }

    fn ask_neighbours(
        &self,
        neighbours: &Line,
        request: &Request,
        descriptor: Option<BorrowedFd>,
    ) -> Result<Option<OwnedFd>, Error> {
        let outcome = neighbours.ask(request, descriptor);
        if outcome.is_err() {
            self.wait_for_hangup(VERDICT_PATIENCE);
        }
        Ok(outcome?.1)
    }

    fn agree_at_hub(
        &self,
        step: &str,
        failure: Option<&impl Display>,
        descriptor: Option<BorrowedFd>,
    ) -> Result<(), Error> {
        let failures = self.gather_with(step, &failure.map(ToString::to_string), descriptor)?;
        let first = (0..)
            .zip(failures)
            .find_map(|(pe, failure)| Some((pe, failure?)));
        first.map_or(Ok(()), |(pe, reason)| Err(Error::OnPe { pe, reason }))
    }

    fn gather_with<T: Serialize + DeserializeOwned>(
        &self,
        step: &str,
        value: &T,
        descriptor: Option<BorrowedFd>,
    ) -> Result<Vec<T>, Error> {
        let data = wire::encode(value)?;
        let all = match &self.line {
            None => vec![data],
            Some(line) => {
                *self.waiting() = Some((step.to_owned(), Instant::now()));
                let reply = line.ask(&offer(step, data), descriptor);
                *self.waiting() = None;
                match reply? {
                    (Reply::Gathered(all), _) => all,
                    _ => return Err(unexpected_reply()),
                }
            }
        };
        let each = all.iter().cycle().take(self.pes as usize);
        Ok(each
            .map(|data| wire::decode(data))
            .collect::<io::Result<_>>()?)
    }
}

fn offer(step: &str, data: Vec<u8>) -> Request {
    Request::Gather(Offer {
        step: step.to_owned(),
        data,
        makes_active: None,
    })
}

fn unexpected_reply() -> Error {
    io::Error::other("the hub's reply does not fit the request").into()
}
