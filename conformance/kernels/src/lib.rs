//! The test bodies of the conformance suite. Each runs unchanged as a host thread, on the simulator
//! and on GPUs. They are not a public interface.

#![no_std]
#![allow(missing_docs, reason = "the suite's cases say what each body checks")]

pub mod atomics;
pub mod contexts;
pub mod interpreter;
pub mod litmus;
pub mod locks;
pub mod reductions;
pub mod report;
pub mod step;
pub mod teams;
pub mod waits;

use rushmem_core::{KernelArg, SymSlice};

use crate::report::Report;

/// Who makes the calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(u32)]
pub enum Scope {
    Thread,
    Wave,
    Workgroup,
    Grid,
}

/// What every self-checking body gets.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Setup<'a> {
    pub scope: Scope,
    pub rounds: u64,
    /// [`WORDS`] zeros.
    pub words: SymSlice<'a, u64>,
    pub report: Report<'a>,
}

pub const WORDS: usize = 1024;

/// Defines a kernel that runs the generic function `$body` at the setup's scope.
macro_rules! scoped_kernel {
    ($name:ident = $body:ident) => {
        #[rushmem_core::kernel]
        pub fn $name(shmem: rushmem_core::Ctx, setup: $crate::Setup) {
            match setup.scope {
                $crate::Scope::Thread => $body(&shmem, setup),
                $crate::Scope::Wave => $body(&shmem.wave(), setup),
                $crate::Scope::Workgroup => $body(&shmem.workgroup(), setup),
                $crate::Scope::Grid => $body(&shmem.grid(), setup),
            }
        }
    };
}
pub(crate) use scoped_kernel;

/// The PEs before and after this one, in a ring.
#[inline(always)]
fn neighbours<G: rushmem_core::Group>(shmem: &rushmem_core::Ctx<G>) -> (u32, u32) {
    let (me, pes) = (shmem.my_pe(), shmem.n_pes());
    ((me + pes - 1) % pes, (me + 1) % pes)
}
