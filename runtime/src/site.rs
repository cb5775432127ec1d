//! What a transport from outside the crate gets to set itself up.

use std::cell::Cell;
use std::sync::Arc;

use rushmem_core::transport::Transport;
use rushmem_ipc::{Heaps, Ipc, Link};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Error;

/// Why a transport could not be set up.
pub type ConnectError = Box<dyn std::error::Error + Send + Sync>;

pub(crate) type Connect = dyn Fn(&Site) -> Result<Box<dyn Transport>, ConnectError> + Send + Sync;

/// One PE of a job that is starting, as [`Config::custom_transport`](crate::Config::custom_transport)
/// sees it.
pub struct Site<'a> {
    pub(crate) link: &'a Link,
    pub(crate) heaps: &'a Arc<Heaps>,
    pub(crate) maps_peers: Cell<bool>,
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
        LocalHeap {
            heaps: self.heaps.clone(),
            pe: self.my_pe(),
        }
    }

    /// The `ipc` transport, for one that wraps it. If any PE asks for it, all must.
    pub fn ipc(&self) -> impl Transport + use<> {
        self.maps_peers.set(true);
        // SAFETY: the heaps will grow with their peers mapped, and a site's are in host memory.
        unsafe { Ipc::new(self.heaps.clone()) }
    }
}

/// A PE's heap, which stays mapped while this exists. It starts empty and grows in place.
#[derive(Clone)]
pub struct LocalHeap {
    heaps: Arc<Heaps>,
    pe: u32,
}

impl LocalHeap {
    /// The address of the `bytes` at `offset`, or `None` if they are not all within the heap.
    pub fn locate(&self, offset: usize, bytes: usize) -> Option<*mut u8> {
        let inside = offset.checked_add(bytes)? <= self.heaps.size();
        inside.then(|| (self.heaps.address(self.pe) + offset) as *mut u8)
    }
}
