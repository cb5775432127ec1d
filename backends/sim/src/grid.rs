//! The workgroups of one launch.

use std::cell::Cell;
use std::sync::atomic::{Ordering, fence};

use rushmem_core::BackendError;
use rushmem_core::device::Launch;

use crate::Reporter;
use crate::lane::Stacks;
use crate::schedule::Schedule;
use crate::workgroup::Workgroup;

/// A launch in progress.
pub(crate) struct Run<'a> {
    pub(crate) launch: &'a Launch<'a>,
    pub(crate) wave_size: u32,
    pub(crate) lock_step: bool,
    pub(crate) on_partial_barrier: Option<Reporter>,
    pub(crate) resident_workgroups: u32,
    pub(crate) schedule: Schedule,
    pub(crate) stacks: &'a Stacks,
    /// Whether a wave has said that lanes of it starve.
    pub(crate) has_warned: Cell<bool>,
}

impl Run<'_> {
    /// Runs workgroups one after another, and side by side only when some wait. So a large grid of
    /// independent workgroups takes the memory of one.
    ///
    /// # Safety
    /// The launch's state describes a heap that the CPU can address.
    pub(crate) unsafe fn finish(&self) -> Result<(), BackendError> {
        let workgroups = self.launch.shape.workgroups;
        // A grid that does not fit starts in order, which some kernels rely on and GPUs honour.
        let first = match workgroups <= self.resident_workgroups {
            true => self.schedule.pick(workgroups as usize) as u32,
            false => 0,
        };
        let mut unstarted = (first..workgroups).chain(0..first);
        let mut resident = Vec::<Workgroup>::new();
        loop {
            let room = self.resident_workgroups as usize - resident.len();
            let started = unstarted.by_ref().take(resident.len().max(1).min(room));
            resident.extend(started.map(|index| Workgroup::new(self, index)));
            if resident.is_empty() {
                fence(Ordering::SeqCst);
                return Ok(());
            }
            let turn = self.schedule.pick(resident.len());
            resident.rotate_left(turn);
            let (mut fewest_attempts, mut outcome) = (u32::MAX, Ok(()));
            resident.retain_mut(|workgroup| {
                // SAFETY: the caller's promise, and `self` outlives `resident`.
                let polling = unsafe { workgroup.run(self) }.unwrap_or_else(|error| {
                    outcome = Err(error);
                    None
                });
                fewest_attempts = fewest_attempts.min(polling.unwrap_or(0));
                polling.is_some()
            });
            outcome?;
            if !resident.is_empty() {
                self.launch.host.idle(fewest_attempts);
            }
        }
    }
}
