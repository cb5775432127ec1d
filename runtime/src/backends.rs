//! Choosing and starting a device. This is the only module that knows which are compiled in.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use rushmem_core::BackendError;
use rushmem_core::device::{Device, Memory, Properties};
use rushmem_ipc::{HostMemory, Statics};
use strum::VariantArray;

use crate::host_device::HostDevice;
use crate::{Config, Error, TransportKind};

/// Where kernels run and the heap lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum DeviceKind {
    /// The first of `Cuda`, `Hip`, `Sim` and `Host` that is there.
    Auto,
    /// An NVIDIA GPU.
    Cuda,
    /// An AMD GPU. This backend has not run on hardware.
    Hip,
    /// The simulator, with the heap in host memory.
    Sim,
    /// No device: the heap is in host memory, and a kernel runs as the calling thread alone.
    Host,
}

macro_rules! named {
    ($($kind:ty),*) => {$(
        impl FromStr for $kind {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let names: Vec<String> = Self::VARIANTS.iter().map(Self::to_string).collect();
                let index = names.iter().position(|name| name.eq_ignore_ascii_case(text.trim()));
                index.map(|i| Self::VARIANTS[i]).ok_or_else(|| format!("expected one of {}", names.join(", ")))
            }
        }
    )*};
}

named!(DeviceKind, TransportKind);

pub(crate) fn unavailable(name: impl Display, reason: impl Display) -> Error {
    Error::Unavailable {
        name: name.to_string(),
        reason: reason.to_string(),
    }
}

pub(crate) fn not_built(name: impl Display) -> Error {
    unavailable(
        &name,
        format_args!(
            "this program was built without it; build with `--features {name}`, or with `rushmem/{name}` in a crate of your own"
        ),
    )
}

/// A started device, with the memory that its heap lives in.
pub(crate) struct OpenDevice {
    pub(crate) kind: DeviceKind,
    pub(crate) device: Arc<dyn Device>,
    pub(crate) memory: Arc<dyn Memory>,
    /// The ordinal of its NVIDIA GPU, if a network card may write the heap there.
    pub(crate) gpu: Option<i32>,
}

impl DeviceKind {
    /// Every choice but `Auto`, in the order that `Auto` tries them.
    pub fn all() -> &'static [Self] {
        &Self::VARIANTS[1..]
    }

    /// Starts the device as a job's only PE would, and returns what it is and can do.
    pub fn probe(self, config: &Config) -> Result<Properties, Error> {
        Ok(self.open(config, 0, &[])?.device.properties().clone())
    }

    /// Whether the heap is in memory that host threads can address.
    pub fn has_host_heap(self) -> bool {
        matches!(self, Self::Sim | Self::Host)
    }

    /// Sets what a PE's runtime reads only as it starts. Streams that share a hardware queue can
    /// wait for each other for good, so HIP gets as many queues as CUDA has.
    pub(crate) fn prepare(self, pe: &mut std::process::Command) {
        const QUEUES: &str = "GPU_MAX_HW_QUEUES";
        if matches!(self, Self::Auto | Self::Hip) && std::env::var_os(QUEUES).is_none() {
            pe.env(QUEUES, "8");
        }
    }

    /// The device that this choice stands for, if its library is there. Opens no GPU.
    pub(crate) fn resolve(self) -> Result<Self, Error> {
        match self {
            Self::Auto => Ok(Self::all()
                .iter()
                .find_map(|kind| kind.resolve().ok())
                .unwrap_or(Self::Host)),
            #[cfg(feature = "cuda")]
            Self::Cuda => self.if_present::<rushmem_cuda::Cuda>(),
            #[cfg(feature = "hip")]
            Self::Hip => self.if_present::<rushmem_hip::Hip>(),
            Self::Sim if cfg!(feature = "sim") => Ok(self),
            Self::Host => Ok(self),
            _ => Err(not_built(self)),
        }
    }

    /// Where the GPU is that `open` takes for `pick`. Other devices have an empty address.
    #[allow(unused_variables, reason = "which are used depends on the features")]
    pub(crate) fn address_for(self, pick: u32) -> Result<String, Error> {
        let address: Result<_, BackendError> = match self {
            #[cfg(feature = "cuda")]
            Self::Cuda => rushmem_gpu::Gpu::<rushmem_cuda::Cuda>::address_for(pick),
            #[cfg(feature = "hip")]
            Self::Hip => rushmem_gpu::Gpu::<rushmem_hip::Hip>::address_for(pick),
            _ => Ok(String::new()),
        };
        address.map_err(|error| unavailable(self, error))
    }

    /// `in_use` has an address for each PE of this machine, or none outside a job. A GPU that is
    /// there and fails to open is an error, not a reason to simulate.
    #[allow(unused_variables, reason = "which are used depends on the features")]
    pub(crate) fn open(
        self,
        config: &Config,
        pick: u32,
        in_use: &[String],
    ) -> Result<OpenDevice, Error> {
        let kind = self.resolve()?;
        let on_host = |device: Arc<dyn Device>| {
            let memory = Arc::new(HostMemory::shared_by(
                in_use.len().max(1) as u32,
                config.statics.map_or(0, Statics::bytes),
            )?);
            Ok(OpenDevice {
                kind,
                device,
                memory,
                gpu: None,
            })
        };
        match kind {
            Self::Host => on_host(Arc::new(HostDevice::new())),
            #[cfg(feature = "sim")]
            Self::Sim => {
                use rushmem_sim::{Sim, WaveSize};
                let wave_size = if config.sim_wave == 64 {
                    WaveSize::Lanes64
                } else {
                    WaveSize::Lanes32
                };
                let sim = Sim::new(wave_size, config.seed, config.sim_lock_step);
                let report = config.check.then_some(crate::observation::report as _);
                on_host(Arc::new(sim.checking_barriers(report)))
            }
            #[cfg(feature = "cuda")]
            Self::Cuda => kind.open_gpu::<rushmem_cuda::Cuda>(pick, in_use),
            #[cfg(feature = "hip")]
            Self::Hip => kind.open_gpu::<rushmem_hip::Hip>(pick, in_use),
            _ => Err(not_built(kind)),
        }
    }
}

#[cfg(any(feature = "cuda", feature = "hip"))]
impl DeviceKind {
    fn if_present<D: rushmem_gpu::Driver>(self) -> Result<Self, Error> {
        D::count().map(|_| self).map_err(|e| unavailable(self, e))
    }

    fn open_gpu<D: rushmem_gpu::Driver + 'static>(
        self,
        pick: u32,
        in_use: &[String],
    ) -> Result<OpenDevice, Error> {
        let gpu = rushmem_gpu::Gpu::<D>::open(pick, in_use).map_err(|e| unavailable(self, e))?;
        let gpu = Arc::new(gpu);
        Ok(OpenDevice {
            kind: self,
            device: gpu.clone(),
            gpu: gpu.ordinal_for_rdma().map(|ordinal| ordinal as i32),
            memory: gpu,
        })
    }
}

/// The simulated thread that the caller is, if it is one.
pub(crate) fn simulated_thread() -> Option<rushmem_core::fault::Position> {
    cfg_select! {
        feature = "sim" => rushmem_sim::running_thread(),
        _ => None,
    }
}

/// Lets the PEs of a job share GPUs at full speed while it lives.
pub(crate) struct GpuSharing(#[cfg(feature = "mps")] Option<rushmem_cuda::Mps>);

#[cfg(feature = "mps")]
impl GpuSharing {
    pub(crate) fn start(device: DeviceKind, pes: u32) -> Self {
        let may_be_nvidia = matches!(device, DeviceKind::Auto | DeviceKind::Cuda);
        let wanted = may_be_nvidia.then(|| rushmem_cuda::Mps::start_if_needed(pes));
        Self(wanted.unwrap_or(Ok(None)).unwrap_or_else(|error| {
            eprintln!("rushmem: PEs will share a GPU without MPS, which is thousands of times slower: {error}");
            None
        }))
    }

    pub(crate) fn enrol(&self, command: &mut std::process::Command) {
        self.0.iter().for_each(|mps| mps.enrol(command));
    }
}

#[cfg(not(feature = "mps"))]
impl GpuSharing {
    pub(crate) fn start(_: DeviceKind, _: u32) -> Self {
        Self()
    }

    pub(crate) fn enrol(&self, _: &mut std::process::Command) {}
}
