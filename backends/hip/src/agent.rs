//! A GPU as the HSA runtime beneath HIP knows it.
//!
//! The heap must be fine-grained, so that GPUs see each other's writes while kernels run, and lie
//! at addresses of our choice. HIP offers only one or the other: `hipMemCreate` gives coarse-grained
//! memory, and `hipIpcOpenMemHandle` picks the address. So HSA allocates it, and HIP maps it.

use std::ffi::{c_char, c_uint, c_void};

use rushmem_core::BackendError;
use rushmem_gpu::{Result, output, text};

use crate::library::call;
use crate::sys::*;

pub(crate) struct Agent {
    pub(crate) handle: HsaHandle,
    /// Such as `gfx942`.
    pub(crate) chip: String,
    /// Fine-grained memory on the card.
    pub(crate) pool: HsaHandle,
    pub(crate) granularity: usize,
}

impl Agent {
    /// The GPU at a PCI address as HIP writes it. HIP's numbers are not HSA's.
    pub(crate) fn at(address: &str) -> Result<Self> {
        // SAFETY: each attribute has the type that the header gives it, and the visitor gets its list.
        unsafe {
            for handle in list(|visitor, list| call!(hsa_iterate_agents(visitor, list)))? {
                if of_agent::<c_uint>(handle, HSA_AGENT_INFO_DEVICE)? == HSA_DEVICE_TYPE_GPU
                    && pci_address(handle)? == address
                {
                    let pool = fine_grained_pool(handle)?;
                    let granule = HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE;
                    return Ok(Self {
                        handle,
                        chip: text(&of_agent::<[c_char; 64]>(handle, HSA_AGENT_INFO_NAME)?),
                        pool,
                        granularity: of_pool(pool, granule)?,
                    });
                }
            }
        }
        Err(BackendError::new(format_args!(
            "the HSA runtime does not list HIP's GPU at {address}"
        )))
    }
}

fn pci_address(agent: HsaHandle) -> Result<String> {
    // SAFETY: both attributes have 32 bits.
    let (domain, id): (u32, u32) = unsafe {
        (
            of_agent(agent, HSA_AMD_AGENT_INFO_DOMAIN)?,
            of_agent(agent, HSA_AMD_AGENT_INFO_BDFID)?,
        )
    };
    let (bus, device, function) = (id >> 8 & 0xff, id >> 3 & 0x1f, id & 7);
    Ok(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
}

/// Only a plain fine-grained pool is promised to keep HSA's memory model everywhere. A card without
/// Infinity Fabric lists just the one with extended scope, and an RDNA 4 card neither.
fn fine_grained_pool(agent: HsaHandle) -> Result<HsaHandle> {
    let mut global = Vec::<(c_uint, HsaHandle)>::new();
    // SAFETY: both attributes have 32 bits, and the visitor gets its list.
    unsafe {
        let visit = |visitor, list| call!(hsa_amd_agent_iterate_memory_pools(agent, visitor, list));
        for pool in list(visit)? {
            if of_pool::<c_uint>(pool, HSA_AMD_MEMORY_POOL_INFO_SEGMENT)? == HSA_AMD_SEGMENT_GLOBAL
            {
                global.push((of_pool(pool, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?, pool));
            }
        }
    }
    let with = |flag: c_uint| Some(global.iter().find(|(flags, _)| flags & flag != 0)?.1);
    with(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED)
        .or_else(|| with(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED))
        .ok_or_else(|| {
            BackendError::new(
                "the GPU offers no fine-grained memory for the heap; set HSA_FORCE_FINE_GRAIN_PCIE=1",
            )
        })
}

/// All that `iterate` shows to a visitor, to which it must pass the pointer on.
fn list(iterate: impl FnOnce(Visitor, *mut c_void) -> Result) -> Result<Vec<HsaHandle>> {
    extern "C" fn push(item: HsaHandle, items: *mut c_void) -> Status {
        // SAFETY: the vector below, which nothing else uses meanwhile.
        unsafe { (*items.cast::<Vec<HsaHandle>>()).push(item) };
        0
    }
    let mut items = Vec::<HsaHandle>::new();
    iterate(push, (&raw mut items).cast())?;
    Ok(items)
}

/// # Safety
/// The attribute is a `T`.
unsafe fn of_agent<T>(agent: HsaHandle, attribute: c_uint) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { output(|value: *mut T| call!(hsa_agent_get_info(agent, attribute, value.cast()))) }
}

/// # Safety
/// The attribute is a `T`.
unsafe fn of_pool<T>(pool: HsaHandle, attribute: c_uint) -> Result<T> {
    // SAFETY: the caller's promise.
    unsafe { output(|to: *mut T| call!(hsa_amd_memory_pool_get_info(pool, attribute, to.cast()))) }
}
