//! Code that runs inside kernels of another language, which the program launches by itself. For
//! bindings; not a public interface.
//!
//! Such a kernel has no parameters of ours, so its module holds an [`Environment`], and its
//! workgroups may have three dimensions. The feature `guest` compiles the core for that.

use bytemuck::Zeroable;

use crate::Team;
use crate::control::TEAM_SLOTS;
use crate::device::{CONTROL_BYTES, State};

#[cfg(all(
    feature = "guest",
    any(target_arch = "nvptx64", target_arch = "amdgpu")
))]
pub use crate::arch::guest::{Linked, ctx, element, group, if_mapped, raise, state, team};

/// What the host writes into every module. All zeros, or a default state, make each operation trap.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Environment {
    /// The job, as of the heap's last growth.
    pub(crate) state: State,
    /// The address of a [`Record`](crate::fault::Record).
    pub(crate) record: usize,
    /// The addresses of the program's part of the heap: the first, and the one after the last.
    pub(crate) bounds: [usize; 2],
    /// From an address in this PE's heap to the same place in PE 0's, were that mapped.
    pub(crate) distance: usize,
    /// The teams by their handles, with zeros for none.
    pub teams: [Team; Self::TEAMS],
}

impl Environment {
    /// The most teams that a PE can be in.
    pub const TEAMS: usize = TEAM_SLOTS as usize;

    /// The variable in each module.
    pub const SYMBOL: &core::ffi::CStr = c"rushmem_environment";

    /// Without teams. What each operation would work out from `state` is worked out here.
    pub fn new(state: State, record: usize) -> Self {
        Self {
            state,
            record,
            bounds: [state.heap + CONTROL_BYTES, state.heap + state.heap_len],
            distance: state.origin().wrapping_sub(state.heap),
            teams: [Team::zeroed(); _],
        }
    }
}
