//! The executable's constants. They are the same on every PE, so reading a peer's needs no peer.

use std::ops::Range;
use std::slice;
use std::sync::LazyLock;

use libc::{PF_W, PT_GNU_RELRO, PT_LOAD, c_int, c_void, dl_phdr_info};

static RANGES: LazyLock<Vec<Range<usize>>> = LazyLock::new(|| {
    let mut ranges = Vec::new();
    // SAFETY: `list` gets the vector that it expects.
    unsafe { libc::dl_iterate_phdr(Some(list), (&raw mut ranges).cast()) };
    ranges
});

/// Lists the read-only parts of the first object, which is the executable, and stops there.
unsafe extern "C" fn list(object: *mut dl_phdr_info, _: usize, ranges: *mut c_void) -> c_int {
    // SAFETY: the loader describes an object, and `RANGES` passes its vector.
    let (base, headers, ranges) = unsafe {
        let object = &*object;
        let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        (
            object.dlpi_addr,
            headers,
            &mut *ranges.cast::<Vec<Range<usize>>>(),
        )
    };
    for header in headers {
        if header.p_type == PT_GNU_RELRO || (header.p_type == PT_LOAD && header.p_flags & PF_W == 0)
        {
            let start = (base + header.p_vaddr) as usize;
            ranges.push(start..start + header.p_memsz as usize);
        }
    }
    1
}

/// Whether all `bytes` at `start` are constant.
#[cold]
pub fn holds(start: *const u8, bytes: usize) -> bool {
    let start = start.addr();
    (RANGES.iter()).any(|range| range.contains(&start) && bytes <= range.end - start)
}
