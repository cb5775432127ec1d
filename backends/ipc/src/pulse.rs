//! Tells the hub of a PE's death as it begins.
//!
//! A dying process closes its sockets and yields its status only after a GPU driver has cleaned up,
//! which takes some 200 ms. The kernel releases its robust mutexes first of all.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::mpsc;
use std::{ptr, thread};

use libc::pthread_mutex_t;
use rustix::fs::{MemfdFlags, fstat, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

const BYTES: usize = size_of::<pthread_mutex_t>();

fn map(file: &OwnedFd) -> io::Result<*mut pthread_mutex_t> {
    if fstat(file)?.st_size != BYTES as i64 {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let access = ProtFlags::READ | ProtFlags::WRITE;
    // SAFETY: the kernel picks addresses that are not in use.
    Ok(unsafe { mmap(ptr::null_mut(), BYTES, access, MapFlags::SHARED, file, 0) }?.cast())
}

/// Returns a file with a mutex that this process holds for as long as it lives.
pub(crate) fn start() -> io::Result<OwnedFd> {
    let file = memfd_create("rushmem pulse", MemfdFlags::CLOEXEC)?;
    crate::memfd::resize(&file, BYTES)?;
    let mutex = map(&file)? as usize;
    let (locked, outcome) = mpsc::channel();
    thread::Builder::new()
        .name("rushmem pulse".to_owned())
        .spawn(move || {
            let mut kind = MaybeUninit::uninit();
            // SAFETY: the attributes and the mutex are initialised before use, and stay mapped for good.
            let status = unsafe {
                libc::pthread_mutexattr_init(kind.as_mut_ptr());
                libc::pthread_mutexattr_setpshared(kind.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED);
                libc::pthread_mutexattr_setrobust(kind.as_mut_ptr(), libc::PTHREAD_MUTEX_ROBUST);
                match libc::pthread_mutex_init(mutex as _, kind.as_ptr()) {
                    0 => libc::pthread_mutex_lock(mutex as _),
                    failure => failure,
                }
            };
            let _ = locked.send(status);
            loop {
                thread::park();
            }
        })?;
    match outcome.recv().map_err(io::Error::other)? {
        0 => Ok(file),
        status => Err(io::Error::from_raw_os_error(status)),
    }
}

/// Returns when the process that made `file` with [`start`] begins to end.
pub(crate) fn wait_for_end(file: OwnedFd) -> io::Result<()> {
    let mutex = map(&file)?;
    drop(file);
    // SAFETY: an admitted PE initialised the mutex. It is unlocked before it is unmapped, which
    // takes it off this thread's list of robust mutexes.
    unsafe {
        libc::pthread_mutex_lock(mutex);
        libc::pthread_mutex_unlock(mutex);
        Ok(munmap(mutex.cast(), BYTES)?)
    }
}
