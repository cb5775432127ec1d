//! GPU memory that processes share, through the driver's virtual memory management.

use std::ffi::c_int;
use std::ptr;

use rushmem_core::device::StreamId;
use rushmem_gpu::{DriverMemory, Result};

use crate::Cuda;
use crate::driver::{call, query, sys};

const BY_DESCRIPTOR: sys::CUmemAllocationHandleType =
    sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

impl Cuda {
    fn location(&self) -> sys::CUmemLocation {
        sys::CUmemLocation {
            type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
            id: self.gpu,
        }
    }

    fn shareable(&self) -> sys::CUmemAllocationProp {
        sys::CUmemAllocationProp {
            type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
            requestedHandleTypes: BY_DESCRIPTOR,
            location: self.location(),
            win32HandleMetaData: ptr::null_mut(),
            allocFlags: sys::CUmemAllocationProp_st__bindgen_ty_1 {
                gpuDirectRDMACapable: self.takes_rdma().into(),
                // SAFETY: plain integers, for which zero asks for nothing special.
                ..unsafe { std::mem::zeroed() }
            },
        }
    }

    pub(crate) fn granularity(&self) -> Result<usize> {
        let which = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_RECOMMENDED;
        // SAFETY: the properties outlive the call.
        unsafe { query!(cuMemGetAllocationGranularity(&self.shareable(), which)) }
    }
}

// SAFETY: mappings of one exported allocation alias each other, and all of an NVIDIA GPU's memory
// is coherent at system scope.
unsafe impl DriverMemory for Cuda {
    type Allocation = sys::CUmemGenericAllocationHandle;

    unsafe fn reserve(&self, bytes: usize, alignment: usize) -> Result<usize> {
        // SAFETY: the driver picks addresses that are not in use.
        Ok(unsafe { query!(cuMemAddressReserve(bytes, alignment, 0, 0)) }? as usize)
    }

    unsafe fn unreserve(&self, address: usize, bytes: usize) -> Result {
        // SAFETY: the caller's reservation.
        unsafe { call!(cuMemAddressFree(address as _, bytes)) }
    }

    unsafe fn create(&self, bytes: usize) -> Result<i32> {
        let mut fd: c_int = -1;
        // SAFETY: the export stores one descriptor, which then keeps the allocation alive.
        unsafe {
            let allocation = query!(cuMemCreate(bytes, &self.shareable(), 0))?;
            let exported = call!(cuMemExportToShareableHandle(
                (&raw mut fd).cast(),
                allocation,
                BY_DESCRIPTOR,
                0
            ));
            self.release(allocation)?;
            exported.map(|()| fd)
        }
    }

    unsafe fn import(&self, fd: i32) -> Result<Self::Allocation> {
        let handle = fd as usize as _;
        // SAFETY: the driver takes the descriptor in place of a pointer.
        unsafe { query!(cuMemImportFromShareableHandle(handle, BY_DESCRIPTOR)) }
    }

    unsafe fn release(&self, allocation: Self::Allocation) -> Result {
        // SAFETY: the caller's reference.
        unsafe { call!(cuMemRelease(allocation)) }
    }

    unsafe fn map(&self, address: usize, bytes: usize, allocation: Self::Allocation) -> Result {
        // SAFETY: the caller's free, reserved range.
        unsafe { call!(cuMemMap(address as _, bytes, 0, allocation, 0)) }
    }

    unsafe fn allow_access(&self, address: usize, bytes: usize) -> Result {
        let access = sys::CUmemAccessDesc {
            location: self.location(),
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        // SAFETY: the caller's mapping.
        unsafe { call!(cuMemSetAccess(address as _, bytes, &access, 1)) }
    }

    unsafe fn unmap(&self, address: usize, bytes: usize) -> Result {
        // SAFETY: the caller's mapping.
        unsafe { call!(cuMemUnmap(address as _, bytes)) }
    }

    unsafe fn allocate_on_host(&self, bytes: usize) -> Result<usize> {
        // SAFETY: the context is current. With unified addressing, which every supported GPU has,
        // the device uses the host's address.
        Ok(unsafe { query!(cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)) }? as usize)
    }

    unsafe fn free_on_host(&self, address: usize) -> Result {
        // SAFETY: the caller's allocation.
        unsafe { call!(cuMemFreeHost(address as _)) }
    }

    unsafe fn queue_copy(&self, stream: StreamId, to: usize, from: usize, bytes: usize) -> Result {
        // SAFETY: the caller's stream and ranges.
        unsafe { call!(cuMemcpyAsync(to as _, from as _, bytes, stream.0 as _)) }
    }

    unsafe fn queue_zero(&self, stream: StreamId, to: usize, bytes: usize) -> Result {
        // SAFETY: the caller's stream and range.
        unsafe { call!(cuMemsetD8Async(to as _, 0, bytes, stream.0 as _)) }
    }
}
