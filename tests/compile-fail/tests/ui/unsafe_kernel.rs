//! Launching an unsafe kernel is unsafe.

extern crate rushmem as rushmem_core;

/// # Safety
/// `address` is a writable byte.
#[rushmem::kernel]
unsafe fn poke(_: rushmem::Ctx, address: usize) {
    unsafe { (address as *mut u8).write(1) }
}

fn main() {
    let _ = poke(0);
}
