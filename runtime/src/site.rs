//! What a transport gets to set itself up.

use std::cell::Cell;
use std::sync::Arc;

use rushmem_core::BackendError;
use rushmem_core::transport::{Amo, Completion, ContextId, Pending, Reply, Target, Transport};
use rushmem_ipc::{Heaps, Link};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;
use crate::cpus::Cpus;

/// Why a transport could not be set up.
pub type ConnectError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Connect = dyn Fn(&Site) -> Result<Arc<dyn Transport>, ConnectError> + Send + Sync;

/// One PE of a job that is starting, as [`Config::custom_transport`](crate::Config::custom_transport)
/// sees it.
pub struct Site<'a> {
    pub(crate) link: &'a Link,
    pub(crate) heap: LocalHeap,
    pub(crate) maps_peers: Cell<bool>,
    pub(crate) cpus: Cpus,
}

impl Site<'_> {
    /// This PE's number.
    pub fn my_pe(&self) -> u32 {
        self.link.my_pe()
    }

    /// The number of PEs.
    pub fn n_pes(&self) -> u32 {
        self.link.n_pes()
    }

    /// Waits for all PEs and returns each one's `value`, such as its address on the network.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>, Error> {
        Ok(self.link.gather("connect", value)?)
    }

    /// This PE's heap, to which the transport applies what arrives.
    pub fn heap(&self) -> LocalHeap {
        self.heap.clone()
    }

    /// The `ipc` transport, for one that wraps it in a job on one machine. If any PE asks for it,
    /// all must.
    pub fn ipc(&self) -> impl Transport + use<> {
        self.maps_peers.set(true);
        self.heap.applier.clone()
    }
}

/// A PE's heap, in host or GPU memory. It starts empty, grows in place, and stays mapped while this
/// exists.
///
/// Each operation is complete on return. One that is misaligned or not wholly within the heap is an
/// error and touches nothing, so a request from the network can be passed on as it came.
#[derive(Clone)]
pub struct LocalHeap {
    pub(crate) heaps: Arc<Heaps>,
    pub(crate) pe: u32,
    /// Reaches every mapped heap.
    pub(crate) applier: Arc<dyn Transport>,
}

impl LocalHeap {
    /// Where it starts, as its device sees it.
    pub fn address(&self) -> usize {
        self.heaps.address(self.pe)
    }

    /// Its size now.
    pub fn size(&self) -> usize {
        self.heaps.size()
    }

    /// Writes `data` at `offset`.
    pub fn put(&self, offset: usize, data: &[u8]) -> Result<(), BackendError> {
        let (target, now) = (self.target(offset, data.len())?, Completion::OnReturn);
        // SAFETY: the target is within the heap, and the data outlives the call.
        unsafe { self.applier.put(target, data.as_ptr(), data.len(), now) }?;
        self.applier.quiet(Pending::All)
    }

    /// Returns the `bytes` at `offset`.
    pub fn get(&self, offset: usize, bytes: usize) -> Result<Vec<u8>, BackendError> {
        let (target, now) = (self.target(offset, bytes)?, Completion::OnReturn);
        let mut data = vec![0; bytes];
        // SAFETY: the target is within the heap, and the data outlives the call.
        unsafe { self.applier.get(target, data.as_mut_ptr(), bytes, now) }.map(|()| data)
    }

    /// Applies `amo` to the cell at `offset`, and returns the old value.
    pub fn atomic(&self, offset: usize, amo: Amo) -> Result<u64, BackendError> {
        if !matches!(amo.bytes, 4 | 8) || !offset.is_multiple_of(amo.bytes) {
            return Err(BackendError::new(format_args!(
                "the {} bytes at offset {offset} are not a cell for atomics",
                amo.bytes
            )));
        }
        let (target, mut old) = (self.target(offset, amo.bytes)?, 0_u64);
        let reply = Reply {
            dest: (&raw mut old).cast(),
            completion: Completion::OnReturn,
        };
        // SAFETY: the target is an aligned cell of the heap, and `old` outlives the call.
        unsafe { self.applier.atomic(target, amo, Some(reply)) }?;
        Ok(old)
    }

    fn target(&self, offset: usize, bytes: usize) -> Result<Target, BackendError> {
        let (pe, size) = (self.pe, self.size());
        match offset.checked_add(bytes) {
            Some(end) if end <= size => Ok(Target {
                context: ContextId::DEFAULT,
                pe,
                offset,
            }),
            _ => Err(BackendError::new(format_args!(
                "the {bytes} bytes at offset {offset} are outside the heap of {size} bytes"
            ))),
        }
    }
}
