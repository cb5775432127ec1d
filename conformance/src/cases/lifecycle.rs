//! Starting and finalizing the library.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use rushmem::{Config, Error, Job, Sum};

use crate::case::{Outcome, expect};

/// Returns the number of PEs, as a reduction finds it.
fn count_pes(job: &Job) -> Result<u32, Error> {
    let one = job.alloc_from(&[1_u32])?;
    job.blocking()
        .reduce(job.world(), Sum, one.all(), one.all())?;
    Ok(job.read(one.all())?[0])
}

/// This process's descriptors, threads and shared mappings.
fn resources() -> io::Result<[usize; 3]> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let shared = maps.lines().filter(|line| {
        line.split(' ')
            .nth(1)
            .is_some_and(|mode| mode.ends_with('s'))
    });
    Ok([
        fs::read_dir("/proc/self/fd")?.count(),
        fs::read_dir("/proc/self/task")?.count(),
        shared.count(),
    ])
}

pub(super) fn repeated_init(config: &Config) -> Outcome {
    let (outer, inner) = (config.init()?, config.init()?);
    inner.finalize()?;
    let (pes, mut counts) = (outer.n_pes(), vec![count_pes(&outer)?]);
    outer.finalize()?;

    let before = resources()?;
    for _ in 0..20 {
        counts.push(config.run(count_pes)?);
    }
    // A transport's threads may take a moment to notice that it is gone.
    let (start, mut after) = (Instant::now(), resources()?);
    let grown = |after: [usize; 3]| [0, 1, 2].map(|kind| after[kind].saturating_sub(before[kind]));
    while grown(after) != [0; 3] && start.elapsed() < Duration::from_secs(5) {
        thread::sleep(Duration::from_millis(10));
        after = resources()?;
    }
    expect("the PEs that each job counted", vec![pes; 21], counts)?;
    expect(
        "the descriptors, threads and shared mappings gained",
        [0; 3],
        grown(after),
    )
}

/// The last PE is a second late once, and a little late in the other jobs.
pub(super) fn late_finalize(config: &Config) -> Outcome {
    let jobs = if config.resolve()?.0.has_host_heap() {
        100
    } else {
        10
    };
    for round in 0..jobs {
        let job = config.init()?;
        let (buffer, last) = (job.alloc_zeroed::<u8>(2 * 4096)?, job.n_pes() - 1);
        if job.my_pe() == last {
            thread::sleep(Duration::from_millis(if round == 0 { 1000 } else { 2 }));
        }
        let (dest, source) = (buffer.slice(4096..), buffer.slice(..4096));
        for pe in [last, 0] {
            match job.ctx() {
                Ok(shmem) => shmem.put_nbi(dest, source, pe),
                Err(_) => job.stream().put(dest, source, pe)?,
            }
        }
        drop(buffer);
        job.finalize()?;
    }
    let (counted, pes) = config.run(|job| Ok::<_, Error>((count_pes(job)?, job.n_pes())))?;
    expect("the PEs that the next job counts", pes, counted)
}
