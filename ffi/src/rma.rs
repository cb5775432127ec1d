//! Puts and gets. Arrays move as bytes, so they need no alignment.

use std::ptr;

use bytemuck::Pod;
use rushmem::{Cells, Ctx, SymSlice};

use crate::call::Call;
use crate::constant_data;
use crate::failure::require_buffer;

/// The bytes of `len` elements. A size that overflows becomes one that no memory has.
#[inline(always)]
pub fn bytes_of<T>(len: usize) -> usize {
    len.saturating_mul(size_of::<T>())
}

/// The caller's buffer, which the core may read or write.
#[inline(always)]
pub unsafe fn local<T: Pod>(start: *const T, len: usize) -> Cells<'static, T> {
    // SAFETY: the caller's buffer, to which C holds no reference.
    unsafe { Cells::from_raw_parts(start.cast_mut(), len) }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn p<T: Pod>(call: Call, dest: *mut T, value: T, pe: i32) {
    call.reach(
        dest,
        1,
        pe,
        #[inline(always)]
        move |shmem, dest, pe| shmem.p(dest.at(0), value, pe),
    );
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub fn g<T: Pod>(call: Call, source: *const T, pe: i32) -> T {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly<T: Pod>(source: *const T, pe: i32, call: Call) -> T {
        let (this, shmem, pe) = call.towards(pe);
        match this.find(source, 1) {
            // SAFETY: readable memory, and any bits are a `T`.
            None if constant_data::holds(source.cast(), size_of::<T>()) => unsafe {
                source.read_unaligned()
            },
            _ => shmem.g(this.symmetric(source, 1).at(0), pe),
        }
    }
    match call.mapped(source, 1, pe) {
        Some((shmem, source)) => shmem.g(source.at(0), pe as u32),
        None => slowly(source, pe, call),
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn put<T, const BLOCKS: bool>(
    call: Call,
    dest: *mut T,
    source: *const T,
    len: usize,
    pe: i32,
) {
    #[inline(always)]
    unsafe fn start<const BLOCKS: bool>(
        shmem: &Ctx,
        dest: SymSlice<u8>,
        source: *const u8,
        pe: u32,
    ) {
        // SAFETY: the caller's buffer, which it keeps until a quiet if the put does not block.
        unsafe {
            let source = local(source, dest.len());
            match BLOCKS {
                true => shmem.put(dest, source, pe),
                false => shmem.nonblocking_unchecked().put(dest, source, pe),
            }
        }
    }
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn slowly<const BLOCKS: bool>(
        dest: *mut u8,
        source: *const u8,
        bytes: usize,
        pe: i32,
        call: Call,
    ) {
        let (this, shmem, pe) = call.towards(pe);
        require_buffer("source", source, bytes);
        // SAFETY: the caller's promise.
        unsafe { start::<BLOCKS>(&shmem, this.symmetric(dest, bytes), source, pe) }
    }
    let (dest, source, bytes) = (dest.cast::<u8>(), source.cast::<u8>(), bytes_of::<T>(len));
    // SAFETY: the caller's promise.
    unsafe {
        match call.mapped(dest, bytes, pe) {
            Some((shmem, dest)) if !source.is_null() => {
                start::<BLOCKS>(&shmem, dest, source, pe as u32)
            }
            _ => slowly::<BLOCKS>(dest, source, bytes, pe, call),
        }
    }
}

#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn get<T, const BLOCKS: bool>(
    call: Call,
    dest: *mut T,
    source: *const T,
    len: usize,
    pe: i32,
) {
    #[inline(always)]
    unsafe fn start<const BLOCKS: bool>(shmem: &Ctx, dest: *mut u8, source: SymSlice<u8>, pe: u32) {
        // SAFETY: the caller's buffer, which it keeps until a quiet if the get does not block.
        unsafe {
            let dest = local(dest, source.len());
            match BLOCKS {
                true => shmem.get(dest, source, pe),
                false => shmem.nonblocking_unchecked().get(dest, source, pe),
            }
        }
    }
    #[cold]
    #[inline(never)]
    unsafe extern "C" fn slowly<const BLOCKS: bool>(
        dest: *mut u8,
        source: *const u8,
        bytes: usize,
        pe: i32,
        call: Call,
    ) {
        let (this, shmem, pe) = call.towards(pe);
        require_buffer("dest", dest, bytes);
        // SAFETY: the caller's promise, and constants are readable.
        unsafe {
            match this.find(source, bytes) {
                None if constant_data::holds(source, bytes) => ptr::copy(source, dest, bytes),
                _ => start::<BLOCKS>(&shmem, dest, this.symmetric(source, bytes), pe),
            }
        }
    }
    let (dest, source, bytes) = (dest.cast::<u8>(), source.cast::<u8>(), bytes_of::<T>(len));
    // SAFETY: the caller's promise.
    unsafe {
        match call.mapped(source, bytes, pe) {
            Some((shmem, source)) if !dest.is_null() => {
                start::<BLOCKS>(&shmem, dest, source, pe as u32)
            }
            _ => slowly::<BLOCKS>(dest, source, bytes, pe, call),
        }
    }
}
