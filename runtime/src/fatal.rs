//! Ends this PE, and with it the job, when an operation is misused or the job is over.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread;
use std::time::Duration;

use rushmem_bootstrap::Method;
use rushmem_core::device::{Device, Memory};
use rushmem_core::fault::{self, Cause, Fault, Position, Record};
use rushmem_ipc::Link;

use crate::backends::simulated_thread;
use crate::process::lock;
use crate::relay::Pages;
use crate::{Error, global_exit, stdio};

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
            }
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
pub(crate) fn guest_record(memory: &Arc<dyn Memory>) -> Result<usize, Error> {
    Ok(match &mut *lock(&GUEST_RECORD) {
        Some(pages) => pages.address,
        none => {
            none.insert(Pages::new(memory, size_of::<Record>())?)
                .address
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
    static FIRST: Mutex<()> = Mutex::new(());
    let _only_one_report = lock(&FIRST);
    let pe = LINK
        .get()
        .map_or_else(|| Method::detect().expected_pe(), |link| link.my_pe());
    let thread = thread
        .map(|thread| format!(", {thread}"))
        .unwrap_or_default();
    // One write, so that the lines of several PEs do not mix.
    let _ = io::stderr().write_all(format!("rushmem: PE {pe}{thread}: {reason}\n").as_bytes());
    // SAFETY: ends the process. Exit handlers are skipped because a GPU driver's would wait for
    // kernels that never end.
    unsafe { libc::_exit(1) }
}
