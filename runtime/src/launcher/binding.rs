//! Divides the CPUs that the launcher may use among its PEs.
//!
//! All of them are handed out. That leaves room for a PE's threads, and lets the kernel keep the
//! PEs of jobs that run side by side apart.

use std::{fs, thread};

use rustix::thread::CpuSet;

use crate::cpus;

/// A hardware thread. Sorting brings those of a core together, and the cores of a package.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cpu {
    package: usize,
    /// The number of its core's first CPU.
    core: usize,
    number: usize,
}

impl Cpu {
    fn locate(number: usize) -> Self {
        let first_number_in = |file| {
            let path = format!("/sys/devices/system/cpu/cpu{number}/topology/{file}");
            let text = fs::read_to_string(path).ok()?;
            text.split([',', '-', '\n']).next()?.parse().ok()
        };
        Self {
            package: first_number_in("physical_package_id").unwrap_or(0),
            core: first_number_in("thread_siblings_list").unwrap_or(number),
            number,
        }
    }
}

/// Each PE's CPUs, if there are enough for all.
pub(super) fn shares(pes: u32) -> Option<Vec<CpuSet>> {
    // Unlike the mask, this counts a container's quota.
    let usable = thread::available_parallelism().ok()?.get();
    if !(2..=usable).contains(&(pes as usize)) {
        return None;
    }
    let allowed = cpus::allowed().into_iter().map(Cpu::locate).collect();
    let to_set = |share: Vec<usize>| {
        let mut set = CpuSet::new();
        share.into_iter().for_each(|cpu| set.set(cpu));
        set
    };
    let shares = divide(allowed, pes as usize)?;
    Some(shares.into_iter().map(to_set).collect())
}

/// Hands out whole cores if each PE can have one, and else hardware threads.
fn divide(mut cpus: Vec<Cpu>, pes: usize) -> Option<Vec<Vec<usize>>> {
    cpus.sort_unstable();
    let cores = Vec::from_iter(cpus.chunk_by(|a, b| a.core == b.core));
    let threads = Vec::from_iter(cpus.chunks(1));
    let units = [cores, threads].into_iter().find(|all| all.len() >= pes)?;
    let start = |pe: usize| (pe * units.len()).div_ceil(pes);
    let share = |pe| units[start(pe)..start(pe + 1)].concat();
    let numbers = |pe| share(pe).iter().map(|cpu| cpu.number).collect();
    Some((0..pes).map(numbers).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two packages that take turns, four cores, and second threads numbered after all first ones.
    fn shares_among(pes: usize) -> Option<Vec<Vec<usize>>> {
        let cpu = |number| Cpu {
            package: number % 2,
            core: number % 4,
            number,
        };
        divide((0..8).map(cpu).collect(), pes)
    }

    #[test]
    fn pes_get_whole_cores_of_one_package() {
        assert_eq!(shares_among(2).unwrap(), [[0, 4, 2, 6], [1, 5, 3, 7]]);
        let uneven = [vec![0, 4, 2, 6], vec![1, 5], vec![3, 7]];
        assert_eq!(shares_among(3).unwrap(), uneven);
    }

    #[test]
    fn cores_are_split_only_when_they_must_be() {
        for pes in 5..=8 {
            let shares = shares_among(pes).unwrap();
            assert!(shares.iter().all(|share| !share.is_empty()));
            assert_eq!(shares.concat(), [0, 4, 2, 6, 1, 5, 3, 7]);
        }
        assert_eq!(shares_among(9), None);
    }
}
