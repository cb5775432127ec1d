//! What we use of HIP, and of the HSA runtime beneath it, under the headers' names.

#![allow(non_snake_case, non_upper_case_globals)]

use std::ffi::{c_char, c_int, c_uint, c_void};

use libloading::Library;

#[cfg(test)]
mod tests;

/// `hipError_t` or `hsa_status_t`. Both mean success by 0.
pub(crate) type Status = c_uint;

/// Any of HIP's handles.
pub(crate) type Handle = *mut c_void;

/// `hsa_agent_t`, `hsa_amd_memory_pool_t` or `hsa_amd_vmem_alloc_handle_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct HsaHandle {
    pub(crate) handle: u64,
}

/// `hsa_amd_memory_access_desc_t`.
#[repr(C)]
pub(crate) struct Access {
    pub(crate) permissions: c_uint,
    pub(crate) agent_handle: HsaHandle,
}

/// Gets each item of a list in turn.
pub(crate) type Visitor = extern "C" fn(HsaHandle, *mut c_void) -> Status;

macro_rules! declare {
    ($(const $constant:ident = $value:literal;)* $(fn $function:ident($($type:ty),*);)*) => {
        $(pub(crate) const $constant: c_uint = $value;)*

        pub(crate) struct Functions {
            $(pub(crate) $function: unsafe extern "C" fn($($type),*) -> Status,)*
        }

        impl Functions {
            /// # Safety
            /// `library` is HIP, and stays loaded. Its handle also finds the HSA runtime's symbols.
            pub(crate) unsafe fn find(library: &Library) -> Result<Self, libloading::Error> {
                // SAFETY: a test holds the declarations against the headers.
                unsafe { Ok(Self { $($function: *library.get(stringify!($function))?,)* }) }
            }
        }

        #[cfg(test)]
        fn declarations() -> Vec<String> {
            use tests::Shape;
            vec![
                $(tests::constant(stringify!($constant), $constant),)*
                $(tests::function(stringify!($function), &[$(<$type>::shape()),*]),)*
            ]
        }
    };
}

declare! {
    const hipDeviceAttributeCooperativeLaunch = 10;
    const hipDeviceAttributeMaxGridDimX = 29;
    const hipDeviceAttributeMaxThreadsPerBlock = 56;
    const hipDeviceAttributeMultiprocessorCount = 63;
    const hipDeviceAttributeWarpSize = 87;
    const hipDeviceAttributeVirtualMemoryManagementSupported = 89;
    const hipDeviceAttributeWallClockRate = 10_017;
    const hipDevP2PAttrAccessSupported = 1;
    const hipDevP2PAttrNativeAtomicSupported = 2;
    const hipHostMallocMapped = 2;
    const hipHostMallocCoherent = 0x4000_0000;
    const hipMemcpyDefault = 4;
    const hipMemHandleTypePosixFileDescriptor = 1;
    const hipStreamNonBlocking = 1;
    const HSA_ACCESS_PERMISSION_RW = 3;
    const HSA_AGENT_INFO_NAME = 0;
    const HSA_AGENT_INFO_DEVICE = 17;
    const HSA_AMD_AGENT_INFO_BDFID = 0xa006;
    const HSA_AMD_AGENT_INFO_DOMAIN = 0xa00f;
    const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2;
    const HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED = 8;
    const HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0;
    const HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1;
    const HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE = 18;
    const HSA_AMD_SEGMENT_GLOBAL = 0;
    const HSA_DEVICE_TYPE_GPU = 1;
    const MEMORY_TYPE_PINNED = 1;

    fn hipInit(c_uint);
    fn hipGetDeviceCount(*mut c_int);
    fn hipSetDevice(c_int);
    fn hipDeviceGetAttribute(*mut c_int, c_uint, c_int);
    fn hipDeviceGetName(*mut c_char, c_int, c_int);
    fn hipDeviceGetP2PAttribute(*mut c_int, c_uint, c_int, c_int);
    fn hipDeviceGetPCIBusId(*mut c_char, c_int, c_int);
    fn hipDeviceTotalMem(*mut usize, c_int);

    fn hipModuleLoadData(*mut Handle, *const c_void);
    fn hipModuleUnload(Handle);
    fn hipModuleGetFunction(*mut Handle, Handle, *const c_char);
    fn hipModuleGetGlobal(*mut Handle, *mut usize, Handle, *const c_char);
    fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, Handle, c_int, usize);
    fn hipModuleLaunchKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Handle,
        *mut Handle
    );
    fn hipModuleLaunchCooperativeKernel(
        Handle, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, Handle, *mut Handle
    );

    fn hipStreamCreateWithPriority(*mut Handle, c_uint, c_int);
    fn hipStreamDestroy(Handle);
    fn hipStreamQuery(Handle);
    fn hipStreamSynchronize(Handle);

    fn hipMemAddressReserve(*mut Handle, usize, usize, Handle, u64);
    fn hipMemAddressFree(Handle, usize);
    fn hipMemImportFromShareableHandle(*mut Handle, Handle, c_uint);
    fn hipMemRelease(Handle);
    fn hipMemMap(Handle, usize, usize, Handle, u64);
    fn hipMemUnmap(Handle, usize);
    fn hipHostMalloc(*mut Handle, usize, c_uint);
    fn hipHostFree(Handle);
    fn hipMemcpyAsync(Handle, *const c_void, usize, c_uint, Handle);
    fn hipMemsetD8Async(Handle, u8, usize, Handle);

    fn hsa_status_string(Status, *mut *const c_char);
    fn hsa_iterate_agents(Visitor, *mut c_void);
    fn hsa_agent_get_info(HsaHandle, c_uint, *mut c_void);
    fn hsa_amd_agent_iterate_memory_pools(HsaHandle, Visitor, *mut c_void);
    fn hsa_amd_memory_pool_get_info(HsaHandle, c_uint, *mut c_void);
    fn hsa_amd_vmem_handle_create(HsaHandle, usize, c_uint, u64, *mut HsaHandle);
    fn hsa_amd_vmem_handle_release(HsaHandle);
    fn hsa_amd_vmem_export_shareable_handle(*mut c_int, HsaHandle, u64);
    fn hsa_amd_vmem_set_access(Handle, usize, *const Access, usize);
}

/// `hipRuntimeGetVersion`, which is asked before the other functions are looked for.
pub(crate) type GetVersion = unsafe extern "C" fn(*mut c_int) -> Status;

/// `hipGetErrorString`.
pub(crate) type GetErrorString = unsafe extern "C" fn(Status) -> *const c_char;
