//! Which PEs share a machine.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Where one PE is among the others.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Placement {
    pub(crate) neighbours: Range<u32>,
    pub(crate) first_on_machine: u32,
    pub(crate) index_on_machine: u32,
    pub(crate) pes_on_machine: u32,
    /// The name of the hub through which the neighbours pass descriptors.
    pub(crate) neighbours_hub: String,
}

impl Placement {
    pub(crate) fn on_one_machine(pe: u32, pes: u32) -> Self {
        Self {
            neighbours: 0..pes,
            first_on_machine: 0,
            index_on_machine: pe,
            pes_on_machine: pes,
            neighbours_hub: String::new(),
        }
    }

    /// Every PE's placement, from every PE's machine. No other job has the name `job`.
    pub(crate) fn of_all(machines: &[&str], job: &str) -> Vec<Self> {
        let mut firsts_and_counts = HashMap::<&str, (u32, u32)>::new();
        let mut all = Vec::with_capacity(machines.len());
        for run in machines.chunk_by(|a, b| a == b) {
            let (first, len) = (all.len() as u32, run.len() as u32);
            let (first_on_machine, count) = firsts_and_counts.entry(run[0]).or_insert((first, 0));
            all.extend((*count..*count + len).map(|index_on_machine| Self {
                neighbours: first..first + len,
                first_on_machine: *first_on_machine,
                index_on_machine,
                pes_on_machine: 0,
                neighbours_hub: format!("{job}-{first}"),
            }));
            *count += len;
        }
        for (placement, machine) in all.iter_mut().zip(machines) {
            placement.pes_on_machine = firsts_and_counts[machine].1;
        }
        all
    }
}
