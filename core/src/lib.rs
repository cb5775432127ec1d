//! SHMEM for host threads and GPU kernels, from one source, without `std` or `alloc`.
//!
//! Every operation is a method of [`Ctx`]. A kernel is a function marked [`kernel`] that gets one:
//!
//! ```
//! use rushmem_core::{Cmp, Ctx, Sym, kernel};
//!
//! /// Passes a token to the next PE and waits for the previous PE's.
//! #[kernel]
//! pub fn ring(shmem: Ctx, token: Sym<u32>) {
//!     shmem.p(token, 1, (shmem.my_pe() + 1) % shmem.n_pes());
//!     shmem.wait_until(token, Cmp::Eq, 1);
//! }
//! ```
//!
//! The `rushmem` crate starts a job, allocates symmetric memory and launches kernels. Backends
//! implement [`transport::Transport`] or [`device::Device`].

#![no_std]
#![cfg_attr(
    any(target_arch = "nvptx64", target_arch = "amdgpu"),
    feature(allow_internal_unstable, link_llvm_intrinsics),
    allow(internal_features)
)]
#![cfg_attr(
    target_arch = "nvptx64",
    feature(asm_experimental_arch, abi_unadjusted)
)]
#![cfg_attr(
    target_arch = "amdgpu",
    feature(stdarch_amdgpu, core_intrinsics, gpu_intrinsics)
)]

extern crate self as rushmem_core;

mod active_set;
mod arch;
mod atomic;
mod call;
mod cells;
mod chunk;
mod collective;
mod combine;
mod context;
mod control;
mod copy;
#[doc(hidden)]
pub mod cpu;
mod ctx;
pub mod device;
mod direct;
mod element;
mod error;
pub mod fault;
mod group;
#[doc(hidden)]
pub mod guest;
mod host_copy;
mod lanes;
mod lock;
mod long_wait;
mod mask;
mod matrix;
mod nonblocking;
#[doc(hidden)]
pub mod observe;
mod order;
#[doc(hidden)]
pub mod proxy;
mod reduction;
mod rma;
mod route;
mod signal;
mod split;
mod strategy;
mod strided;
mod sym;
mod team;
pub mod transport;
mod turn;
mod wait;
mod watch;

#[doc(hidden)]
pub use active_set::ActiveSet;
pub use bytemuck::{Pod, Zeroable};
pub use call::{Call, KernelArg};
pub use cells::Cells;
pub use collective::Extent;
pub use context::{CtxError, CtxOptions, OwnedCtx};
pub use ctx::Ctx;
pub use element::{Atomic, AtomicInt, Scalar};
pub use error::BackendError;
pub use group::{Grid, Group, Thread, Wave, Workgroup};
pub use half::{bf16, f16};
pub use lock::Lock;
pub use mask::LaneMask;
pub use matrix::Matrix;
pub use nonblocking::Nonblocking;
pub use reduction::{
    And, AnyReduction, Complex, Max, Min, Or, Product, Reduction, StandardReduction, Sum, Xor,
};
pub use rma::{Dest, Source};
pub use signal::Signal;
pub use split::TeamError;
pub use strategy::{Block, Private, Strategy};
pub use strided::Strides;
pub use sym::{Sym, SymSlice};
pub use team::Team;
pub use transport::Session;
pub use wait::Cmp;
pub use watch::{ByIndex, Watch};

/// The first parameter is the calling thread's [`Ctx`]; the others are [`KernelArg`]s.
///
/// On the host the function loses its first parameter and returns a [`Call`], ready to launch. On
/// a GPU it becomes an entry point of the same name, so names must be unique within a crate. That
/// crate depends on `rushmem-core`, even if it takes this macro from `rushmem`.
pub use rushmem_macros::kernel;

/// The type needs `#[repr(C)]` or an integer `repr`, and its fields must be [`KernelArg`]s.
pub use rushmem_macros::KernelArg;

/// What the macros and `rushmem-build` need. Not a public interface.
#[doc(hidden)]
pub mod __private {
    pub use crate::arch::exported::*;
    pub use crate::arch::{AMDGPU_SUPPORT_IR, Dispatch};
    pub use crate::call::{Pack, signature};
    pub use crate::proxy::courier::count_exit;
}
