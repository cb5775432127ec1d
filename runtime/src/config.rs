//! The choices that a job starts with.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rushmem_core::transport::Transport;
use rushmem_ipc::Statics;
use rushmem_net::Operations;

use crate::settings::{parse_port, parse_switch, parse_timeout};
use crate::site::Connect;
use crate::transports::Choice;
use crate::{ConnectError, DeviceKind, Error, Job, Setting, Site, TransportKind, parse_size};

/// The choices that a job starts with. All PEs must choose the same device and transport.
#[derive(Clone)]
pub struct Config {
    pub(crate) device: DeviceKind,
    pub(crate) transport: TransportKind,
    pub(crate) custom: Option<(String, Arc<Connect>)>,
    pub(crate) initial_heap: usize,
    pub(crate) statics: Option<&'static Statics>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) interface: Option<String>,
    pub(crate) meeting_port: Option<u16>,
    pub(crate) operations: Operations,
    #[cfg_attr(not(feature = "sim"), allow(dead_code, reason = "no simulator"))]
    pub(crate) sim_wave: u32,
    #[cfg_attr(not(feature = "sim"), allow(dead_code, reason = "no simulator"))]
    pub(crate) sim_lock_step: bool,
    pub(crate) seed: u64,
    pub(crate) sim_staging: bool,
    pub(crate) has_guests: bool,
    /// The ordinal that the program has chosen.
    pub(crate) gpu: Option<u32>,
    pub(crate) long_wait: Option<Duration>,
    pub(crate) long_wait_is_fatal: bool,
    pub(crate) check: bool,
    pub(crate) trace: Option<PathBuf>,
}

impl Config {
    /// Reads the [`SETTINGS`](crate::SETTINGS).
    pub fn from_env() -> Result<Self, Error> {
        Self::from_env_with(&[])
    }

    /// Reads the settings, taking `overrides` in place of the environment's values.
    pub fn from_env_with(overrides: &[(Setting, String)]) -> Result<Self, Error> {
        Ok(Self {
            device: Setting::DEVICE.read(overrides, str::parse)?,
            transport: Setting::TRANSPORT.read(overrides, str::parse)?,
            custom: None,
            statics: None,
            has_guests: false,
            gpu: None,
            operations: Setting::OPERATIONS.read(overrides, |text| {
                match &*text.to_ascii_lowercase() {
                    "auto" => Ok(Operations::Auto),
                    "library" => Ok(Operations::Library),
                    "messages" => Ok(Operations::Messages),
                    _ => Err("expected one of auto, library, messages"),
                }
            })?,
            sim_staging: Setting::SIM_STAGING.read(overrides, parse_switch)?,
            sim_lock_step: Setting::SIM_LOCK_STEP.read(overrides, parse_switch)?,
            long_wait: Setting::LONG_WAIT.read(overrides, parse_timeout)?,
            long_wait_is_fatal: Setting::LONG_WAIT_FATAL.read(overrides, parse_switch)?,
            check: Setting::CHECK.read(overrides, parse_switch)?,
            trace: Setting::TRACE.path(overrides)?,
            timeout: Setting::TIMEOUT.read(overrides, parse_timeout)?,
            interface: Setting::INTERFACE.read(overrides, |name| {
                Ok::<_, Infallible>((!name.eq_ignore_ascii_case("auto")).then(|| name.to_owned()))
            })?,
            meeting_port: Setting::MEETING_PORT.read(overrides, parse_port)?,
            initial_heap: Setting::SYMMETRIC_SIZE.read(overrides, parse_size)?,
            sim_wave: Setting::SIM_WAVE.read(overrides, |text| {
                text.parse()
                    .ok()
                    .filter(|lanes| [32, 64].contains(lanes))
                    .ok_or("expected 32 or 64")
            })?,
            seed: Setting::SEED.read(overrides, str::parse)?,
        })
    }

    /// The device and transport that a job on one machine would use, if they can start. It joins no
    /// job.
    pub fn resolve(&self) -> Result<(DeviceKind, String), Error> {
        let (device, choice) = (self.chosen_device()?, Choice::new(self, true)?);
        // Under a launcher the job may have other machines, and finds out for itself.
        if let Choice::Network {
            library: Some(library),
            ..
        } = choice
            && !crate::launched()
        {
            library.describe(self, true)?;
        }
        Ok((device, choice.to_string()))
    }

    /// The checker sees only what runs on the CPU.
    pub(crate) fn chosen_device(&self) -> Result<DeviceKind, Error> {
        match self.device {
            DeviceKind::Auto if self.check => DeviceKind::Sim.resolve().or(Ok(DeviceKind::Host)),
            kind if self.check && !kind.has_host_heap() => Err(Error::Invalid(format!(
                "kernels on `{kind}` cannot be checked: use the device `sim`"
            ))),
            kind => kind.resolve(),
        }
    }

    /// Chooses the device, whatever the environment says.
    pub fn device(mut self, device: DeviceKind) -> Self {
        self.device = device;
        self
    }

    /// Chooses the transport, whatever the environment says.
    pub fn transport(mut self, transport: TransportKind) -> Self {
        (self.transport, self.custom) = (transport, None);
        self
    }

    /// Uses a transport of your own, which `connect` sets up on each PE as the job starts.
    pub fn custom_transport<T: Transport + 'static>(
        mut self,
        name: &str,
        connect: impl Fn(&Site) -> Result<T, ConnectError> + Send + Sync + 'static,
    ) -> Self {
        let connect: Arc<Connect> = Arc::new(move |site| Ok(Arc::new(connect(site)?)));
        self.custom = Some((name.to_owned(), connect));
        self
    }

    /// The setting's value, for the conformance suite.
    #[doc(hidden)]
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// Sets up this much heap at the start, whatever the environment says.
    pub fn initial_heap(mut self, bytes: usize) -> Self {
        self.initial_heap = bytes;
        self
    }

    /// Joins the job, as all its PEs must. If this process has already joined, it gets another
    /// handle to the same job, with the first choices; the last handle to be finalized ends it.
    pub fn init(&self) -> Result<Job, Error> {
        Job::start(self)
    }

    /// Joins the job, runs `program`, and finalizes if that succeeds.
    #[track_caller]
    pub fn run<T, E: From<Error>>(
        &self,
        program: impl FnOnce(&Job) -> Result<T, E>,
    ) -> Result<T, E> {
        let job = self.init()?;
        let result = program(&job)?;
        job.finalize()?;
        Ok(result)
    }
}
