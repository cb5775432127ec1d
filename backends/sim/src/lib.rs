//! Runs kernels on the CPU, one coroutine a lane, with real divergence masks, workgroup memory and
//! barriers. A launch runs on the calling thread, and its schedule depends only on the seed and on
//! what peers do.

mod grid;
mod lane;
mod place;
mod schedule;
mod starvation;
mod wave;
mod workgroup;

use rushmem_core::BackendError;
use rushmem_core::device::{Device, Launch, Properties, StreamId};

pub use lane::running_thread;

/// Each lane's stack takes two of the 65,530 mappings that Linux gives a process by default.
const RESIDENT_THREADS: u32 = 16 * 1024;

/// The number of lanes in a wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WaveSize {
    /// As on NVIDIA and AMD's RDNA.
    #[default]
    Lanes32 = 32,
    /// As on AMD's CDNA.
    Lanes64 = 64,
}

/// Prints a mistake, and ends the job.
pub type Reporter = fn(&dyn std::fmt::Display) -> !;

/// The simulated GPU.
pub struct Sim {
    properties: Properties,
    seed: u64,
    stacks: lane::Stacks,
    on_partial_barrier: Option<Reporter>,
}

impl Sim {
    /// With seed 0, lanes run in order and reconverge whenever they can. Any other seed picks one
    /// of the other schedules that a GPU may follow, and splits waves at random.
    ///
    /// In `lock_step`, as on AMD GPUs, waves are never split, and while lanes spin the rest of their
    /// wave stands still.
    pub fn new(wave_size: WaveSize, seed: u64, lock_step: bool) -> Self {
        rushmem_core::cpu::hook_plain_reads(lane::on_plain_read);
        let wave_size = wave_size as u32;
        let mode = if lock_step { " in lock-step" } else { "" };
        let model = format!("simulator, wave size {wave_size}{mode}, seed {seed}");
        let properties = Properties {
            model: model.parse().unwrap_or_default(),
            image_format: None,
            wave_size,
            splits_waves: seed != 0 && !lock_step,
            is_shared: false,
            lock_step,
            max_workgroup_size: 1024,
            max_workgroups: i32::MAX as u32,
            max_workgroup_memory: Properties::PORTABLE_WORKGROUP_MEMORY,
            ticks_per_second: 1_000_000_000,
        };
        Self {
            properties,
            seed,
            stacks: lane::Stacks::default(),
            on_partial_barrier: None,
        }
    }

    /// Has `report` hear of a barrier that some threads of a workgroup skip, or reach at another
    /// place. Otherwise they count as arrived, as on a GPU.
    pub fn checking_barriers(self, report: Option<Reporter>) -> Self {
        Self {
            on_partial_barrier: report,
            ..self
        }
    }
}

// SAFETY: `Run::finish` runs every thread with the memory asked for, and has finished on return.
unsafe impl Device for Sim {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    fn resident_workgroups(&self, launch: &Launch) -> Result<u32, BackendError> {
        Ok(RESIDENT_THREADS / launch.shape.threads)
    }

    unsafe fn launch(&self, _: StreamId, launch: &Launch) -> Result<(), BackendError> {
        let run = grid::Run {
            launch,
            wave_size: self.properties.wave_size,
            lock_step: self.properties.lock_step,
            resident_workgroups: self.resident_workgroups(launch)?,
            schedule: schedule::Schedule::new(self.seed),
            stacks: &self.stacks,
            on_partial_barrier: self.on_partial_barrier,
            has_warned: false.into(),
        };
        // SAFETY: the caller vouches for the launch's state.
        unsafe { run.finish() }
    }
}
