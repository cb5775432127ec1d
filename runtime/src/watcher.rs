//! The thread that looks for kernels' faults and long waits, and flushes the trace.

use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use rushmem_core::device::Device;
use rushmem_core::fault::{Cause, Fault, Record};
use rushmem_ipc::Link;

use crate::backends::OpenDevice;
use crate::fatal::end;
use crate::process::lock;
use crate::relay::Pages;
use crate::{Error, global_exit, long_wait, observation};

/// A GPU cannot interrupt the host, so its fault record is read this often.
const FAULT_POLL: Duration = Duration::from_millis(10);

static DEVICE: Mutex<Option<Weak<dyn Device>>> = Mutex::new(None);
static GUEST_RECORD: Mutex<Option<Pages>> = Mutex::new(None);

pub(crate) fn start(link: &'static Link) -> Result<(), Error> {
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
