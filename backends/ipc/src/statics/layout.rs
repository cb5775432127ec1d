//! Where the executable's writable data is, and which of its pages hold anything.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::param::page_size;

/// The pages that one read of the page map covers.
const PAGES_AT_ONCE: usize = 8192;

/// In an entry of the page map: the page is in memory, or in swap.
const IN_USE: u64 = 0b11 << 62;

/// One writable segment, without the part that the loader makes read-only.
pub(super) struct Area {
    pub(super) variables: Range<usize>,
    pub(super) pages: Range<usize>,
    /// The end of the variables that do not start as zeros.
    initialised: usize,
    /// Where its pages are when those of all areas are packed together.
    pub(super) offset: usize,
}

pub(super) fn areas() -> Vec<Area> {
    let parts = super::executable::parts();
    let of_type = |kind| parts.iter().filter(move |(it, _)| it.p_type == kind);
    let (page, mut areas, mut offset) = (page_size(), Vec::new(), 0);
    for (header, span) in of_type(libc::PT_LOAD).filter(|(it, _)| it.p_flags & libc::PF_W != 0) {
        let mut variables = span.clone();
        let initialised = variables.start + header.p_filesz as usize;
        for (_, read_only) in of_type(libc::PT_GNU_RELRO) {
            if variables.contains(&read_only.start) {
                variables.start = read_only.end;
            }
        }
        if !variables.is_empty() {
            let pages = variables.start / page * page..variables.end.next_multiple_of(page);
            let bytes = pages.len();
            areas.push(Area {
                variables,
                pages,
                initialised,
                offset,
            });
            offset += bytes;
        }
    }
    areas
}

impl Area {
    pub(super) fn offset_of(&self, address: usize) -> usize {
        self.offset + (address - self.pages.start)
    }

    /// All pages but those that the kernel says were never touched.
    pub(super) fn pages_in_use(&self) -> Vec<Range<usize>> {
        let (page, map) = (page_size(), File::open("/proc/self/pagemap"));
        let (mut entries, mut in_use) = (vec![[0; 8]; PAGES_AT_ONCE], Vec::new());
        for first in self.pages.clone().step_by(PAGES_AT_ONCE * page) {
            let entries = &mut entries[..PAGES_AT_ONCE.min((self.pages.end - first) / page)];
            let place = (first / page * 8) as u64;
            let read = |map: &File| map.read_exact_at(entries.as_flattened_mut(), place).is_ok();
            let is_known = map.as_ref().is_ok_and(read);
            for (start, &entry) in (first..).step_by(page).zip(&*entries) {
                if !is_known || start < self.initialised || u64::from_ne_bytes(entry) & IN_USE != 0
                {
                    in_use.push(start..start + page);
                }
            }
        }
        in_use
    }
}
