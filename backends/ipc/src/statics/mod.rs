//! The program's global and static variables, moved into memory that peers can map.
//!
//! They keep their addresses, and a heap maps the same pages a second time. So they are symmetric
//! wherever each PE's program was loaded, and need no other path than the heap's.

mod executable;
mod fork;
mod layout;

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::atomic::{AtomicPtr, Ordering};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};

use crate::memfd;

pub use self::executable::constant_ranges;
use self::layout::Area;

/// Null until they are shared, and again in a forked child.
static SHARED: AtomicPtr<Statics> = AtomicPtr::new(std::ptr::null_mut());

/// Variables of the program that are also a part of the heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Where this PE's program has them.
    pub address: usize,
    /// Their size.
    pub bytes: usize,
    /// Their distance from the start of the memory that holds them.
    pub offset: usize,
}

/// The writable data of the executable. That of shared libraries is not included.
pub struct Statics {
    file: File,
    /// Tells the file from another that has its descriptor, in a program that closes them all.
    inode: u64,
    areas: Vec<Area>,
}

impl Statics {
    /// Moves them on first use. Pages that were never touched stay so.
    ///
    /// # Safety
    /// No other thread writes one of them, or calls this, meanwhile.
    pub unsafe fn share() -> io::Result<&'static Self> {
        if let Some(statics) = Self::shared() {
            return Ok(statics);
        }
        fork::watch()?;
        let file = File::from(memfd_create("rushmem statics", MemfdFlags::CLOEXEC)?);
        let (inode, areas) = (file.metadata()?.ino(), layout::areas());
        let statics: &Self = Box::leak(Box::new(Self { file, inode, areas }));
        memfd::resize(&statics.file, statics.bytes())?;
        for area in &statics.areas {
            // SAFETY: the caller's promise.
            unsafe { statics.take_over(area) }?;
        }
        SHARED.store(std::ptr::from_ref(statics).cast_mut(), Ordering::Release);
        Ok(statics)
    }

    fn shared() -> Option<&'static Self> {
        // SAFETY: null, or leaked by `share`.
        unsafe { SHARED.load(Ordering::Acquire).as_ref() }
    }

    /// The size of the memory that holds them.
    pub fn bytes(&self) -> usize {
        self.areas.iter().map(|area| area.pages.len()).sum()
    }

    /// Where they are, with offsets into that memory.
    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.areas.iter().map(|area| Segment {
            address: area.variables.start,
            bytes: area.variables.len(),
            offset: area.offset_of(area.variables.start),
        })
    }

    /// That memory, made at least `bytes` long.
    pub fn descriptor(&self, bytes: usize) -> io::Result<BorrowedFd<'_>> {
        let file = self.file().ok_or_else(|| {
            io::Error::other("the program has closed the descriptor of its static variables")
        })?;
        memfd::resize(file, bytes.max(self.bytes()))?;
        Ok(file.as_fd())
    }

    fn file(&self) -> Option<&File> {
        let is_ours = self.file.metadata().is_ok_and(|it| it.ino() == self.inode);
        is_ours.then_some(&self.file)
    }

    /// Writes no variable between the copy and the mapping: in a static library, that goes for this
    /// crate's own too.
    unsafe fn take_over(&self, area: &Area) -> io::Result<()> {
        for page in area.pages_in_use() {
            // SAFETY: a page of the area, which nothing changes meanwhile.
            let data = unsafe { bytes_of(&page) };
            if data.iter().fold(0, |any, byte| any | byte) != 0 {
                self.file
                    .write_all_at(data, area.offset_of(page.start) as u64)?;
            }
        }
        let (start, bytes) = (area.pages.start as _, area.pages.len());
        let (access, place) = (
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::SHARED | MapFlags::FIXED,
        );
        // SAFETY: replaces the area with the same contents.
        unsafe {
            mmap(start, bytes, access, place, &self.file, area.offset as u64)?;
            Ok(madvise(start, bytes, Advice::LinuxDontFork)?)
        }
    }
}

/// # Safety
/// The addresses are readable, and do not change while the slice is used.
unsafe fn bytes_of<'a>(addresses: &Range<usize>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts(addresses.start as *const u8, addresses.len()) }
}
