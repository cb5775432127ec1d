//! What the runtime tells a network.

use std::sync::Arc;
use std::time::Duration;

use rushmem_core::BackendError;
use rushmem_core::transport::Transport;

/// Where a job's PEs are, which decides what a library may listen on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reach {
    /// Only loopback and shared memory are used, whatever the environment says.
    pub one_machine: bool,
    /// The interface for TCP, unless the library's own variables name one.
    pub interface: Option<String>,
}

/// Which path operations take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Operations {
    /// Whichever is faster on the fabric.
    #[default]
    Auto,
    /// The library's RMA and atomics, wherever they give right results.
    Library,
    /// Messages only.
    Messages,
}

/// The kind of memory that a heap is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The CPU's memory.
    Host,
    /// Memory that only the heap's [`applier`](Heap::applier) may touch. It is never registered.
    Staged,
    /// An NVIDIA GPU's memory that network cards may write.
    Cuda {
        /// The GPU's ordinal.
        gpu: i32,
    },
}

/// This PE's heap, as peers reach it.
pub trait Heap: Send + Sync {
    /// Bytes that peers may touch now. It grows in place.
    fn size(&self) -> usize;
    /// The address of the first byte, for registration.
    fn address(&self) -> usize;
    /// Where the memory is.
    fn place(&self) -> Place;
    /// Applies the requests that arrive as messages. It must not call the [`Network`](crate::Network).
    fn applier(&self) -> &dyn Transport;
}

/// Gives every PE the bytes of all PEs, in the order of their numbers.
pub type Gather<'a> = &'a dyn Fn(&[u8]) -> Result<Vec<Vec<u8>>, BackendError>;

/// A PE's part in a job.
pub struct Setup<'a> {
    /// This PE.
    pub my_pe: u32,
    /// The number of PEs.
    pub n_pes: u32,
    /// What peers reach.
    pub heap: Arc<dyn Heap>,
    /// Used only while connecting.
    pub gather: Gather<'a>,
    /// How long a peer may leave an operation unacknowledged.
    pub timeout: Option<Duration>,
    /// Which path operations take.
    pub operations: Operations,
    /// A processor applies atomics to this heap, so no PE may use the library's.
    pub processor_atomics: bool,
    /// PEs outnumber cores, so waits yield at once.
    pub yields: bool,
    /// Hears of a failure that the progress thread finds. Every later call fails with it too.
    pub on_failure: fn(&BackendError),
}
