//! Fine-grained GPU memory that processes share as dma-buf descriptors.

use std::ptr::null_mut;

use rushmem_core::device::StreamId;
use rushmem_gpu::{DriverMemory, Result, output};

use crate::Hip;
use crate::library::{call, query, runtime};
use crate::sys::*;

/// Earlier versions take the address of a descriptor, and later ones its value.
const FIRST_TO_IMPORT_BY_VALUE: (i32, i32) = (7, 1);

// SAFETY: mappings of one dma-buf alias each other. The pool is fine-grained, and so is host memory
// that is asked to be coherent.
unsafe impl DriverMemory for Hip {
    type Allocation = Handle;

    unsafe fn reserve(&self, bytes: usize, alignment: usize) -> Result<usize> {
        // SAFETY: HIP picks addresses that are not in use.
        Ok(unsafe { query!(hipMemAddressReserve(bytes, alignment, null_mut(), 0)) }? as usize)
    }

    unsafe fn unreserve(&self, address: usize, bytes: usize) -> Result {
        // SAFETY: the caller's reservation.
        unsafe { call!(hipMemAddressFree(address as Handle, bytes)) }
    }

    unsafe fn create(&self, bytes: usize) -> Result<i32> {
        let (pool, kind) = (self.agent.pool, MEMORY_TYPE_PINNED);
        // SAFETY: the export stores one descriptor, which then keeps the allocation alive.
        unsafe {
            let memory =
                output(|new| call!(hsa_amd_vmem_handle_create(pool, bytes, kind, 0, new)))?;
            let exported = query!(hsa_amd_vmem_export_shareable_handle(memory, 0));
            call!(hsa_amd_vmem_handle_release(memory)).and(exported)
        }
    }

    unsafe fn import(&self, fd: i32) -> Result<Handle> {
        let handle = match runtime()?.version < FIRST_TO_IMPORT_BY_VALUE {
            true => &raw const fd as Handle,
            false => fd as usize as Handle,
        };
        let kind = hipMemHandleTypePosixFileDescriptor;
        // SAFETY: the descriptor is in the form that this version reads.
        unsafe { query!(hipMemImportFromShareableHandle(handle, kind)) }
    }

    unsafe fn release(&self, allocation: Handle) -> Result {
        // SAFETY: the caller's reference.
        unsafe { call!(hipMemRelease(allocation)) }
    }

    unsafe fn map(&self, address: usize, bytes: usize, allocation: Handle) -> Result {
        // SAFETY: the caller's free, reserved range.
        unsafe { call!(hipMemMap(address as Handle, bytes, 0, allocation, 0)) }
    }

    /// `hipMemSetAccess` only forwards to this, but HIP 7 first compares the size with that of the
    /// reservation's earliest mappings, and so refuses a heap that grows by unequal steps.
    unsafe fn allow_access(&self, address: usize, bytes: usize) -> Result {
        let access = Access {
            permissions: HSA_ACCESS_PERMISSION_RW,
            agent_handle: self.agent.handle,
        };
        // SAFETY: the caller's mapping.
        unsafe { call!(hsa_amd_vmem_set_access(address as _, bytes, &access, 1)) }
    }

    unsafe fn unmap(&self, address: usize, bytes: usize) -> Result {
        // SAFETY: the caller's mapping.
        unsafe { call!(hipMemUnmap(address as Handle, bytes)) }
    }

    unsafe fn allocate_on_host(&self, bytes: usize) -> Result<usize> {
        let flags = hipHostMallocMapped | hipHostMallocCoherent;
        // SAFETY: the call takes plain values. ROCm gives the GPU the host's address.
        Ok(unsafe { query!(hipHostMalloc(bytes, flags)) }? as usize)
    }

    unsafe fn free_on_host(&self, address: usize) -> Result {
        // SAFETY: the caller's allocation.
        unsafe { call!(hipHostFree(address as Handle)) }
    }

    unsafe fn queue_copy(&self, stream: StreamId, to: usize, from: usize, bytes: usize) -> Result {
        let (stream, kind) = (stream.0 as Handle, hipMemcpyDefault);
        // SAFETY: the caller's stream and ranges.
        unsafe { call!(hipMemcpyAsync(to as _, from as _, bytes, kind, stream)) }
    }

    unsafe fn queue_zero(&self, stream: StreamId, to: usize, bytes: usize) -> Result {
        // SAFETY: the caller's stream and range.
        unsafe { call!(hipMemsetD8Async(to as _, 0, bytes, stream.0 as Handle)) }
    }
}
