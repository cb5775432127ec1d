//! Lanes of an AMD GPU, with waves of 32 or 64.

use core::arch::amdgpu;
use core::intrinsics::gpu::amdgpu_dispatch_ptr;

use super::Dispatch;
use crate::LaneMask;
use crate::device::RESERVED_WORKGROUP_BYTES;

pub(super) use amdgpu::{
    wavefrontsize as wave_size, workgroup_id_x as workgroup_index, workitem_id_x as thread_index,
};

// Defined in amdgpu.ll.
unsafe extern "C" {
    safe fn rushmem_workgroup_memory() -> *mut u8;
    safe fn rushmem_sync_workgroup();
    safe fn rushmem_sync_wave();
}

#[inline(always)]
fn dispatch() -> &'static Dispatch {
    // SAFETY: every kernel has a dispatch packet, which outlives it.
    unsafe { &*amdgpu_dispatch_ptr().cast() }
}

#[inline(always)]
pub(super) fn workgroup_size() -> u32 {
    dispatch().workgroup_size[0].into()
}

#[inline(always)]
pub(super) fn workgroup_count() -> u32 {
    dispatch().grid_size[0] / workgroup_size().max(1)
}

#[inline(always)]
pub(super) fn lane_id() -> u32 {
    amdgpu::mbcnt_hi(!0, amdgpu::mbcnt_lo(!0, 0))
}

#[inline(always)]
pub(super) fn active_mask() -> LaneMask {
    LaneMask(amdgpu::ballot(true))
}

#[inline(always)]
pub(super) fn ballot(mask: LaneMask, predicate: bool) -> LaneMask {
    LaneMask(amdgpu::ballot(predicate) & mask.0)
}

#[inline(always)]
pub(super) fn all(mask: LaneMask, predicate: bool) -> bool {
    ballot(mask, !predicate).is_empty()
}

#[inline(always)]
pub(super) fn agree(mask: LaneMask, predicate: bool) -> bool {
    all(mask, predicate) | all(mask, !predicate)
}

/// There is no instruction that finds the lanes with equal words.
#[inline(always)]
pub(super) fn matching(_mask: LaneMask, _word: u64) -> Option<LaneMask> {
    None
}

#[inline(always)]
pub(super) fn shuffle(_mask: LaneMask, value: u32, from: u32) -> u32 {
    // SAFETY: the instruction touches no memory; it addresses lanes in steps of four bytes.
    unsafe { amdgpu::ds_bpermute(from * 4, value) }
}

#[inline(always)]
pub(super) fn sync_wave(_mask: LaneMask) {
    rushmem_sync_wave();
}

#[inline(always)]
pub(super) fn sync_workgroup() {
    rushmem_sync_workgroup();
}

/// There is no counting barrier in hardware, so waves pass their counts through workgroup memory.
#[inline(always)]
pub(super) fn count_workgroup(predicate: bool) -> u32 {
    const MOST_WAVES: usize = 32;
    let counts = (workgroup_memory() + RESERVED_WORKGROUP_BYTES - MOST_WAVES) as *mut u8;
    let votes = amdgpu::ballot(predicate).count_ones() as u8;
    let wave = thread_index() / wave_size();
    // SAFETY: the last reserved bytes belong to this function, one for each wave.
    unsafe { counts.add(wave as usize).write_volatile(votes) };
    sync_workgroup();
    let total = (0..workgroup_size().div_ceil(wave_size()))
        // SAFETY: as above.
        .map(|wave| u32::from(unsafe { counts.add(wave as usize).read_volatile() }))
        .sum();
    sync_workgroup();
    total
}

#[inline(always)]
pub(super) fn workgroup_memory() -> usize {
    rushmem_workgroup_memory() as usize
}

#[inline(always)]
pub(super) fn clock() -> u64 {
    unsafe extern "C" {
        // The constant-rate counter, whichever instruction reads it on this chip.
        #[link_name = "llvm.readsteadycounter"]
        safe fn steady_counter() -> u64;
    }
    steady_counter()
}

/// Completes a fence. On CDNA, LLVM 22 starts the write-back of the L2 cache and then drops the wait
/// for it, so that a flag could reach a peer before its data.
#[inline(always)]
pub(super) fn await_write_back() {
    unsafe extern "C" {
        #[link_name = "llvm.amdgcn.s.waitcnt"]
        safe fn await_counters(most_outstanding: i32);
    }
    if wave_size() == 64 {
        await_counters(0);
        core::sync::atomic::fence(core::sync::atomic::Ordering::Acquire);
    }
}

/// Sleeps for about a microsecond.
#[inline(always)]
pub(super) fn doze() {
    amdgpu::s_sleep::<32>();
}

/// Sleeps for about a millisecond.
#[inline(always)]
pub(super) fn nap() {
    for _ in 0..256 {
        amdgpu::s_sleep::<127>();
    }
}

#[inline(always)]
pub(super) fn trap() -> ! {
    core::intrinsics::abort()
}
