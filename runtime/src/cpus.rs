//! The CPUs that the PEs of this machine have between them.

use std::collections::BTreeSet;
use std::thread;

use rushmem_ipc::Link;
use rustix::thread::{CpuSet, sched_getaffinity};

use crate::Error;

/// The numbers of the CPUs that this thread may run on. None if the kernel does not say.
pub(crate) fn allowed() -> Vec<usize> {
    let mask = sched_getaffinity(None).unwrap_or_default();
    Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)))
}

/// How many there are. A PE that a launcher has bound sees only its own.
#[derive(Clone, Copy)]
pub(crate) struct Cpus(usize);

impl Cpus {
    /// All PEs call it.
    pub(crate) fn count(link: &Link) -> Result<Self, Error> {
        let (machine, own) = (link.first_on_machine(), allowed());
        let runs = own.chunk_by(|a, b| a + 1 == *b);
        let runs = Vec::from_iter(runs.map(|run| run[0]..run[0] + run.len()));
        let all = link.gather("count CPUs", &(machine, runs))?;
        let here = all.into_iter().filter(|(its, _)| *its == machine);
        let union = BTreeSet::from_iter(here.flat_map(|(_, runs)| runs).flatten());
        let usable = thread::available_parallelism().map_or(1, usize::from);
        // The two differ under a container's quota, which the PEs share.
        Ok(Self(match usable == own.len() {
            true => union.len(),
            false => usable,
        }))
    }

    /// Whether `threads` that spin would take turns.
    pub(crate) fn are_crowded_by(self, threads: u32) -> bool {
        threads as usize > self.0
    }
}
