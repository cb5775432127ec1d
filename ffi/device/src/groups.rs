//! What a thread, a wave or a workgroup can call: transfers, all on bytes, and barriers. A kernel
//! is done with its local buffers on return, so the non-blocking routines are the same.

use rushmem_core::guest::{ctx, element, state};
use rushmem_core::{Cells, SymSlice};

use super::queries::{checked, team};
use crate::arguments::{signal, strides};

#[inline(always)]
pub(super) fn symmetric(start: usize, bytes: usize) -> SymSlice<'static, u8> {
    ctx().symmetric(start as *const u8, bytes)
}

/// # Safety
/// The caller's buffer is that long.
#[inline(always)]
unsafe fn local(start: usize, bytes: usize) -> Cells<'static, u8> {
    // SAFETY: the caller's promise.
    unsafe { Cells::from_raw_parts(start as *mut u8, bytes) }
}

/// Exports a strided transfer. It is a call, to spare the kernel's registers, but for a workgroup's
/// words to a mapped PE: those need few, and the call would save and restore more than it moves.
macro_rules! strided {
    ($name:ident $group:ident $is_inlined:literal |$dest:ident, $source:ident, $strides:pat_param, $pe:ident| $body:block) => {
        export! {[$name _ $group](
            dest: usize,
            source: usize,
            dst: isize,
            sst: isize,
            count: usize,
            size: usize,
            pe: u32,
        ) {
            #[inline(always)]
            fn work($dest: usize, $source: usize, steps: (isize, isize), count: usize, size: usize, $pe: u32) {
                let $strides = checked(strides(steps, size, count));
                $body
            }

            #[inline(never)]
            fn apart(dest: usize, source: usize, steps: (isize, isize), count: usize, size: usize, pe: u32) {
                work(dest, source, steps, count, size, pe)
            }

            let is_near = $is_inlined && state().maps(pe);
            match size {
                4 if is_near => work(dest, source, (dst, sst), count, 4, pe),
                8 if is_near => work(dest, source, (dst, sst), count, 8, pe),
                _ => apart(dest, source, (dst, sst), count, size, pe),
            }
        }}
    };
}

macro_rules! for_groups {
    ($($group:ident $is_workgroup:literal),*) => {$(export! {
        [put _ $group](dest: usize, source: usize, count: usize, size: usize, pe: u32) {
            let bytes = count.saturating_mul(size);
            // SAFETY: the caller's buffer.
            let source = unsafe { local(source, bytes) };
            ctx()
                .$group()
                .put(symmetric(dest, bytes), source, pe);
        }

        [get _ $group](dest: usize, source: usize, count: usize, size: usize, pe: u32) {
            let bytes = count.saturating_mul(size);
            // SAFETY: the caller's buffer.
            let dest = unsafe { local(dest, bytes) };
            ctx()
                .$group()
                .get(dest, symmetric(source, bytes), pe);
        }

        [put_signal _ $group](
            dest: usize,
            source: usize,
            count: usize,
            size: usize,
            cell: usize,
            value: u64,
            op: u32,
            pe: u32,
        ) {
            let (bytes, signal) = (count.saturating_mul(size), checked(signal(op, value)));
            // SAFETY: the caller's buffer.
            let source = unsafe { local(source, bytes) };
            ctx()
                .$group()
                .put_signal(symmetric(dest, bytes), source, element(cell), signal, pe);
        }

        [signal_fetch _ $group](cell: usize) -> u64 {
            ctx().$group().signal_fetch(element(cell))
        }

        [barrier _ $group](handle: u32) {
            ctx().$group().barrier(team(handle));
        }

        [sync _ $group](handle: u32) {
            ctx().$group().sync(team(handle));
        }
    }

    strided!(iput $group $is_workgroup |dest, source, (strides, to, from), pe| {
        // SAFETY: the caller's buffer.
        let source = unsafe { local(source, from) };
        ctx().$group().put_strided(symmetric(dest, to), source, strides, pe);
    });

    strided!(iget $group $is_workgroup |dest, source, (strides, to, from), pe| {
        // SAFETY: the caller's buffer.
        let dest = unsafe { local(dest, to) };
        ctx().$group().get_strided(dest, symmetric(source, from), strides, pe);
    });)*};
}

for_groups!(thread false, wave false, workgroup true);
