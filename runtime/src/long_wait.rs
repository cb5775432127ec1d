//! Says who waits for what once a wait has lasted long, and keeps the checker told.

use std::fmt::Display;
use std::fs;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rushmem_check::{Op, Region};
use rushmem_core::device::Device;
use rushmem_core::fault::Position;
use rushmem_core::observe::{Event, LongWaits, Place, Wait};
use rushmem_ipc::Link;

use crate::backends::simulated_thread;
use crate::job::Shared;
use crate::process::lock;
use crate::{Config, Setting, fatal, host, observation};

/// A wait of this age may be a part of a deadlock.
const SUSPICIOUS: Duration = Duration::from_secs(1);

/// How often the checker hears of it.
const BEAT: Duration = Duration::from_millis(50);

/// A PE that has exited without finalizing is put up with until another waits this long.
const LINGERING_LIMIT: Duration = Duration::from_secs(3);

struct Watch {
    patience: Option<Duration>,
    is_fatal: bool,
    regions: Vec<Region>,
    /// Each place is reported once, however many threads wait there.
    reported: Vec<String>,
    /// When the checker last heard of each place.
    beats: Vec<(Option<Place>, Instant)>,
}

static WATCH: Mutex<Watch> = Mutex::new(Watch {
    patience: None,
    is_fatal: false,
    regions: Vec::new(),
    reported: Vec::new(),
    beats: Vec::new(),
});

/// Takes the settings and the addresses of a job that has started.
pub(crate) fn start(config: &Config, job: &Shared) {
    let mut watch = lock(&WATCH);
    (watch.patience, watch.is_fatal) = (config.long_wait, config.long_wait_is_fatal);
    watch.regions = job.regions();
    drop(watch);
    let device = &*job.open.device;
    device.long_waits().inspect(|board| prepare(board, device));
}

/// Tells a GPU's kernels when to report.
pub(crate) fn prepare(board: &LongWaits, device: &dyn Device) {
    if let Some(patience) = lock(&WATCH).patience {
        let ticks = patience.as_secs_f64() * device.properties().ticks_per_second as f64;
        board.set_patience(ticks as u64);
    }
}

/// A thread on the CPU waits for memory. See [`Host`](rushmem_core::cpu::Host).
pub(crate) fn for_memory(wait: Wait, place: Place, since: u32) -> u32 {
    time(since, Some((wait, place)), || describe(wait))
}

/// The same for the other PEs in `step`.
pub(crate) fn for_step(step: &str, since: u32) -> u32 {
    time(since, None, || describe_step(step))
}

fn time(since: u32, wait: Option<(Wait, Place)>, what: impl Fn() -> String) -> u32 {
    let now = Wait::coarse(host::nanoseconds());
    let age = match since {
        0 => return now,
        Wait::REPORTED => Duration::MAX,
        _ => Duration::from_nanos(u64::from(Wait::between(since, now)) << 20),
    };
    // The checker would call it a deadlock first.
    let is_checked = observation::probe().is_some_and(|probe| probe.seed().is_some());
    if age
        >= if is_checked {
            SUSPICIOUS
        } else {
            LINGERING_LIMIT
        }
    {
        look_for_leavers(&what);
    }
    beat(age, wait);
    if since == Wait::REPORTED || !is_overdue(age) {
        return since;
    }
    let site = observation::site(wait.map(|(_, place)| place));
    report(simulated_thread(), &what(), site);
    Wait::REPORTED
}

fn look_for_leavers(what: impl Fn() -> String) {
    static LAST: Mutex<Option<Instant>> = Mutex::new(None);
    let mut last = lock(&LAST);
    if last.is_some_and(|last| last.elapsed() < SUSPICIOUS) {
        return;
    }
    *last = Some(Instant::now());
    drop(last);
    if let Some(Err(reason)) = crate::process::LINK
        .get()
        .map(|link| link.require_all_running())
    {
        fatal::abort(&format_args!("{reason}, while this PE waits in {}", what()));
    }
}

/// Looks after a wait at the launcher, whose thread is asleep.
pub(crate) fn watch_link(link: &Link) {
    if let Some((step, age)) = link.step_under_way() {
        beat(age, None);
        if is_overdue(age) {
            report(None, &describe_step(&step), None::<&str>);
        }
    }
}

/// Passes on what a GPU's kernels have said.
///
/// # Safety
/// Only one thread calls it.
pub(crate) unsafe fn watch_board(board: &LongWaits) {
    // SAFETY: the caller's promise.
    if let Some(it) = unsafe { board.take() } {
        look_for_leavers(|| describe(it.wait));
        report(Some(it.position), &describe(it.wait), it.place());
    }
}

fn is_overdue(age: Duration) -> bool {
    lock(&WATCH).patience.is_some_and(|limit| age >= limit)
}

fn describe(wait: Wait) -> String {
    let within = |region: &Region| {
        let distance = wait.offset.wrapping_sub(region.span.start);
        (distance < region.span.bytes).then(|| region.address + distance)
    };
    let address = lock(&WATCH).regions.iter().find_map(within);
    wait.at(address.unwrap_or_default()).to_string()
}

fn describe_step(step: &str) -> String {
    format!("`{step}`, for the other PEs to call it")
}

fn report(thread: Option<Position>, what: &str, site: Option<impl Display>) {
    let site = site.map(|site| format!(" (at {site})"));
    let mut watch = lock(&WATCH);
    let key = site.clone().unwrap_or_else(|| what.to_owned());
    if watch.reported.contains(&key) {
        return;
    }
    watch.reported.push(key);
    let (seconds, is_fatal) = (watch.patience.unwrap_or_default(), watch.is_fatal);
    drop(watch);
    let (seconds, site) = (seconds.as_secs_f32(), site.unwrap_or_default());
    let line = format!("has waited {seconds} s in {what}{site}");
    if is_fatal {
        // Other PEs' waits, which began at about the same time, explain this one.
        fatal::say_as_pe(thread, &line);
        std::thread::sleep(SUSPICIOUS / 2);
        let setting = Setting::LONG_WAIT_FATAL.name;
        fatal::end(None, &format_args!("giving up, since {setting} is set"));
    }
    fatal::say_as_pe(thread, &format_args!("{line}; it goes on waiting"));
}

fn beat(age: Duration, wait: Option<(Wait, Place)>) {
    let is_wanted = |probe: &&rushmem_check::Probe| age >= SUSPICIOUS && probe.seed().is_some();
    let Some(probe) = observation::probe().filter(is_wanted) else {
        return;
    };
    let (mut watch, place) = (lock(&WATCH), wait.map(|(_, place)| place));
    watch.beats.retain(|(_, at)| at.elapsed() < BEAT);
    if watch.beats.iter().all(|(other, _)| *other != place) {
        watch.beats.push((place, Instant::now()));
        drop(watch);
        place.inspect(|place| probe.hear(place, Event::Call));
        probe.note(Op::Waiting(wait.map(|it| it.0), has_other_threads()));
    }
}

/// Whether the program has more than one thread, or it cannot be told.
fn has_other_threads() -> bool {
    let is_ours = |task: &fs::DirEntry| {
        let name = fs::read_to_string(task.path().join("comm")).unwrap_or_default();
        // The second is UCX's.
        name.starts_with("rushmem ") || name == "async\n"
    };
    let tasks = fs::read_dir("/proc/self/task");
    !tasks.is_ok_and(|tasks| tasks.flatten().filter(|task| !is_ours(task)).count() == 1)
}
