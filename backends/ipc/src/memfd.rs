//! Host memory that processes share.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::ptr;
use std::sync::atomic::{Ordering, fence};

use rushmem_core::BackendError;
use rushmem_core::device::{Memory, StreamId};
use rustix::fs::{MemfdFlags, ftruncate, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};
use sysinfo::System;

/// Sets the size of a memfd. The kernel would kill a process that goes past its limit for files.
pub(crate) fn resize(file: impl AsFd, bytes: usize) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if bytes as u64 > limit => Err(io::Error::other(format!(
            "shared memory counts as a file, and {bytes} bytes are more than `ulimit -f` allows"
        ))),
        _ => Ok(ftruncate(file, bytes as u64)?),
    }
}

/// Anonymous shared memory. A page takes room only once it is touched.
pub struct HostMemory {
    capacity: usize,
}

impl HostMemory {
    /// One PE's share of the machine's memory and swap, or of its container's. Past that, touching
    /// the heap would get the process killed, so allocation fails instead. `statics` bytes come on
    /// top, since a program may declare more than it uses.
    pub fn shared_by(pes: u32, statics: usize) -> Result<Self, BackendError> {
        let mut system = System::new().map_err(BackendError::new)?;
        system.refresh_memory();
        let memory = system
            .cgroup_limits()
            .map_or(system.total_memory(), |own| own.total_memory);
        Ok(Self {
            capacity: (memory + system.total_swap()) as usize / pes as usize + statics,
        })
    }
}

const LARGE_RANGE: usize = 64 << 20;
const RESERVED: MapFlags = MapFlags::PRIVATE.union(MapFlags::NORESERVE);

fn failed(what: &str, bytes: usize) -> impl FnOnce(rustix::io::Errno) -> BackendError {
    move |errno| {
        let reason = io::Error::from(errno);
        BackendError::new(format_args!("cannot {what} {bytes} bytes: {reason}"))
    }
}

// SAFETY: shared mappings of one memfd alias each other.
unsafe impl Memory for HostMemory {
    fn granularity(&self) -> usize {
        rustix::param::page_size()
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn starts_zeroed(&self) -> bool {
        true
    }

    fn reserve(&self, bytes: usize) -> Result<usize, BackendError> {
        // SAFETY: the kernel picks addresses that are not in use.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), bytes, ProtFlags::empty(), RESERVED) };
        Ok(start.map_err(failed("reserve addresses for", bytes))? as usize)
    }

    fn create(&self, bytes: usize) -> Result<i32, BackendError> {
        let file =
            memfd_create("rushmem heap", MemfdFlags::CLOEXEC).map_err(failed("allocate", bytes))?;
        resize(&file, bytes).map_err(BackendError::new)?;
        Ok(file.into_raw_fd())
    }

    unsafe fn map(&self, address: usize, bytes: usize, fd: i32) -> Result<(), BackendError> {
        let (access, place) = (
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::SHARED | MapFlags::FIXED,
        );
        // SAFETY: replaces a part of the caller's reservation, and the descriptor is open.
        let mapped = unsafe {
            mmap(
                address as _,
                bytes,
                access,
                place,
                BorrowedFd::borrow_raw(fd),
                0,
            )
        };
        // A forked child must not be able to write to its parent's heap, or keep it alive.
        // SAFETY: the range that was just mapped.
        let kept = mapped.and_then(|start| unsafe { madvise(start, bytes, Advice::LinuxDontFork) });
        kept.map_err(failed("map", bytes))
    }

    unsafe fn unmap(&self, address: usize, bytes: usize) {
        let place = RESERVED | MapFlags::FIXED;
        // SAFETY: nothing uses the range any more.
        let _ = unsafe { mmap_anonymous(address as _, bytes, ProtFlags::empty(), place) };
    }

    unsafe fn release(&self, address: usize, bytes: usize) {
        // SAFETY: the range is the caller's empty reservation.
        let _ = unsafe { munmap(address as _, bytes) };
    }

    fn allocate_on_host(&self, bytes: usize) -> Result<usize, BackendError> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks addresses that are not in use.
        let start = unsafe { mmap_anonymous(ptr::null_mut(), bytes, access, MapFlags::PRIVATE) };
        Ok(start.map_err(failed("allocate", bytes))? as usize)
    }

    unsafe fn free_on_host(&self, address: usize, bytes: usize) {
        // SAFETY: the caller's whole mapping.
        unsafe { self.release(address, bytes) }
    }

    unsafe fn copy(
        &self,
        _: StreamId,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<(), BackendError> {
        // SAFETY: the caller passes mapped ranges.
        unsafe { rushmem_core::transport::copy(to as _, from as _, bytes) };
        fence(Ordering::SeqCst);
        Ok(())
    }

    unsafe fn zero(&self, _: StreamId, to: usize, bytes: usize) -> Result<(), BackendError> {
        let (end, page) = (to + bytes, self.granularity());
        // Handing a large range back to the kernel zeroes it without making it resident.
        let hole = match bytes < LARGE_RANGE {
            true => end..end,
            false => to.next_multiple_of(page)..end - end % page,
        };
        // SAFETY: the three parts make up the caller's mapped range.
        unsafe {
            ptr::write_bytes(to as *mut u8, 0, hole.start - to);
            ptr::write_bytes(hole.end as *mut u8, 0, end - hole.end);
            if !hole.is_empty() {
                madvise(hole.start as _, hole.len(), Advice::LinuxRemove)
                    .map_err(failed("zero", bytes))?;
            }
        }
        Ok(())
    }
}
