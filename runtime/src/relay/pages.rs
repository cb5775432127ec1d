//! Host memory that kernels can address.

use std::sync::Arc;

use rushmem_core::BackendError;
use rushmem_core::device::Memory;

/// Zeroed pages, at one address for the host and the device.
pub(crate) struct Pages {
    memory: Arc<dyn Memory>,
    pub(crate) address: usize,
    bytes: usize,
}

impl Pages {
    pub(crate) fn new(memory: &Arc<dyn Memory>, bytes: usize) -> Result<Self, BackendError> {
        Ok(Self {
            address: memory.allocate_on_host(bytes)?,
            memory: memory.clone(),
            bytes,
        })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: their owner outlives the kernels that use them.
        unsafe { self.memory.free_on_host(self.address, self.bytes) };
    }
}
