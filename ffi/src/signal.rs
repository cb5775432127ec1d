//! Signals, alone and behind a put.

use rushmem::{Ctx, Signal, Sym, SymSlice};

use crate::call::Call;
use crate::constants::{SIGNAL_ADD, SIGNAL_SET};
use crate::failure::{fail, require_buffer};
use crate::rma::{bytes_of, local};
use crate::{wait, window};

fn signal(op: i32, value: u64) -> Option<Signal> {
    match op {
        SIGNAL_SET => Some(Signal::Set(value)),
        SIGNAL_ADD => Some(Signal::Add(value)),
        _ => None,
    }
}

#[inline(always)]
#[allow(clippy::too_many_arguments, reason = "the C routine's")]
pub unsafe fn put<T, const BLOCKS: bool>(
    call: Call,
    dest: *mut T,
    source: *const T,
    len: usize,
    cell: *mut u64,
    value: u64,
    op: i32,
    pe: i32,
) {
    let data = (dest.cast(), source.cast(), bytes_of::<T>(len));
    // SAFETY: the caller's promise.
    unsafe { put_bytes::<BLOCKS>(call, data, (cell, value, op), pe) }
}

#[inline(never)]
unsafe fn put_bytes<const BLOCKS: bool>(
    call: Call,
    (dest, source, bytes): (*mut u8, *const u8, usize),
    (cell, value, op): (*mut u64, u64, i32),
    pe: i32,
) {
    let start = |shmem: &Ctx, dest: SymSlice<u8>, cell: Sym<u64>, signal, pe| {
        // SAFETY: the caller's buffer, which it keeps until a quiet if the put does not block.
        unsafe {
            let source = local(source, bytes);
            match BLOCKS {
                true => shmem.put_signal(dest, source, cell, signal, pe),
                false => shmem
                    .nonblocking_unchecked()
                    .put_signal(dest, source, cell, signal, pe),
            }
        }
    };
    if let Some(cell) = window::get().find(cell, 1)
        && let Some((shmem, dest)) = call.mapped(dest, bytes, pe)
        && let Some(signal) = signal(op, value)
        && !source.is_null()
    {
        return start(&shmem, dest, cell.at(0), signal, pe as u32);
    }
    let (this, shmem, pe) = call.towards(pe);
    require_buffer("source", source, bytes);
    let signal = signal(op, value)
        .unwrap_or_else(|| fail!("sig_op is {op}, not SHMEM_SIGNAL_SET or SHMEM_SIGNAL_ADD"));
    start(
        &shmem,
        this.symmetric(dest, bytes),
        this.symmetric(cell, 1).at(0),
        signal,
        pe,
    );
}

#[inline(always)]
pub fn set(call: Call, cell: *mut u64, value: u64, pe: i32) {
    call.reach(
        cell,
        1,
        pe,
        #[inline(always)]
        move |shmem, cell, pe| shmem.signal(cell.at(0), Signal::Set(value), pe),
    );
}

#[inline(always)]
pub fn add(call: Call, cell: *mut u64, value: u64, pe: i32) {
    call.reach(
        cell,
        1,
        pe,
        #[inline(always)]
        move |shmem, cell, pe| shmem.signal(cell.at(0), Signal::Add(value), pe),
    );
}

pub fn signal_fetch(call: Call, cell: *const u64) -> u64 {
    let this = call.enter();
    this.shmem().signal_fetch(this.symmetric(cell, 1).at(0))
}

pub fn signal_wait_until(call: Call, cell: *mut u64, cmp: i32, value: u64) -> u64 {
    wait::awaited(call, cell, cmp, value)
}
