//! The waves of one workgroup, their memory and their barrier.

use std::cell::Cell;
use std::panic::Location;

use rushmem_core::BackendError;

use crate::Reporter;
use crate::grid::Run;
use crate::wave::Wave;

/// A GPU does not clear workgroup memory, so kernels must not find zeros here either.
const JUNK: u128 = u128::from_ne_bytes([0xa5; 16]);

pub(crate) struct Workgroup {
    index: u32,
    // Declared before the memory, which their lanes use until they are dropped.
    waves: Vec<Wave>,
    memory: Box<[Cell<u128>]>,
}

impl Workgroup {
    pub(crate) fn new(run: &Run, index: u32) -> Self {
        let shape = run.launch.shape;
        let starts = (0..shape.threads).step_by(run.wave_size as usize);
        let wave = |start: u32| Wave::new(index, start..shape.threads.min(start + run.wave_size));
        Self {
            index,
            waves: starts.map(wave).collect(),
            memory: vec![Cell::new(JUNK); shape.total_workgroup_memory().div_ceil(16)].into(),
        }
    }

    /// Runs until the workgroup has ended, or else polls memory; then it returns the fewest
    /// attempts that a lane has made.
    ///
    /// # Safety
    /// The launch's state is valid, and `run` outlives the workgroup.
    pub(crate) unsafe fn run(&mut self, run: &Run) -> Result<Option<u32>, BackendError> {
        let memory = self.memory.as_ptr() as usize;
        loop {
            let order = run.schedule.rotation(self.waves.len());
            // SAFETY: the caller's promise, and the memory outlives the waves.
            let polling = order
                .filter_map(|i| unsafe { self.waves[i].run(run, memory) })
                .min();
            if polling.is_some() || self.waves.iter().all(Wave::is_finished) {
                return Ok(polling);
            }
            if let Some(wave) = self.waves.iter().position(|wave| !wave.is_at_barrier()) {
                return Err(BackendError::new(format_args!(
                    "deadlock in workgroup {}, wave {wave}: lanes wait for others of their wave, \
                     which made a different call",
                    self.index
                )));
            }
            if let Some(report) = run.on_partial_barrier {
                self.require_one_barrier(report);
            }
            let votes = self.waves.iter().map(Wave::barrier_votes).sum();
            self.waves
                .iter_mut()
                .for_each(|wave| wave.leave_barrier(votes));
        }
    }

    fn require_one_barrier(&self, report: Reporter) {
        let lanes = || self.waves.iter().flat_map(Wave::barriers);
        let Some((there, Some(place))) = lanes().find(|(_, place)| place.is_some()) else {
            return;
        };
        let at = |place: &Location| format!("waits at {}:{}", place.file(), place.line());
        if let Some((absent, other)) = lanes().find(|(_, other)| *other != Some(place)) {
            report(&format_args!(
                "only a part of a workgroup reaches a barrier\n  {there} {}\n  {absent} {}",
                at(place),
                other.map_or("has left the kernel".to_owned(), at)
            ));
        }
    }
}
