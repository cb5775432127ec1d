//! Lanes of an NVIDIA GPU, from Turing on.

use core::arch::{asm, global_asm};

use crate::LaneMask;

// Intrinsics rather than assembly, so that LLVM knows that they are convergent.
unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"]
    pub(super) safe fn thread_index() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.x"]
    pub(super) safe fn workgroup_size() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.x"]
    pub(super) safe fn workgroup_index() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.x"]
    pub(super) safe fn workgroup_count() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.laneid"]
    pub(super) safe fn lane_id() -> u32;
    #[link_name = "llvm.nvvm.activemask"]
    safe fn activemask() -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(mask: u32, predicate: bool) -> u32;
    #[link_name = "llvm.nvvm.vote.all.sync"]
    safe fn vote_all(mask: u32, predicate: bool) -> bool;
    #[link_name = "llvm.nvvm.vote.uni.sync"]
    safe fn vote_uniform(mask: u32, predicate: bool) -> bool;
    #[link_name = "llvm.nvvm.match.any.sync.i64"]
    safe fn match_any(mask: u32, value: u64) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.idx.i32"]
    safe fn shfl_idx(mask: u32, value: u32, lane: u32, clamp: u32) -> u32;
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn bar_warp(mask: u32);
}

global_asm!(".extern .shared .align 16 .b8 rushmem_workgroup_memory[];");

#[inline(always)]
pub(super) fn wave_size() -> u32 {
    32
}

#[inline(always)]
pub(super) fn active_mask() -> LaneMask {
    let mask = activemask();
    // SAFETY: the caller is active. Knowing so, LLVM does the mask's arithmetic in 32 bits.
    unsafe { core::hint::assert_unchecked(mask != 0) };
    LaneMask(mask.into())
}

#[inline(always)]
pub(super) fn ballot(mask: LaneMask, predicate: bool) -> LaneMask {
    LaneMask(vote_ballot(mask.0 as u32, predicate).into())
}

#[inline(always)]
pub(super) fn all(mask: LaneMask, predicate: bool) -> bool {
    vote_all(mask.0 as u32, predicate)
}

#[inline(always)]
pub(super) fn agree(mask: LaneMask, predicate: bool) -> bool {
    vote_uniform(mask.0 as u32, predicate)
}

#[inline(always)]
pub(super) fn matching(mask: LaneMask, word: u64) -> Option<LaneMask> {
    Some(LaneMask(match_any(mask.0 as u32, word).into()))
}

#[inline(always)]
pub(super) fn shuffle(mask: LaneMask, value: u32, from: u32) -> u32 {
    shfl_idx(mask.0 as u32, value, from, wave_size() - 1)
}

#[inline(always)]
pub(super) fn sync_wave(mask: LaneMask) {
    bar_warp(mask.0 as u32);
}

// Neither barrier is `.aligned`, so each stays right when a wave reaches it in pieces.

#[inline(always)]
pub(super) fn sync_workgroup() {
    // SAFETY: a barrier accesses nothing. Without `nomem`, it holds the compiler back too.
    unsafe { asm!("barrier.sync 0;", options(nostack)) }
}

#[inline(always)]
pub(super) fn count_workgroup(predicate: bool) -> u32 {
    let count: u32;
    // SAFETY: a barrier accesses nothing. Without `nomem`, it holds the compiler back too.
    unsafe {
        asm!(
            "{{ .reg .pred vote; setp.ne.u32 vote, {}, 0; barrier.red.popc.u32 {}, 0, vote; }}",
            in(reg32) u32::from(predicate),
            out(reg32) count,
            options(nostack),
        );
    }
    count
}

#[inline(always)]
pub(super) fn workgroup_memory() -> usize {
    let address: usize;
    // SAFETY: only computes the address of the array declared above.
    unsafe {
        asm!(
            "cvta.shared.u64 {}, rushmem_workgroup_memory;",
            out(reg64) address,
            options(pure, nomem, nostack),
        );
    }
    address
}

/// Nanoseconds. Unlike `%clock64`, it is common to all multiprocessors and ignores clock boost.
#[inline(always)]
pub(super) fn clock() -> u64 {
    let now: u64;
    // SAFETY: reads a special register.
    unsafe { asm!("mov.u64 {}, %globaltimer;", out(reg64) now, options(nostack)) }
    now
}

/// Sleeps for about a microsecond.
#[inline(always)]
pub(super) fn doze() {
    // SAFETY: touches no memory.
    unsafe { asm!("nanosleep.u32 1000;", options(nostack)) }
}

/// Sleeps for about a millisecond.
#[inline(always)]
pub(super) fn nap() {
    // SAFETY: touches no memory.
    unsafe { asm!("nanosleep.u32 1000000;", options(nostack)) }
}

#[inline(always)]
pub(super) fn trap() -> ! {
    // SAFETY: ends the kernel.
    unsafe { asm!("trap;", options(noreturn, nostack)) }
}
