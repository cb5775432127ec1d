//! What a thread, a wave or a workgroup can call: transfers and collectives, all on bytes. A kernel
//! is done with its local buffers on return, so the non-blocking routines are the same.

use rushmem_core::guest::{ctx, element};
use rushmem_core::{Cells, Reduction, SymSlice};

use super::queries::{checked, team};
use crate::arguments::{signal, strides};

#[inline(always)]
fn symmetric(start: usize, bytes: usize) -> SymSlice<'static, u8> {
    ctx().symmetric(start as *const u8, bytes)
}

/// # Safety
/// The caller's buffer is that long.
#[inline(always)]
unsafe fn local(start: usize, bytes: usize) -> Cells<'static, u8> {
    // SAFETY: the caller's promise.
    unsafe { Cells::from_raw_parts(start as *mut u8, bytes) }
}

/// # Safety
/// `how` is what the header has for a reduction.
#[inline(always)]
unsafe fn reduction(how: u32) -> impl Reduction<u8> {
    cfg_select! {
        target_arch = "nvptx64" => rushmem_core::guest::Linked(how),
        // SAFETY: the caller's promise.
        _ => unsafe { rushmem_core::AnyReduction::from_bits(how) },
    }
}

macro_rules! for_groups {
    ($($group:ident)*) => {$(export! {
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
    export_apart! {
        [iput _ $group](
            dest: usize,
            source: usize,
            dst: isize,
            sst: isize,
            count: usize,
            size: usize,
            pe: u32,
        ) {
            let (strides, to, from) = checked(strides((dst, sst), size, count));
            // SAFETY: the caller's buffer.
            let source = unsafe { local(source, from) };
            ctx().$group().put_strided(
                symmetric(dest, to),
                source,
                strides,
                pe,
            );
        }

        [iget _ $group](
            dest: usize,
            source: usize,
            dst: isize,
            sst: isize,
            count: usize,
            size: usize,
            pe: u32,
        ) {
            let (strides, to, from) = checked(strides((dst, sst), size, count));
            // SAFETY: the caller's buffer.
            let dest = unsafe { local(dest, to) };
            ctx().$group().get_strided(
                dest,
                symmetric(source, from),
                strides,
                pe,
            );
        }

        [broadcast _ $group](
            handle: u32,
            dest: usize,
            source: usize,
            count: usize,
            size: usize,
            root: u32,
        ) {
            let bytes = count.saturating_mul(size);
            ctx().$group().broadcast(
                team(handle),
                symmetric(dest, bytes),
                symmetric(source, bytes),
                root,
            );
        }

        [fcollect _ $group](handle: u32, dest: usize, source: usize, count: usize, size: usize) {
            let (team, each) = (team(handle), count.saturating_mul(size));
            let all = each.saturating_mul(team.n_pes() as usize);
            ctx()
                .$group()
                .fcollect(team, symmetric(dest, all), symmetric(source, each));
        }

        [alltoall _ $group](handle: u32, dest: usize, source: usize, count: usize, size: usize) {
            let team = team(handle);
            let all = count
                .saturating_mul(size)
                .saturating_mul(team.n_pes() as usize);
            ctx()
                .$group()
                .alltoall(team, symmetric(dest, all), symmetric(source, all));
        }

        [reduce _ $group](
            how: u32,
            handle: u32,
            dest: usize,
            source: usize,
            count: usize,
            size: usize,
        ) {
            // SAFETY: the header passes it.
            let (op, bytes) = (unsafe { reduction(how) }, count.saturating_mul(size));
            ctx().$group().reduce(
                team(handle),
                op,
                symmetric(dest, bytes),
                symmetric(source, bytes),
            );
        }

        [reducescatter _ $group](
            how: u32,
            handle: u32,
            dest: usize,
            source: usize,
            count: usize,
            size: usize,
        ) {
            // SAFETY: the header passes it.
            let op = unsafe { reduction(how) };
            let (team, each) = (team(handle), count.saturating_mul(size));
            let all = each.saturating_mul(team.n_pes() as usize);
            ctx()
                .$group()
                .reduce_scatter(team, op, symmetric(dest, each), symmetric(source, all));
        }
    })*};
}

for_groups!(thread wave workgroup);
