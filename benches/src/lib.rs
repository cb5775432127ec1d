//! Runs the five reference kernels, checks what they leave, and times them.

mod amo;
mod atomic_bw;
mod harness;
mod operations;
mod options;
mod ping_pong;
mod row;
mod sync_count;
mod wave;

use rushmem::{DeviceKind, Error, Job, Kernels};

use harness::Harness;
pub use options::Options;
pub use row::Row;

/// The reference kernels, compiled for the selected GPUs.
pub const KERNELS: Kernels = rushmem::kernels!("rushmem-bench-kernels");

/// Something to time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Benchmark {
    /// Round trips of one integer between two PEs
    PingPong,
    /// Many threads doing atomics on few cells
    Amo,
    /// Lane masks, broadcasts and tickets in a divergent branch
    Wave,
    /// One atomic on every element of a peer's buffer
    AtomicBw,
    /// The counting workgroup barrier
    SyncCount,
    /// Every operation at several sizes, from kernels, streams and the host; runs only when named
    Operations,
    /// Latencies, streams and collectives that matter on a network; runs only when named
    Network,
}

impl Benchmark {
    /// The five reference kernels.
    pub const ALL: [Self; 5] = [
        Self::PingPong,
        Self::Amo,
        Self::Wave,
        Self::AtomicBw,
        Self::SyncCount,
    ];

    /// The name on the command line.
    pub fn name(self) -> String {
        let value = clap::ValueEnum::to_possible_value(&self);
        value
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default()
    }

    /// What keeps the benchmark from running in `job`, if anything does.
    pub fn obstacle(self, job: &Job) -> Option<&'static str> {
        match self {
            Self::PingPong | Self::Operations | Self::Network if job.n_pes() < 2 => {
                Some("it needs two PEs")
            }
            Self::Wave | Self::SyncCount if job.device() == DeviceKind::Host => {
                Some("the host has no waves or workgroups")
            }
            _ => None,
        }
    }

    /// Runs on all PEs together. Every PE's `report` gets the same rows, each as it is finished.
    pub fn run(
        self,
        job: &Job,
        options: &Options,
        report: &mut dyn FnMut(Row),
    ) -> Result<(), Error> {
        if let Some(obstacle) = self.obstacle(job) {
            return Err(Error::Invalid(format!(
                "cannot run {}: {obstacle}",
                self.name()
            )));
        }
        let module = match &options.module {
            // SAFETY: the user named the file as code to run.
            Some(path) => unsafe { job.load_file(path) }?,
            None => job.load(KERNELS)?,
        };
        let harness = &mut Harness {
            benchmark: self,
            job,
            module,
            options,
            report,
        };
        match self {
            Self::PingPong => ping_pong::run(harness),
            Self::Amo => amo::run(harness),
            Self::Wave => wave::run(harness),
            Self::AtomicBw => atomic_bw::run(harness),
            Self::Operations => operations::run(harness),
            Self::Network => operations::run_for_network(harness),
            Self::SyncCount => sync_count::run(harness),
        }
    }
}
