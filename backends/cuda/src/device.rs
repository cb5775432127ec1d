//! One GPU as a [`Device`].

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::Mutex;

use rushmem_core::BackendError;
use rushmem_core::device::{
    Device, Graphs, Launch, Memory, ModuleId, Parameters, Properties, StreamId,
};
use rushmem_core::fault::Record;

use crate::driver::sys::CUdevice_P2PAttribute::*;
use crate::driver::sys::CUdevice_attribute::*;
use crate::driver::{call, gpu_count, query, sys};
use crate::module::Module;

/// A GPU, through its primary context, which the CUDA runtime and PyTorch use too.
pub struct Cuda {
    pub(crate) gpu: sys::CUdevice,
    context: sys::CUcontext,
    properties: Properties,
    multiprocessors: u32,
    pub(crate) granularity: usize,
    pub(crate) capacity: usize,
    /// Pinned host memory, or null while the device is being opened.
    record: *mut Record,
    modules: Mutex<Vec<Module>>,
}

// SAFETY: the driver's handles may be used from any thread, and the record is read atomically.
unsafe impl Send for Cuda {}
// SAFETY: as above.
unsafe impl Sync for Cuda {}

impl Cuda {
    /// Opens the GPU of PE `pe` out of `pes` on this machine. PEs take the visible GPUs in turn.
    pub fn open(pe: u32, pes: u32) -> Result<Self, BackendError> {
        let count = gpu_count()?;
        // SAFETY: the driver is started, and each call gets live handles and room for its result.
        unsafe {
            let gpu = query!(cuDeviceGet((pe % count) as c_int))?;
            for other in (0..count.min(pes)).filter(|&other| other != pe % count) {
                require_peer_atomics(gpu, query!(cuDeviceGet(other as c_int))?)?;
            }
            let attribute = |which| query!(cuDeviceGetAttribute(which, gpu)).map(|v| v as u32);
            let mut name = [0 as c_char; 128];
            call!(cuDeviceGetName(
                name.as_mut_ptr(),
                name.len() as c_int - 1,
                gpu
            ))?;
            let model = CStr::from_ptr(name.as_ptr()).to_string_lossy();
            let capability = (
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
                attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            );
            if capability < (7, 5) {
                return Err(BackendError::new(format_args!(
                    "{model} is older than Turing"
                )));
            }
            let properties = Properties {
                model: model.parse().unwrap_or_default(),
                image_format: Some("ptx"),
                wave_size: attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?,
                splits_waves: false,
                max_workgroup_size: attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
                max_workgroups: attribute(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                max_workgroup_memory: Properties::PORTABLE_WORKGROUP_MEMORY,
                ticks_per_second: 1_000_000_000,
            };
            let mut cuda = Self {
                gpu,
                properties,
                multiprocessors: 0,
                granularity: crate::memory::granularity(gpu)?,
                capacity: query!(cuDeviceTotalMem_v2(gpu))?,
                record: std::ptr::null_mut(),
                modules: Mutex::default(),
                context: query!(cuDevicePrimaryCtxRetain(gpu))?,
            };
            cuda.bind()?;
            // Under MPS this is the context's share of the card, so it is asked with one current.
            cuda.multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
            cuda.record = cuda.allocate_on_host(size_of::<Record>())? as *mut Record;
            Ok(cuda)
        }
    }

    /// The GPU's ordinal.
    pub fn ordinal(&self) -> i32 {
        self.gpu
    }

    /// Makes the context current on the calling thread.
    pub(crate) fn bind(&self) -> Result<(), BackendError> {
        // SAFETY: the context is retained until `self` is dropped.
        unsafe { call!(cuCtxSetCurrent(self.context)) }
    }

    fn function(&self, launch: &Launch) -> Result<sys::CUfunction, BackendError> {
        self.bind()?;
        let name = launch.call.name;
        let modules = self.modules.lock().map_err(BackendError::new)?;
        let found = modules
            .get(launch.module.0)
            .and_then(|module| module.function(name));
        found.ok_or_else(|| BackendError::new(format_args!("the module has no kernel `{name}`")))
    }
}

/// Without native peer atomics, as over most PCIe links, system scope is not atomic between GPUs.
unsafe fn require_peer_atomics(
    gpu: sys::CUdevice,
    peer: sys::CUdevice,
) -> Result<(), BackendError> {
    for ability in [
        CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED,
        CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED,
    ] {
        // SAFETY: the caller passes two devices of a started driver.
        if unsafe { query!(cuDeviceGetP2PAttribute(ability, gpu, peer)) }? == 0 {
            return Err(BackendError::new(format_args!(
                "GPU {gpu} cannot do atomics on the memory of GPU {peer}; \
                 set CUDA_VISIBLE_DEVICES to one GPU, or to GPUs joined by NVLink"
            )));
        }
    }
    Ok(())
}

// SAFETY: the driver runs the shape as given, and keeps each stream in order.
unsafe impl Device for Cuda {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    unsafe fn load(&self, image: &[u8]) -> Result<ModuleId, BackendError> {
        self.bind()?;
        // SAFETY: the context is current, the caller vouches for the image, and the record is
        // mapped until after the modules are unloaded.
        let module = unsafe { Module::load(image, self.record as sys::CUdeviceptr) }?;
        let mut modules = self.modules.lock().map_err(BackendError::new)?;
        modules.push(module);
        Ok(ModuleId(modules.len() - 1))
    }

    fn resident_workgroups(&self, launch: &Launch) -> Result<u32, BackendError> {
        let (function, shape) = (self.function(launch)?, launch.shape);
        // SAFETY: the function belongs to a loaded module of the current context.
        let each = unsafe {
            query!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
                function,
                shape.threads as c_int,
                shape.total_workgroup_memory(),
            ))
        }?;
        let left_to_courier = u32::from(launch.state.proxy != 0);
        Ok(each as u32 * (self.multiprocessors - left_to_courier))
    }

    fn create_stream(&self, urgent: bool) -> Result<StreamId, BackendError> {
        self.bind()?;
        let flags = sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // The driver clamps it to the highest that the card has.
        let priority = if urgent { -100 } else { 0 };
        // SAFETY: the context is current.
        let stream = unsafe { query!(cuStreamCreateWithPriority(flags, priority)) }?;
        Ok(StreamId(stream as usize))
    }

    unsafe fn destroy_stream(&self, stream: StreamId) {
        // SAFETY: the caller's stream; the driver lets its work finish.
        let _ = unsafe { call!(cuStreamDestroy_v2(stream.0 as _)) };
    }

    unsafe fn launch(&self, stream: StreamId, launch: &Launch) -> Result<(), BackendError> {
        let (function, shape) = (self.function(launch)?, launch.shape);
        let mut parameters = launch.parameters();
        let first = (&raw mut parameters).cast::<u64>();
        let mut words: [*mut c_void; Parameters::WORDS] =
            std::array::from_fn(|word| first.wrapping_add(word).cast());
        macro_rules! start {
            ($function:ident $(, $extra:expr)?) => {
                call!($function(
                    function, shape.workgroups, 1, 1, shape.threads, 1, 1,
                    shape.total_workgroup_memory() as u32, stream.0 as _, words.as_mut_ptr() $(, $extra)?
                ))
            };
        }
        // SAFETY: every entry point takes these words, which the driver copies before it returns.
        unsafe {
            match shape.cooperative {
                true => start!(cuLaunchCooperativeKernel),
                false => start!(cuLaunchKernel, std::ptr::null_mut()),
            }
        }
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result<(), BackendError> {
        self.bind()?;
        // SAFETY: the caller's stream.
        unsafe { call!(cuStreamSynchronize(stream.0 as _)) }
    }

    unsafe fn is_idle(&self, stream: StreamId) -> bool {
        // SAFETY: the caller's stream. Querying one that is being captured would spoil the capture.
        unsafe { !self.is_capturing(stream) && call!(cuStreamQuery(stream.0 as _)).is_ok() }
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        Some(self)
    }

    fn fault(&self) -> Option<&Record> {
        // SAFETY: zeroed when the device was opened, and freed only when it is dropped.
        unsafe { Record::completed(self.record) }
    }
}

impl Drop for Cuda {
    fn drop(&mut self) {
        let _ = self.bind();
        self.modules = Mutex::default();
        // SAFETY: no module refers to the record any more, and the context was retained once.
        unsafe {
            if !self.record.is_null() {
                self.free_on_host(self.record as usize, size_of::<Record>());
            }
            let _ = call!(cuDevicePrimaryCtxRelease_v2(self.gpu));
        }
    }
}
