//! Ends this PE, and with it the job, when an operation is misused or the job is over.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Mutex;
use std::time::Duration;

use rushmem_bootstrap::Method;
use rushmem_core::fault::{self, Position};
use rushmem_ipc::Link;

use crate::backends::simulated_thread;
use crate::process::{LINK, lock};
use crate::{global_exit, observation, stdio};

/// A transport also fails when a peer dies, and this PE would be blamed if it ended first. The hub
/// gets this long to name the right one.
const HUB_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn install(link: &'static Link) {
    fault::set_handler(|reason, place| {
        end(
            simulated_thread(),
            &format_args!("{reason} (at {}:{})", place.file(), place.line()),
        )
    });
    link.on_stranded(|reason| end(None, &reason));
    link.on_global_exit(global_exit::follow);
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
