//! GPU memory that processes share, through the driver's virtual memory management.

use std::ffi::c_int;
use std::ptr;

use rushmem_core::BackendError;
use rushmem_core::device::{Device, Memory, StreamId};

use crate::Cuda;
use crate::driver::{call, query, sys};

const BY_DESCRIPTOR: sys::CUmemAllocationHandleType =
    sys::CUmemAllocationHandleType::CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;

fn location(gpu: sys::CUdevice) -> sys::CUmemLocation {
    sys::CUmemLocation {
        type_: sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE,
        id: gpu,
    }
}

fn shareable(gpu: sys::CUdevice) -> sys::CUmemAllocationProp {
    sys::CUmemAllocationProp {
        type_: sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED,
        requestedHandleTypes: BY_DESCRIPTOR,
        location: location(gpu),
        win32HandleMetaData: ptr::null_mut(),
        // SAFETY: plain integers, for which zero asks for nothing special.
        allocFlags: unsafe { std::mem::zeroed() },
    }
}

pub(crate) fn granularity(gpu: sys::CUdevice) -> Result<usize, BackendError> {
    let recommended = sys::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_RECOMMENDED;
    // SAFETY: the properties outlive the call.
    unsafe { query!(cuMemGetAllocationGranularity(&shareable(gpu), recommended)) }
}

// SAFETY: mappings of one exported allocation alias each other, and `map` grants the GPU access.
unsafe impl Memory for Cuda {
    fn granularity(&self) -> usize {
        self.granularity
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    fn reserve(&self, bytes: usize) -> Result<usize, BackendError> {
        self.bind()?;
        // SAFETY: the driver picks addresses that are not in use.
        Ok(unsafe { query!(cuMemAddressReserve(bytes, self.granularity, 0, 0)) }? as usize)
    }

    fn create(&self, bytes: usize) -> Result<i32, BackendError> {
        self.bind()?;
        let mut fd: c_int = -1;
        // SAFETY: the export stores one descriptor, which then keeps the allocation alive.
        unsafe {
            let allocation = query!(cuMemCreate(bytes, &shareable(self.gpu), 0))?;
            let exported = call!(cuMemExportToShareableHandle(
                (&raw mut fd).cast(),
                allocation,
                BY_DESCRIPTOR,
                0
            ));
            call!(cuMemRelease(allocation))?;
            exported.map(|()| fd)
        }
    }

    unsafe fn map(&self, address: usize, bytes: usize, fd: i32) -> Result<(), BackendError> {
        self.bind()?;
        let access = sys::CUmemAccessDesc {
            location: location(self.gpu),
            flags: sys::CUmemAccess_flags::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        // SAFETY: the caller passes a free, reserved range; the mapping keeps the allocation alive.
        unsafe {
            let allocation = query!(cuMemImportFromShareableHandle(
                fd as usize as _,
                BY_DESCRIPTOR
            ))?;
            let mapped = call!(cuMemMap(address as _, bytes, 0, allocation, 0));
            call!(cuMemRelease(allocation))?;
            mapped?;
            call!(cuMemSetAccess(address as _, bytes, &access, 1))
                .inspect_err(|_| self.unmap(address, bytes))
        }
    }

    unsafe fn unmap(&self, address: usize, bytes: usize) {
        // SAFETY: the caller passes one whole mapping that is no longer used.
        let _ = self
            .bind()
            .and_then(|()| unsafe { call!(cuMemUnmap(address as _, bytes)) });
    }

    unsafe fn release(&self, address: usize, bytes: usize) {
        // SAFETY: the caller passes one whole, empty reservation.
        let _ = self
            .bind()
            .and_then(|()| unsafe { call!(cuMemAddressFree(address as _, bytes)) });
    }

    fn allocate_on_host(&self, bytes: usize) -> Result<usize, BackendError> {
        self.bind()?;
        // SAFETY: the context is current, and the memory is as long as was asked. With unified
        // addressing, which every supported GPU has, the device uses the host's address.
        unsafe {
            let start = query!(cuMemHostAlloc(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            start.cast::<u8>().write_bytes(0, bytes);
            Ok(start as usize)
        }
    }

    unsafe fn free_on_host(&self, address: usize, _: usize) {
        // SAFETY: the caller passes a whole allocation that is no longer used.
        let _ = self
            .bind()
            .and_then(|()| unsafe { call!(cuMemFreeHost(address as _)) });
    }

    unsafe fn copy(
        &self,
        stream: StreamId,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<(), BackendError> {
        self.bind()?;
        // SAFETY: the caller passes mapped ranges, and the copy is over before this returns.
        unsafe {
            call!(cuMemcpyAsync(to as _, from as _, bytes, stream.0 as _))?;
            self.synchronize(stream)
        }
    }

    unsafe fn zero(&self, stream: StreamId, to: usize, bytes: usize) -> Result<(), BackendError> {
        self.bind()?;
        // SAFETY: the caller passes a mapped range.
        unsafe {
            call!(cuMemsetD8Async(to as _, 0, bytes, stream.0 as _))?;
            self.synchronize(stream)
        }
    }
}
