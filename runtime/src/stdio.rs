//! The buffers of C and Rust, which hold output that a sudden end would lose.

use std::io::{self, Write};
use std::sync::mpsc;
use std::time::Duration;
use std::{ptr, thread};

use rustix::fs::{FileType, fstat};

unsafe extern "C" {
    static mut stdout: *mut libc::FILE;
    fn __fbufsize(stream: *mut libc::FILE) -> usize;
}

/// Has C write each line at once to a launcher's pipe, as it does to a terminal. Otherwise a PE that
/// crashes, or is killed because another did, would lose what it has printed.
pub(crate) fn write_lines_promptly() {
    let kind = fstat(io::stdout()).map(|status| FileType::from_raw_mode(status.st_mode));
    // SAFETY: C's standard output is always a stream, and keeps the buffer that it has.
    unsafe {
        let is_unbuffered = __fbufsize(stdout) == 1;
        if kind == Ok(FileType::Fifo) && !is_unbuffered {
            libc::fflush(stdout);
            libc::setvbuf(stdout, ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// Flushes standard output on this thread, which may hold its locks.
pub(crate) fn flush_output() {
    // SAFETY: C's standard output is always a stream.
    unsafe { libc::fflush(stdout) };
    let _ = io::stdout().flush();
}

/// Flushes every stream, but gives up on one that another thread keeps locked, as in `scanf`.
pub(crate) fn flush_all(patience: Duration) {
    let flushes: [fn(); 2] = [flush_output, || {
        // SAFETY: null stands for all streams.
        unsafe { libc::fflush(ptr::null_mut()) };
    }];
    let (flushing, flushed) = mpsc::channel::<()>();
    for (flush, flushing) in flushes.into_iter().zip([flushing.clone(), flushing]) {
        let _ = thread::Builder::new().spawn(move || {
            flush();
            drop(flushing);
        });
    }
    let _ = flushed.recv_timeout(patience);
}
