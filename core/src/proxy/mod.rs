//! How kernels reach PEs whose heaps are not mapped. For runtimes; not a public interface.
//!
//! A kernel writes [`Request`]s into [`Ring`]s in host memory, and a host thread hands them to the
//! transport. What arrives for a heap in GPU memory goes through one more ring to the [`courier`],
//! a kernel that applies it. All data travels through the rings' slots, so the host never touches
//! GPU memory and the transport never sees it.

pub mod courier;
mod request;
mod ring;
mod sender;
pub mod stand_in;

pub use request::{Action, Request};
pub use ring::{Bus, Memory, Receiver, Ring, SLOT_BYTES, Tickets};
pub(crate) use sender::{Crew, Sender};

use crate::control::ring_tickets_offset;

/// The rings that a PE's workgroups take in turn, so that a busy one holds few others up.
pub const RINGS: usize = 8;

/// What [`State::proxy`](crate::device::State::proxy) holds for a launch whose first workgroup uses
/// ring `first` of the [`RINGS`] that lie one after another at `rings`.
pub const fn address(rings: usize, first: usize) -> usize {
    rings + first % RINGS
}

/// How many tickets of each ring have been taken.
///
/// # Safety
/// The caller can read the heap at `heap`.
pub unsafe fn tickets_taken(heap: usize) -> [u64; RINGS] {
    // SAFETY: words of the heap's control area.
    core::array::from_fn(|ring| unsafe { Memory.load(heap + ring_tickets_offset(ring)) })
}
