//! Connects a job to the checker and the trace. A process has one probe, however many jobs it runs.

use std::cell::Cell;
use std::fmt::Display;
use std::panic::Location;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};
use std::{process, thread};

use rushmem_check::{Checker, Log, Op, Probe, Region, Span, Surroundings, Trace};
use rushmem_core::cpu::is_within_core;
use rushmem_core::observe::{Collective, Event, Kind, Place, set_observer};
use rushmem_ipc::{Heaps, HostMemory, Link};

use crate::backends::{simulated_thread, unavailable};
use crate::job::Shared;
use crate::transports::is_one_machine;
use crate::{Config, Error, Job, fatal};

/// How long a PE that is failing anyway lets the checker find out why.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// With the process that made it, since a forked child is no PE.
static PROBE: OnceLock<(Probe, u32)> = OnceLock::new();

static FOREIGN_CALL: OnceLock<fn() -> &'static str> = OnceLock::new();

thread_local! {
    static LAST_CALL: Cell<Option<Place>> = const { Cell::new(None) };
}

#[inline]
pub(crate) fn probe() -> Option<&'static Probe> {
    PROBE.get().map(|(probe, _)| probe)
}

/// For bindings to other languages: `name` gives the routine that the calling thread is in, and
/// the program's file and line. It returns the same string for the same call.
#[doc(hidden)]
pub fn name_calls_with(name: fn() -> &'static str) {
    FOREIGN_CALL.get_or_init(|| name);
}

fn foreign_call() -> Option<&'static str> {
    FOREIGN_CALL.get().map(|name| name())
}

fn is_in_program(place: &Location) -> bool {
    let sources = [file!(), rushmem_stream_kernels::SOURCE].map(Path::new);
    let mut folders = sources.into_iter().filter_map(Path::parent);
    !is_within_core(place) && !folders.any(|folder| Path::new(place.file()).starts_with(folder))
}

/// The calling thread's place in the program, given the one that it has reached.
pub(crate) fn site(place: Option<Place>) -> Option<String> {
    let place = place.filter(|it| is_in_program(it)).or(LAST_CALL.get());
    let in_rust = || place.map(|it| format!("{}:{}", it.file(), it.line()));
    foreign_call().map(String::from).or_else(in_rust)
}

/// Notes where the program has called the runtime.
#[inline]
#[track_caller]
pub(crate) fn called() {
    LAST_CALL.set(Some(Location::caller()));
    hear(Event::Call);
}

#[inline]
#[track_caller]
pub(crate) fn hear(event: Event) {
    if let Some(probe) = probe() {
        probe.hear(Location::caller(), event);
    }
}

#[inline]
pub(crate) fn note(op: Op) {
    probe().inspect(|probe| probe.note(op));
}

/// Shows `work` in the trace.
#[inline]
pub(crate) fn traced<R>(name: &str, work: impl FnOnce() -> R) -> R {
    probe().inspect(|probe| probe.begin(name));
    let outcome = work();
    probe().inspect(|probe| probe.end());
    outcome
}

/// Prints a mistake that the checker has found, and ends the job.
pub(crate) fn report(finding: &dyn Display) -> ! {
    flush_trace();
    fatal::say_and_exit(format_args!("check: {finding}"))
}

pub(crate) fn flush_trace() {
    probe().and_then(Probe::trace).map(Trace::flush);
}

/// Comes before this PE ends early. What went wrong may be in the log, and not yet judged.
pub(crate) extern "C" fn wind_up() {
    if let Some((probe, _)) = PROBE.get().filter(|(_, maker)| *maker == process::id()) {
        flush_trace();
        probe.await_verdict(LAST_WORDS);
    }
}

/// Makes the probe if the settings want one. All PEs call it, with the same wishes.
pub(crate) fn start(config: &Config, link: &'static Link) -> Result<(), Error> {
    if probe().is_some() || !config.check && config.trace.is_none() {
        return Ok(());
    }
    let log = config.check.then(|| open_log(config, link)).transpose()?;
    let trace = config.trace.as_deref().map(|path| open_trace(path, link));
    let surroundings = Surroundings {
        lane: simulated_thread,
        is_in_program,
        foreign_call,
        fail: report,
    };
    let check = log.map(|log| (log, config.seed));
    let probe = Probe::new(link.my_pe(), surroundings, check, trace.transpose()?);
    PROBE.get_or_init(|| (probe, process::id()));
    set_observer(|place, event| _ = self::probe().inspect(|probe| probe.hear(place, event)));
    // SAFETY: the handler can run on any thread at any time.
    unsafe { libc::atexit(wind_up) };
    Ok(())
}

fn open_log(config: &Config, link: &'static Link) -> Result<Log, Error> {
    if !is_one_machine(link) {
        return Err(unavailable("check", "it needs all PEs on one machine"));
    }
    let (me, pes, patience) = (link.my_pe(), link.n_pes(), config.long_wait);
    let room = HostMemory::shared_by(pes, 0).and_then(|it| Heaps::new(Arc::new(it), link));
    let room = link.agree("make room for the checker", room.map_err(Error::from))?;
    room.grow(Log::BYTES.next_multiple_of(Heaps::ALIGNMENT), true)?;
    let window = Box::leak(Box::new(room)).window();
    // SAFETY: new heaps, which are never unmapped.
    let log = unsafe { Log::new(window.base, window.stride, me) };
    let reader = (me == 0).then(|| {
        let seed = config.seed;
        fatal::say(format_args!("checking, with seed {seed} for the delays"));
        let thread = thread::Builder::new().name("rushmem check".to_owned());
        thread.spawn(move || report(&Checker::run(log, pes, patience)))
    });
    let started = reader.transpose().map_err(Error::system("start a thread"));
    link.agree("start the checker", started).map(|_| log)
}

fn open_trace(path: &Path, link: &Link) -> Result<Trace, Error> {
    let what = format!("write the trace to {}", path.display());
    let created = (link.place_on_machine().0 == 0).then(|| Trace::create(path));
    link.agree(
        "make the trace",
        created.transpose().map_err(Error::system(&what)),
    )?;
    let start = link.gather("time the trace", &SystemTime::now())?[0];
    let opened = Trace::open(path, link.my_pe(), start).map_err(Error::system(&what));
    link.agree("open the trace", opened)
}

impl Job {
    /// Says that the program now has a pointer into the heap of `pe`, and may use it unseen.
    #[doc(hidden)]
    pub fn expose(&self, pe: u32) {
        note(Op::Expose(pe));
    }
}

impl Shared {
    /// Where this process reaches heaps: its own first, whose static variables come before the rest.
    pub(crate) fn regions(&self) -> Vec<Region> {
        let (state, room) = (&self.wiring.state, self.heaps.window().stride);
        let region = |pe, address, start, bytes| Region {
            address,
            span: Span { pe, start, bytes },
        };
        let statics = self.statics.get().into_iter().flatten();
        let statics = statics.map(|it| region(state.my_pe, it.address, it.offset, it.bytes));
        let peers = (0..state.n_pes).filter(|&pe| state.maps(pe));
        let peers = peers.map(|pe| region(pe, state.mapped_heap(pe), 0, room));
        let own = region(state.my_pe, state.heap, 0, room);
        statics.chain([own]).chain(peers).collect()
    }

    /// Tells the probe of a job that has started.
    pub(crate) fn introduce(&self) {
        let Some(probe) = probe() else { return };
        let regions = self.regions();
        for it in &regions[..self.statics.get().map_or(0, Vec::len)] {
            probe.note(Op::Allocate(it.span, it.address, true));
        }
        probe.set_regions(regions);
    }

    /// Runs `step`, in which all PEs meet.
    #[inline]
    pub(crate) fn together<R>(&self, kind: Kind, step: impl FnOnce() -> R) -> R {
        let call = || Collective::of_job(kind, self.link.n_pes());
        probe().inspect(|_| hear(Event::Enter(call())));
        let outcome = step();
        probe().inspect(|_| hear(Event::Leave(call())));
        outcome
    }

    /// Returns once this PE's steps have all been judged and traced.
    pub(crate) fn finish_observing(&self) -> Result<(), Error> {
        let Some(probe) = probe() else { return Ok(()) };
        probe.await_verdict(Duration::MAX);
        let traced = probe.trace().map_or(Ok(()), Trace::finish);
        traced.map_err(Error::system("write the trace"))
    }
}
