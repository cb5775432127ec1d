//! Gives a forked child its own copy of the variables, as they were when it was forked.
//!
//! A child that is made without the C library's handlers gets none of them, so that no child can
//! change its parent's.

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use rustix::mm::{
    Advice, MapFlags, MremapFlags, ProtFlags, madvise, mmap_anonymous, mremap_fixed, munmap,
};

use super::layout::Area;
use super::{SHARED, Statics};

/// A private copy of all areas, packed, or why there is none.
type Snapshot = (&'static Statics, Result<usize, Errno>);

thread_local! {
    static SNAPSHOT: Cell<Option<Snapshot>> = const { Cell::new(None) };
}

pub(super) fn watch() -> io::Result<()> {
    static WATCHING: AtomicBool = AtomicBool::new(false);
    if WATCHING.swap(true, Ordering::Relaxed) {
        return Ok(());
    }
    // SAFETY: handlers that are registered later, as the program's are, run before the snapshot
    // and after the child has its copy.
    match unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) } {
        0 => Ok(()),
        status => Err(io::Error::from_raw_os_error(status)),
    }
}

extern "C" fn before() {
    if let Some(statics) = Statics::shared() {
        SNAPSHOT.set(Some((statics, snapshot(statics))));
        // The child's way to its handler may read them.
        advise(statics, Advice::LinuxDoFork);
    }
}

extern "C" fn in_parent() {
    if let Some((statics, snapshot)) = SNAPSHOT.take() {
        advise(statics, Advice::LinuxDontFork);
        // SAFETY: the snapshot's own mapping.
        let _ = snapshot.and_then(|start| unsafe { munmap(start as _, statics.bytes()) });
    }
}

extern "C" fn in_child() {
    let Some((statics, snapshot)) = SNAPSHOT.take() else {
        return;
    };
    let replace = |area: &Area| {
        let (from, bytes) = (snapshot? + area.offset, area.pages.len());
        // SAFETY: replaces the area with a copy of it, in a process with one thread.
        unsafe {
            mremap_fixed(
                from as _,
                bytes,
                bytes,
                MremapFlags::MAYMOVE,
                area.pages.start as _,
            )
        }
        .map(drop)
    };
    if statics.areas.iter().try_for_each(replace).is_err() {
        let message = b"rushmem: no memory for a forked child's static variables\n";
        // SAFETY: ends the child before it can write its parent's.
        unsafe {
            libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
            libc::_exit(1);
        }
    }
    SHARED.store(ptr::null_mut(), Ordering::Release);
    // SAFETY: nothing in the child refers to the file any more.
    statics
        .file()
        .map(|file| unsafe { libc::close(file.as_raw_fd()) });
}

fn advise(statics: &Statics, advice: Advice) {
    for area in &statics.areas {
        // SAFETY: says only whether a child gets the area.
        let _ = unsafe { madvise(area.pages.start as _, area.pages.len(), advice) };
    }
}

fn snapshot(statics: &Statics) -> Result<usize, Errno> {
    let (access, lazily) = (
        ProtFlags::READ | ProtFlags::WRITE,
        MapFlags::PRIVATE | MapFlags::NORESERVE,
    );
    // SAFETY: the kernel picks addresses that are not in use.
    let copy =
        unsafe { mmap_anonymous(ptr::null_mut(), statics.bytes(), access, lazily) }?.cast::<u8>();
    for area in &statics.areas {
        let mut rest = area.offset..area.offset + area.pages.len();
        while let Some(data) = next_data(statics, &rest) {
            let source = (area.pages.start + (data.start - area.offset)) as *const u8;
            // SAFETY: a part of the area, and its place in the copy.
            unsafe { ptr::copy_nonoverlapping(source, copy.add(data.start), data.len()) };
            rest.start = data.end;
        }
    }
    Ok(copy as usize)
}

/// The first run in `range` of the file that is no hole. Reading a hole would fill it.
fn next_data(statics: &Statics, range: &Range<usize>) -> Option<Range<usize>> {
    let find = |what| seek(statics.file().ok_or(Errno::BADF)?, what).map(|at| at as usize);
    let start = match find(SeekFrom::Data(range.start as u64)) {
        Err(Errno::NXIO) => return None,
        found => found.unwrap_or(range.start),
    };
    let end = find(SeekFrom::Hole(start as u64)).map_or(range.end, |end| end.min(range.end));
    (start < end).then_some(start..end)
}
