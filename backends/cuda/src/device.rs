//! One GPU's context, kernels and streams.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

use rushmem_core::BackendError;
use rushmem_core::device::{Graphs, Shape, StreamId};
use rushmem_gpu::{Card, Driver, Result, Words, text};

use crate::driver::sys::CUdevice_P2PAttribute::*;
use crate::driver::sys::CUdevice_attribute::*;
use crate::driver::{call, gpu_count, query, sys};
use crate::module::Module;

/// A GPU, through its primary context, which the CUDA runtime and PyTorch use too.
pub struct Cuda {
    pub(crate) gpu: sys::CUdevice,
    context: sys::CUcontext,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

impl Cuda {
    /// Older cards need a flush from the host before a kernel may read what a network card wrote.
    pub(crate) fn takes_rdma(&self) -> bool {
        let for_owner =
            sys::CUGPUDirectRDMAWritesOrdering::CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER;
        // SAFETY: the call gets a live handle and room for its result.
        let attribute =
            |which| unsafe { query!(cuDeviceGetAttribute(which, self.gpu)) }.unwrap_or(0);
        attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED) != 0
            && attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING) >= for_owner as c_int
    }

    fn card(&self) -> Result<Card> {
        let (gpu, mut name) = (self.gpu, [0; 128]);
        // Under MPS the multiprocessors are the context's share, so they are asked with one current.
        self.bind()?;
        // SAFETY: each call gets a live handle and room for its result.
        unsafe {
            let attribute = |which| query!(cuDeviceGetAttribute(which, gpu)).map(|v| v as u32);
            call!(cuDeviceGetName(name.as_mut_ptr(), name.len() as c_int, gpu))?;
            let model = text(&name);
            let capability = (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            );
            if capability < (7, 5) {
                return Err(BackendError::new(format_args!(
                    "{model} is older than Turing"
                )));
            }
            Ok(Card {
                model,
                image_format: "ptx",
                wave_size: attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
                lock_step: false,
                max_workgroup_size: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                max_workgroups: attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
                ticks_per_second: 1_000_000_000,
                granularity: self.granularity()?,
                capacity: query!(cuDeviceTotalMem_v2(gpu))?,
                takes_rdma: self.takes_rdma(),
            })
        }
    }
}

// SAFETY: the driver runs the shape as given, and keeps each stream in order.
unsafe impl Driver for Cuda {
    const VISIBILITY_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
    const LINK: &str = "NVLink";

    type Module = Module;
    type Function = sys::CUfunction;

    fn count() -> Result<u32> {
        gpu_count()
    }

    fn address(ordinal: u32) -> Result<String> {
        let mut address = [0; 32];
        // SAFETY: `count` has started the driver, and the call gets room for its result.
        unsafe {
            let (gpu, room) = (
                query!(cuDeviceGet(ordinal as c_int))?,
                address.len() as c_int,
            );
            call!(cuDeviceGetPCIBusId(address.as_mut_ptr(), room, gpu))?;
        }
        Ok(text(&address))
    }

    fn open(ordinal: u32, _: u32) -> Result<(Self, Card)> {
        gpu_count()?;
        // SAFETY: the driver is started.
        let cuda = unsafe {
            let gpu = query!(cuDeviceGet(ordinal as c_int))?;
            let context = query!(cuDevicePrimaryCtxRetain(gpu))?;
            Self { gpu, context }
        };
        cuda.card().map(|card| (cuda, card))
    }

    fn has_atomics_on(&self, peer: u32) -> Result<bool> {
        // SAFETY: the driver is started, and checks the ordinal.
        unsafe {
            let peer = query!(cuDeviceGet(peer as c_int))?;
            let has = |ability| query!(cuDeviceGetP2PAttribute(ability, self.gpu, peer));
            Ok(has(CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED)? != 0
                && has(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED)? != 0)
        }
    }

    fn bind(&self) -> Result {
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { call!(cuCtxSetCurrent(self.context)) }
    }

    unsafe fn load(&self, image: &[u8]) -> Result<Module> {
        // SAFETY: the caller's promise.
        unsafe { Module::load(image) }
    }

    unsafe fn global(&self, module: &Module, name: &CStr) -> Option<usize> {
        module.global(name)
    }

    unsafe fn function(&self, module: &Module, name: &str) -> Option<sys::CUfunction> {
        module.function(name)
    }

    unsafe fn occupancy(&self, function: sys::CUfunction, shape: Shape) -> Result<u32> {
        // SAFETY: the caller's function.
        let each = unsafe {
            query!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                function,
                shape.threads as c_int,
                shape.total_workgroup_memory(),
            ))
        };
        Ok(each? as u32)
    }

    unsafe fn launch(
        &self,
        stream: StreamId,
        function: sys::CUfunction,
        shape: Shape,
        words: &mut Words,
    ) -> Result {
        macro_rules! start {
            ($function:ident, $($parameters:expr),*) => {
                call!($function(
                    function, shape.workgroups, 1, 1, shape.threads, 1, 1,
                    shape.total_workgroup_memory() as u32, stream.0 as _, $($parameters),*
                ))
            };
        }
        // The driver takes the words sooner as one block than one by one.
        let (size, tag) = (words.len() * 8, |tag: u32| tag as usize as *mut c_void);
        let mut block = [
            tag(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT),
            words[0],
            tag(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT),
            &raw const size as *mut c_void,
            tag(sys::CU_LAUNCH_PARAM_END_AS_INT),
        ];
        // SAFETY: the caller's handles, and the driver copies the words before it returns.
        unsafe {
            match shape.cooperative {
                true => start!(cuLaunchCooperativeKernel, words.as_mut_ptr()),
                false => start!(cuLaunchKernel, null_mut(), block.as_mut_ptr()),
            }
        }
    }

    unsafe fn create_stream(&self, priority: i32) -> Result<StreamId> {
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: the context is current.
        let stream = unsafe { query!(cuStreamCreateWithPriority(flags, priority)) }?;
        Ok(StreamId(stream as usize))
    }

    unsafe fn destroy_stream(&self, stream: StreamId) -> Result {
        // SAFETY: the caller's stream.
        unsafe { call!(cuStreamDestroy_v2(stream.0 as _)) }
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result {
        // SAFETY: the caller's stream.
        beside_captures(|| unsafe { call!(cuStreamSynchronize(stream.0 as _)) })
    }

    unsafe fn is_idle(&self, stream: StreamId) -> bool {
        // SAFETY: the caller's stream. Querying one that is being captured would spoil the capture.
        beside_captures(|| unsafe {
            !self.is_capturing(stream) && call!(cuStreamQuery(stream.0 as _)).is_ok()
        })
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        Some(self)
    }
}

/// While any thread captures a graph in the default mode, asking about any stream would spoil it.
fn beside_captures<T>(ask: impl FnOnce() -> T) -> T {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: it only swaps the calling thread's mode with the variable.
    let mut swap = || unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) };
    swap();
    let answer = ask();
    swap();
    answer
}

impl Drop for Cuda {
    fn drop(&mut self) {
        // SAFETY: the context was retained once.
        let _ = unsafe { call!(cuDevicePrimaryCtxRelease_v2(self.gpu)) };
    }
}
