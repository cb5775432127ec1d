//! Everything that differs between the CPU, NVIDIA and AMD.
//!
//! Each target supplies the same three things:
//! - [`Lane`], the calling thread: its place in the grid, votes, shuffles, barriers and clock;
//! - `load`, `store`, `fetch`, `update` and `fence` on words of memory, all system-scoped, and
//!   `grid_arrive` and `grid_poll`, which need reach only the threads of one device;
//! - `raise`, which reports a fault and does not return.

#[cfg(target_arch = "amdgpu")]
#[path = "amdgpu.rs"]
mod target;
#[cfg(target_arch = "nvptx64")]
#[path = "nvptx.rs"]
mod target;
#[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
#[path = "cpu.rs"]
mod target;

#[cfg(not(target_arch = "nvptx64"))]
#[path = "native_memory.rs"]
mod memory;
#[cfg(target_arch = "nvptx64")]
#[path = "nvptx_memory.rs"]
mod memory;

#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod gpu;
#[cfg(all(
    feature = "guest",
    any(target_arch = "nvptx64", target_arch = "amdgpu")
))]
pub(crate) mod guest;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
use gpu as family;
#[cfg(not(any(target_arch = "nvptx64", target_arch = "amdgpu")))]
use target as family;

pub(crate) use family::{Lane, exported, raise};
pub(crate) use memory::{fence, fetch, grid_arrive, grid_poll, load, store, update};

/// What Rust cannot express for AMD GPUs, as LLVM IR that is linked into every code object.
pub const AMDGPU_SUPPORT_IR: &str = include_str!("amdgpu.ll");

/// The start of HSA's kernel dispatch packet, where an AMD thread finds the shape of its launch.
#[repr(C)]
pub struct Dispatch {
    header: [u16; 2],
    /// The threads of a workgroup in each dimension, and a reserved field.
    pub workgroup_size: [u16; 4],
    /// The threads of the grid in each dimension.
    pub grid_size: [u32; 3],
}

pub(crate) const IS_GPU: bool = cfg!(any(target_arch = "nvptx64", target_arch = "amdgpu"));

/// Whether this is compiled for [guests](crate::guest). Nothing limits the registers of their kernels,
/// so code that needs many must stay in functions of its own, which have a limit.
pub(crate) const IS_GUEST: bool = IS_GPU && cfg!(feature = "guest");

/// Whether any PE can be one that is not mapped. Kernels are also compiled without, since the mere
/// possibility of a call to the proxy costs their tightest loops a tenth or more.
pub(crate) const MAY_USE_NETWORK: bool = !cfg!(rushmem_maps_all);

/// Unless a mask is a constant, ptxas checks before every shuffle and vote that the lanes agree on
/// it, which takes longer than they do.
pub(crate) const CONSTANT_MASKS_ARE_FASTER: bool = cfg!(target_arch = "nvptx64");

/// Whether lanes that run together can be split and joined with others while they wait.
pub(crate) const LANES_REGROUP: bool = cfg!(target_arch = "nvptx64");

/// Keeps later accesses behind the plain loads of a get. A GPU thread issues in order and never
/// guesses, so once it has stored what it loaded, the loads are over.
#[inline(always)]
pub(crate) fn finish_reads() {
    if !IS_GPU {
        core::sync::atomic::fence(core::sync::atomic::Ordering::Acquire);
    }
}

/// Reads all of an argument that came on the stack now, and not piece by piece after each fence.
#[inline(always)]
pub(crate) fn in_registers<T: Copy>(argument: &T) -> T {
    match IS_GPU {
        // SAFETY: a reference is valid for reads.
        true => unsafe { core::ptr::read_volatile(argument) },
        false => *argument,
    }
}

/// Whether a read holds back the caller's later accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Relaxed,
    Acquire,
}

/// The strength of a fence.
#[derive(Clone, Copy)]
pub(crate) enum Fence {
    /// Orders everything except earlier writes before later reads.
    AcquireRelease,
    /// Orders everything.
    Full,
}
