//! One simulated thread, as a coroutine.

use std::cell::Cell;
use std::panic::Location;
use std::sync::Mutex;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, CoroutineResult, Yielder};
use rushmem_core::cpu::{Exchange, Point, Scheduler, SimThread, Site};
use rushmem_core::fault::{self, Position};
use rushmem_core::{Ctx, LaneMask};

use crate::grid::Run;
use crate::place::{Place, Trail};

/// Only the pages that a lane touches take memory.
const STACK_BYTES: usize = 256 * 1024;

/// How many reads of symmetric memory a lane makes before others get a turn.
const READS_PER_TURN: u32 = 64;

/// The same for plain reads, which are rarely polls.
const PLAIN_READS_PER_TURN: u32 = 10_000;

thread_local! {
    static RUNNING: Cell<Option<Position>> = const { Cell::new(None) };
    /// The running lane, and its plain reads since it last stopped.
    static READER: Cell<Option<(*const Suspender<'static>, u32)>> = const { Cell::new(None) };
}

/// Stops a lane that reads and reads, since it may be waiting for another.
pub(crate) fn on_plain_read(place: &'static Location<'static>) {
    match READER.get() {
        Some((lane, reads)) if reads < PLAIN_READS_PER_TURN => READER.set(Some((lane, reads + 1))),
        Some((lane, _)) => {
            // SAFETY: `READER` is set only while that lane's coroutine is the one that runs.
            let lane = unsafe { &*lane };
            if lane.run.lock_step {
                lane.keep_step(place, Point::Call);
            }
            lane.pause(0);
        }
        None => {}
    }
}

/// The simulated thread that the caller is, if it is one.
pub fn running_thread() -> Option<Position> {
    RUNNING.get()
}

/// Why a lane stopped.
#[derive(Clone, Copy)]
pub(crate) enum Stop {
    Converge(Place),
    Exchange {
        mask: LaneMask,
        value: u64,
        from: u32,
    },
    Barrier(&'static Location<'static>, bool),
    Pause(u32),
    Exit,
}

/// Stacks of lanes that have ended, for the next ones.
#[derive(Default)]
pub(crate) struct Stacks(Mutex<Vec<SpareStack>>);

struct SpareStack(DefaultStack);

// SAFETY: a stack that no coroutine uses is plain memory.
unsafe impl Send for SpareStack {}

impl Stacks {
    fn take(&self) -> DefaultStack {
        if let Some(SpareStack(stack)) = self.0.lock().ok().and_then(|mut spare| spare.pop()) {
            return stack;
        }
        DefaultStack::new(STACK_BYTES).unwrap_or_else(|error| {
            fault::fail(&format_args!(
                "the simulator cannot allocate a stack: {error}"
            ))
        })
    }

    fn give_back(&self, stack: DefaultStack) {
        if let Ok(mut spare) = self.0.lock() {
            spare.push(SpareStack(stack));
        }
    }
}

pub(crate) struct Lane {
    pub(crate) position: Position,
    /// Made on the first resume, so that waves that never wait for each other share stacks.
    coroutine: Option<Coroutine<Exchange, Stop, ()>>,
    pub(crate) stop: Stop,
    pub(crate) reply: Exchange,
}

impl Lane {
    pub(crate) fn new(position: Position) -> Self {
        Self {
            position,
            coroutine: None,
            stop: Stop::Pause(0),
            reply: Exchange::default(),
        }
    }

    /// Runs the lane to its next stop.
    ///
    /// # Safety
    /// The launch's state is valid, and `run` and the workgroup's `memory` outlive the lane.
    pub(crate) unsafe fn resume(&mut self, run: &Run, memory: usize) -> Stop {
        let position = self.position;
        let coroutine = self.coroutine.get_or_insert_with(|| {
            let body = move |yielder: &Yielder<Exchange, Stop>, _| {
                let suspender = Suspender {
                    yielder,
                    reads: Cell::new(0),
                    trail: Trail::default(),
                    run,
                };
                suspender.start_turn();
                let launch = run.launch;
                let thread = SimThread {
                    thread_index: position.thread,
                    workgroup_size: launch.shape.threads,
                    workgroup_index: position.workgroup,
                    workgroup_count: launch.shape.workgroups,
                    wave_size: run.wave_size,
                    lock_step: run.lock_step,
                    workgroup_memory: memory,
                    scheduler: &suspender,
                };
                // SAFETY: the caller's promise, and the body gets its own call's arguments.
                unsafe {
                    let ctx = Ctx::on_cpu(launch.state, launch.host, Some(&thread));
                    (launch.call.body)(ctx, &launch.call.arguments);
                }
            };
            // SAFETY: all that the body borrows outlives the lane.
            unsafe { Coroutine::with_stack_unchecked(run.stacks.take(), body) }
        });
        let running = Running::enter(position);
        let result = coroutine.resume(self.reply);
        running.leave();
        self.stop = match result {
            CoroutineResult::Yield(stop) => stop,
            CoroutineResult::Return(()) => {
                if let Some(ended) = self.coroutine.take() {
                    run.stacks.give_back(ended.into_stack());
                }
                Stop::Exit
            }
        };
        self.stop
    }
}

/// Marks a lane as running. It is dropped only if the lane panics.
struct Running(Position);

impl Running {
    fn enter(position: Position) -> Self {
        RUNNING.set(Some(position));
        Self(position)
    }

    fn leave(self) {
        RUNNING.set(None);
        READER.set(None);
        std::mem::forget(self);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        RUNNING.set(None);
        READER.set(None);
        eprintln!("rushmem: {}: the kernel panicked", self.0);
    }
}

struct Suspender<'a> {
    yielder: &'a Yielder<Exchange, Stop>,
    reads: Cell<u32>,
    trail: Trail,
    run: &'a Run<'a>,
}

impl Suspender<'_> {
    fn start_turn(&self) {
        READER.set(Some((std::ptr::from_ref(self).cast(), 0)));
    }

    fn suspend(&self, stop: Stop) -> Exchange {
        let reply = self.yielder.suspend(stop);
        self.start_turn();
        reply
    }
}

impl Scheduler for Suspender<'_> {
    fn converge(&self, site: Site) -> LaneMask {
        let place = match self.run.lock_step {
            true => self.trail.at_site(site),
            false => Place::in_source_order(site),
        };
        self.suspend(Stop::Converge(place)).nonzero
    }

    fn keep_step(&self, place: &'static Location<'static>, point: Point) {
        let place = self.trail.at_point(place, point);
        if point != Point::Barrier {
            self.suspend(Stop::Converge(place));
        }
    }

    fn exchange(&self, mask: LaneMask, value: u64, from: u32) -> Exchange {
        self.suspend(Stop::Exchange { mask, value, from })
    }

    fn barrier(&self, place: &'static Location<'static>, predicate: bool) -> u32 {
        self.suspend(Stop::Barrier(place, predicate)).value as u32
    }

    fn pause(&self, attempts: u32) {
        self.suspend(Stop::Pause(attempts));
    }

    fn tick(&self) {
        self.reads.set(self.reads.get().wrapping_add(1));
        if self.reads.get().is_multiple_of(READS_PER_TURN) || self.run.schedule.deviates(8) {
            self.pause(0);
        }
    }
}
