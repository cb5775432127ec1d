//! One GPU's kernels and streams.

use std::ffi::{CStr, CString, c_int, c_uint};
use std::ptr::null_mut;

use rushmem_core::BackendError;
use rushmem_core::device::{Shape, StreamId};
use rushmem_gpu::{Card, Driver, Result, Words, output, text};

use crate::agent::Agent;
use crate::library::{call, gpu_count, query};
use crate::sys::*;

/// An AMD GPU. It has no graphs, since HIP 6 runs a cooperative launch that it should record.
pub struct Hip {
    gpu: c_int,
    pub(crate) agent: Agent,
}

/// A code object on a GPU.
pub struct Module {
    handle: Handle,
    /// HIP reads it in place, with the alignment of an ELF file, for as long as it is loaded.
    _image: Vec<u64>,
}

// SAFETY: HIP's handles may be used from any thread.
unsafe impl Send for Module {}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the handle is this module's own.
        let _ = unsafe { call!(hipModuleUnload(self.handle)) };
    }
}

impl Hip {
    fn attribute(&self, which: c_uint) -> Result<u32> {
        // SAFETY: the call gets room for its result.
        Ok(unsafe { query!(hipDeviceGetAttribute(which, self.gpu)) }? as u32)
    }

    fn card(&self, sharers: u32) -> Result<Card> {
        let (mut name, chip) = ([0; 256], &self.agent.chip);
        // SAFETY: each call gets room for its result.
        let capacity = unsafe {
            let room = name.len() as c_int;
            call!(hipDeviceGetName(name.as_mut_ptr(), room, self.gpu))?;
            query!(hipDeviceTotalMem(self.gpu))?
        };
        let model = format!("{} ({chip})", text(&name));
        if self.attribute(hipDeviceAttributeVirtualMemoryManagementSupported)? == 0 {
            return Err(BackendError::new(format_args!(
                "{model} has no virtual memory management; update the amdgpu driver and libdrm"
            )));
        }
        let max_workgroup_size = self.attribute(hipDeviceAttributeMaxThreadsPerBlock)?;
        let max_workgroups = self.attribute(hipDeviceAttributeMaxGridDimX)?;
        Ok(Card {
            model,
            image_format: chip.clone().leak(),
            wave_size: self.attribute(hipDeviceAttributeWarpSize)?,
            lock_step: true,
            max_workgroup_size,
            // A dispatch packet counts the grid's threads in 32 bits.
            max_workgroups: max_workgroups.min(u32::MAX / max_workgroup_size),
            // Processes run side by side, so one's grid must leave room for the others'.
            multiprocessors: self.attribute(hipDeviceAttributeMultiprocessorCount)? / sharers,
            ticks_per_second: u64::from(self.attribute(hipDeviceAttributeWallClockRate)?) * 1000,
            granularity: self.agent.granularity,
            capacity,
            takes_rdma: false,
        })
    }
}

// SAFETY: HIP runs the shape as given, and keeps each stream in order.
unsafe impl Driver for Hip {
    const VISIBILITY_VARIABLE: &str = "HIP_VISIBLE_DEVICES";
    const LINK: &str = "Infinity Fabric";

    type Module = Module;
    type Function = Handle;

    fn count() -> Result<u32> {
        gpu_count()
    }

    fn address(ordinal: u32) -> Result<String> {
        let mut address = [0; 32];
        let room = address.len() as c_int;
        // SAFETY: the call gets room for its result.
        unsafe {
            call!(hipDeviceGetPCIBusId(
                address.as_mut_ptr(),
                room,
                ordinal as c_int
            ))
        }?;
        Ok(text(&address))
    }

    fn open(ordinal: u32, sharers: u32) -> Result<(Self, Card)> {
        let (gpu, agent) = (ordinal as c_int, Agent::at(&Self::address(ordinal)?)?);
        let hip = Self { gpu, agent };
        hip.card(sharers).map(|card| (hip, card))
    }

    fn has_atomics_on(&self, peer: u32) -> Result<bool> {
        // SAFETY: the call gets room for its result, and checks the ordinals.
        let has = |what| unsafe { query!(hipDeviceGetP2PAttribute(what, self.gpu, peer as c_int)) };
        Ok(
            has(hipDevP2PAttrAccessSupported)? != 0
                && has(hipDevP2PAttrNativeAtomicSupported)? != 0,
        )
    }

    fn bind(&self) -> Result {
        // SAFETY: the call takes a plain value.
        unsafe { call!(hipSetDevice(self.gpu)) }
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Module> {
        // HIP is not told the length, and takes it from whatever it finds.
        if !image.starts_with(b"\x7fELF") {
            return Err(BackendError::new(format_args!(
                "it is not a code object for {}",
                self.agent.chip
            )));
        }
        let mut copy = vec![0_u64; image.len().div_ceil(8)];
        let start = copy.as_mut_ptr().cast::<u8>();
        // SAFETY: the copy has room for the image, which is whole.
        let handle = unsafe {
            start.copy_from(image.as_ptr(), image.len());
            query!(hipModuleLoadData(start.cast()))?
        };
        Ok(Module {
            handle,
            _image: copy,
        })
    }

    unsafe fn global(&self, module: &Module, name: &CStr) -> Option<usize> {
        // SAFETY: the module is loaded, and the call gets room for both results.
        let address = unsafe {
            output(|address| {
                call!(hipModuleGetGlobal(
                    address,
                    &mut 0,
                    module.handle,
                    name.as_ptr()
                ))
            })
        };
        Some(address.ok()? as usize)
    }

    unsafe fn function(&self, module: &Module, name: &str) -> Option<Handle> {
        let name = CString::new(name).ok()?;
        // SAFETY: the module is loaded.
        unsafe { query!(hipModuleGetFunction(module.handle, name.as_ptr())) }.ok()
    }

    unsafe fn occupancy(&self, function: Handle, shape: Shape) -> Result<u32> {
        if shape.cooperative && self.attribute(hipDeviceAttributeCooperativeLaunch)? == 0 {
            return Err(BackendError::new("this GPU has no cooperative launch"));
        }
        let (threads, memory) = (shape.threads as c_int, shape.total_workgroup_memory());
        // SAFETY: the caller's function.
        let each = unsafe {
            query!(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
                function, threads, memory
            ))
        };
        Ok(each? as u32)
    }

    unsafe fn launch(
        &self,
        stream: StreamId,
        kernel: Handle,
        shape: Shape,
        words: &mut Words,
    ) -> Result {
        let (grid, group, stream) = (shape.workgroups, shape.threads, stream.0 as Handle);
        let (memory, words) = (shape.total_workgroup_memory() as c_uint, words.as_mut_ptr());
        let extra = null_mut();
        // SAFETY: the caller's handles, and HIP copies the words before it returns.
        unsafe {
            match shape.cooperative {
                true => call!(hipModuleLaunchCooperativeKernel(
                    kernel, grid, 1, 1, group, 1, 1, memory, stream, words
                )),
                false => call!(hipModuleLaunchKernel(
                    kernel, grid, 1, 1, group, 1, 1, memory, stream, words, extra
                )),
            }
        }
    }

    unsafe fn create_stream(&self, priority: i32) -> Result<StreamId> {
        // SAFETY: the call takes plain values.
        let stream = unsafe { query!(hipStreamCreateWithPriority(hipStreamNonBlocking, priority)) };
        Ok(StreamId(stream? as usize))
    }

    unsafe fn destroy_stream(&self, stream: StreamId) -> Result {
        // SAFETY: the caller's stream.
        unsafe { call!(hipStreamDestroy(stream.0 as Handle)) }
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result {
        // SAFETY: the caller's stream.
        unsafe { call!(hipStreamSynchronize(stream.0 as Handle)) }
    }

    unsafe fn is_idle(&self, stream: StreamId) -> bool {
        // SAFETY: the caller's stream.
        unsafe { call!(hipStreamQuery(stream.0 as Handle)) }.is_ok()
    }
}
