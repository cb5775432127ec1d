//! Ends all PEs on the word of one.

use std::sync::Mutex;
use std::time::Duration;

use crate::process::lock;
use crate::{Job, stdio};

/// How long a PE tries to flush its streams.
pub(crate) const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

impl Job {
    /// Ends every PE at once, whatever it is doing, and gives the job `status`
    /// (`shmem_global_exit`). If several PEs call it, one's status counts.
    ///
    /// Each PE flushes C's streams and Rust's standard output. No exit handler or destructor runs.
    pub fn global_exit(&self, status: i32) -> ! {
        exit_all(status)
    }
}

/// [`Job::global_exit`] for a PE that has met the others, whether or not it has opened its device.
pub fn exit_all(status: i32) -> ! {
    stdio::flush_output();
    crate::observation::wind_up();
    // All that a process can pass on.
    let status = status as u8;
    crate::process::LINK
        .get()
        .inspect(|link| link.ask_for_global_exit(status));
    follow(status)
}

/// This PE's part in a global exit.
pub(crate) fn follow(status: u8) -> ! {
    static FIRST: Mutex<()> = Mutex::new(());
    let _only_one_thread = lock(&FIRST);
    stdio::flush_all(FLUSH_PATIENCE);
    crate::observation::flush_trace();
    rushmem_bootstrap::take_leave();
    // SAFETY: ends the process. Exit handlers would run beside threads that use what they free.
    unsafe { libc::_exit(status.into()) }
}
