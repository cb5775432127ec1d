//! The parts of the running executable, as the loader has laid them out.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;

use libc::{Elf64_Phdr, PF_W, PT_GNU_RELRO, PT_LOAD, dl_phdr_info};

/// Its program headers, each with the addresses that it describes.
pub(super) fn parts() -> Vec<(Elf64_Phdr, Range<usize>)> {
    unsafe extern "C" fn first(object: *mut dl_phdr_info, _: usize, out: *mut c_void) -> c_int {
        // SAFETY: the loader describes an object and its headers, and `out` is the vector below.
        unsafe {
            let object = &*object;
            let headers = slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            *out.cast() = Vec::from_iter(headers.iter().map(|&header| {
                let start = (object.dlpi_addr + header.p_vaddr) as usize;
                (header, start..start + header.p_memsz as usize)
            }));
        }
        1
    }
    let mut parts = Vec::<(Elf64_Phdr, Range<usize>)>::new();
    // SAFETY: the callback stops at the first object, which is the executable.
    unsafe { libc::dl_iterate_phdr(Some(first), (&raw mut parts).cast()) };
    parts
}

/// The addresses of the executable's constants, which are the same on every PE.
pub fn constant_ranges() -> Vec<Range<usize>> {
    let is_constant = |it: &Elf64_Phdr| {
        it.p_type == PT_GNU_RELRO || (it.p_type == PT_LOAD && it.p_flags & PF_W == 0)
    };
    let constants = parts()
        .into_iter()
        .filter(|(header, _)| is_constant(header));
    constants.map(|(_, range)| range).collect()
}
