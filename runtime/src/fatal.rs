//! Ends this PE, and with it the job, when an operation is misused or the job is over.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use rushmem_bootstrap::Method;
use rushmem_core::device::Device;
use rushmem_core::fault::{self, Cause, Fault, Position, Record};
use rushmem_ipc::Link;

use crate::backends::{OpenDevice, simulated_thread};
use crate::process::lock;
use crate::relay::Pages;
use crate::{Error, global_exit, long_wait, observation, stdio};

/// A GPU cannot interrupt the host, so its fault record is read this often.
const FAULT_POLL: Duration = Duration::from_millis(10);

/// A transport also fails when a peer dies, and this PE would be blamed if it ended first. The hub
/// gets this long to name the right one.
const HUB_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) static LINK: OnceLock<&Link> = OnceLock::new();
static DEVICE: Mutex<Option<Weak<dyn Device>>> = Mutex::new(None);
static GUEST_RECORD: Mutex<Option<Pages>> = Mutex::new(None);

pub(crate) fn install(link: &'static Link) -> Result<(), Error> {
    LINK.get_or_init(|| link);
    fault::set_handler(|reason, place| {
        end(
            simulated_thread(),
            &format_args!("{reason} (at {}:{})", place.file(), place.line()),
        )
    });
    link.on_stranded(|reason| end(None, &reason));
    link.on_global_exit(global_exit::follow);
    let watch = move || {
        while !link.wait_for_hangup(FAULT_POLL) {
            if let Some(device) = lock(&DEVICE).as_ref().and_then(Weak::upgrade) {
                device
                    .fault()
                    .inspect(|record| end(Some(record.position()), record));
                if let Some(board) = device.long_waits() {
                    // SAFETY: only this thread does that.
                    unsafe { long_wait::watch_board(board) };
                }
            }
            if let Some(pages) = &*lock(&GUEST_RECORD) {
                // SAFETY: zeroed memory, which the lock keeps alive.
                let record = unsafe { Record::completed(pages.address as *const Record) };
                record.inspect(|record| match record.fault() {
                    Fault {
                        cause: Cause::GlobalExit,
                        values,
                    } => global_exit::exit_all(values[0] as i32),
                    _ => end(Some(record.position()), record),
                });
                // SAFETY: the same, and only this thread takes reports.
                unsafe {
                    long_wait::watch_board(Record::long_waits(pages.address as *const Record))
                };
            }
            long_wait::watch_link(link);
            observation::flush_trace();
        }
    };
    let watcher = thread::Builder::new()
        .name("rushmem watch".to_owned())
        .spawn(watch);
    watcher.map(drop).map_err(Error::system("start a thread"))
}

/// Watches `device` for faults from now on.
pub(crate) fn watch(device: Option<&Arc<dyn Device>>) {
    *lock(&DEVICE) = device.map(Arc::downgrade);
    *lock(&GUEST_RECORD) = None;
}

/// The address at which guests' kernels report faults, for as long as the device is watched.
pub(crate) fn guest_record(open: &OpenDevice) -> Result<usize, Error> {
    Ok(match &mut *lock(&GUEST_RECORD) {
        Some(pages) => pages.address,
        none => {
            let record = none
                .insert(Pages::new(&open.memory, size_of::<Record>())?)
                .address;
            // SAFETY: zeroed memory, which the lock keeps alive.
            let board = unsafe { Record::long_waits(record as *const Record) };
            long_wait::prepare(board, &*open.device);
            record
        }
    })
}

/// Lets the hub end this PE for another's fault, which the transport has only felt.
pub(crate) fn await_verdict() {
    LINK.get().map(|link| link.wait_for_hangup(HUB_PATIENCE));
}

/// Ends the job if a thread that serves the network has failed.
pub(crate) fn unless_served(outcome: Result<(), rushmem_core::BackendError>) {
    if let Err(error) = outcome {
        await_verdict();
        end(None, &format_args!("the transport failed: {error}"));
    }
}

/// Flushes the streams, prints one line with this PE's number and `reason`, and ends the job with an error.
pub fn abort(reason: &dyn Display) -> ! {
    stdio::flush_all(global_exit::FLUSH_PATIENCE);
    end(None, reason)
}

pub(crate) fn end(thread: Option<Position>, reason: &dyn Display) -> ! {
    observation::wind_up();
    say_and_exit(as_pe(thread, reason))
}

pub(crate) fn say_as_pe(thread: Option<Position>, text: &dyn Display) {
    say(as_pe(thread, text));
}

fn as_pe(thread: Option<Position>, text: &dyn Display) -> String {
    let pe = LINK
        .get()
        .map_or_else(|| Method::detect().expected_pe(), |link| link.my_pe());
    let thread = thread.map(|thread| format!(", {thread}"));
    format!("PE {pe}{}: {text}", thread.unwrap_or_default())
}

/// In one write, so that the lines of several PEs do not mix.
pub(crate) fn say(text: impl Display) {
    let _ = io::stderr().write_all(format!("rushmem: {text}\n").as_bytes());
}

pub(crate) fn say_and_exit(text: impl Display) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _only_one_report = lock(&FIRST);
    say(text);
    // SAFETY: ends the process. Exit handlers are skipped because a GPU driver's would wait for
    // kernels that never end.
    unsafe { libc::_exit(1) }
}
