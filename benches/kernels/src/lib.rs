//! The five reference kernels, and others that time single calls. `rushmem-bench` launches them and
//! checks what they leave.

#![no_std]

pub mod amo;
pub mod atomic_bw;
pub mod operations;
pub mod ping_pong;
pub mod sync_count;
pub mod wave;

use rushmem_core::{Ctx, KernelArg, SymSlice};

/// How often a kernel repeats its work.
#[derive(Clone, Copy, Debug, KernelArg)]
#[repr(C)]
pub struct Rounds {
    /// Warm-up rounds.
    pub skip: u32,
    /// Timed rounds.
    pub timed: u32,
}

impl Rounds {
    /// All rounds.
    #[inline(always)]
    pub fn total(self) -> u32 {
        self.skip + self.timed
    }
}

/// A start and an end on the device's clock, for each workgroup.
pub type Clocks<'a> = SymSlice<'a, [u64; 2]>;

/// Records the time since `start` for the workgroup. Only its first thread's counts.
#[inline(always)]
fn stop_clock(shmem: &Ctx, clocks: Clocks, start: u64) {
    if shmem.thread_index() == 0 {
        let end = shmem.clock();
        shmem
            .local(clocks)
            .set(shmem.workgroup_index(), [start, end]);
    }
}
