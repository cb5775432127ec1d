//! The host side of `wave`: a scalar model of `Block`.

use rushmem::{Error, Matrix, Shape};
use rushmem_bench_kernels::wave::{Seen, offer, tickets, wave};
use serde_json::json;

use crate::harness::{Harness, Trial, Verdict, expect};

const SHAPES: [(u32, u32); 6] = [(1, 1), (1, 4), (2, 64), (3, 100), (2, 1024), (1024, 1024)];

/// Larger grids get two fields rather than all.
const MOST_THREADS_FOR_ALL_FIELDS: usize = 4096;

const FIXED_FIELDS: [u64; 7] = [
    u64::MAX,
    0x00f0_fd8f_350f_0010,
    0xfff0_ffff_0fff_f0ff,
    0x0fc0_0000_2000_2004,
    0x1010_1010_1010_1010,
    0xa,
    0,
];

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    let mut random = fastrand::Rng::with_seed(1);
    let fields: Vec<u64> = (FIXED_FIELDS.into_iter())
        .chain((0..64).map(|bit| 1 << bit))
        .chain(
            (1..64)
                .step_by(5)
                .flat_map(|run| [(1 << run) - 1, u64::MAX << run, 0x1ff << run]),
        )
        .chain((0..16).map(|_| random.u64(..)))
        .collect();
    let chosen = harness
        .options
        .workgroups
        .or(harness.options.threads)
        .is_some();
    for &(workgroups, threads) in &SHAPES[if chosen { SHAPES.len() - 1 } else { 0 }..] {
        let shape = harness.shape(workgroups, threads);
        let count = if thread_count(shape) > MOST_THREADS_FOR_ALL_FIELDS {
            2
        } else {
            fields.len()
        };
        let parameters = |calls| json!({"workgroups": shape.workgroups, "threads": shape.threads, "calls": calls});
        harness.row(parameters("all methods"), "us", |harness| {
            let mut all = Trial {
                value: 0.0,
                verdict: Ok(()),
            };
            for &field in &fields[..count] {
                let trial = methods_trial(harness, shape, field)?;
                all.value += trial.value / count as f64;
                all.verdict = all.verdict.and(
                    trial
                        .verdict
                        .map_err(|why| format!("field {field:#x}: {why}")),
                );
            }
            Ok(all)
        })?;
        harness.row(parameters("fetch_incr"), "us", |harness| {
            tickets_trial(harness, shape)
        })?;
    }
    Ok(())
}

fn thread_count(shape: Shape) -> usize {
    shape.workgroups as usize * shape.threads as usize
}

fn tickets_trial(harness: &Harness, shape: Shape) -> Result<Trial, Error> {
    let job = harness.job;
    let (counter, taken) = (job.alloc_zeroed(1)?, job.alloc_zeroed(thread_count(shape))?);
    let seconds = harness.launch(1, shape, tickets(counter.at(0), taken.all()))?;
    let verdict = match job.my_pe() {
        0 => check_tickets(job.read(taken.all())?, job.read(counter.all())?[0]),
        _ => Ok(()),
    };
    Ok(Trial {
        value: seconds * 1e6,
        verdict,
    })
}

fn methods_trial(harness: &Harness, shape: Shape, field: u64) -> Result<Trial, Error> {
    let (job, device) = (harness.job, harness.job.properties());
    let (lanes, threads) = (device.wave_size as usize, shape.threads as usize);
    let waves = threads.div_ceil(lanes);
    let rows = shape.workgroups as usize * waves;
    let counters = job.alloc_zeroed(1 + thread_count(shape))?;
    let seen = job.alloc_zeroed::<Seen>(rows * lanes)?;
    let call = wave(
        field,
        counters.at(0),
        counters.slice(1..),
        Matrix::new(seen.all(), rows, lanes),
    );
    let value = harness.launch(1, shape, call)? * 1e6;
    if job.my_pe() != 0 {
        return Ok(Trial {
            value,
            verdict: Ok(()),
        });
    }

    let (seen, counter) = (job.read(seen.all())?, job.read(counters.slice(..1))?[0]);
    let each_wave = seen.chunks(lanes).enumerate().try_for_each(|(row, seen)| {
        let present = lanes.min(threads - row % waves * lanes);
        let active: Vec<usize> = (0..present).filter(|lane| field >> lane & 1 == 1).collect();
        let wrong = |why| format!("workgroup {}, wave {}, {why}", row / waves, row % waves);
        check_wave(seen, &active, device.splits_waves).map_err(wrong)
    });
    let taken = seen
        .iter()
        .filter(|seen| seen.mask != 0)
        .map(|seen| seen.ticket)
        .collect();
    Ok(Trial {
        value,
        verdict: each_wave.and_then(|()| check_tickets(taken, counter)),
    })
}

/// Where waves may be split, the lanes that took the branch must still agree on their parts.
fn check_wave(seen: &[Seen], active: &[usize], may_split: bool) -> Verdict {
    for (lane, actual) in seen.iter().enumerate() {
        let expected = match active.contains(&lane) {
            true => {
                let together = |other: &usize| !may_split || seen[*other].mask == actual.mask;
                let part: Vec<usize> = active.iter().copied().filter(together).collect();
                model(&part, lane, seen[part[0]].ticket)
            }
            false => Seen::default(),
        };
        expect(format_args!("lane {lane}"), expected, *actual)?;
    }
    Ok(())
}

fn model(active: &[usize], lane: usize, first_ticket: u32) -> Seen {
    let logical = active.partition_point(|&other| other < lane);
    Seen {
        mask: active.iter().map(|lane| 1 << lane).sum(),
        from_highest: offer(active[active.len() - 1] as u32),
        ticket: first_ticket.wrapping_add(logical as u32),
        lane: lane as u8,
        active: active.len() as u8,
        lowest: active[0] as u8,
        logical: logical as u8,
        is_lowest: (logical == 0).into(),
        answer: 42,
        zero: 0,
        private_ticket: 1,
    }
}

fn check_tickets(mut taken: Vec<u32>, counter: u32) -> Verdict {
    expect("the counter", taken.len(), counter as usize)?;
    taken.sort_unstable();
    (0..)
        .zip(taken)
        .try_for_each(|(expected, ticket)| expect("the next ticket", expected, ticket))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(field: u64, lane: usize) -> Seen {
        let active: Vec<usize> = (0..64).filter(|lane| field >> lane & 1 == 1).collect();
        model(&active, lane, 0)
    }

    #[test]
    fn the_model_has_the_known_values() {
        assert_eq!(at(0xfff0_ffff_0fff_f0ff, 0).active, 52);
        assert_eq!(at(0x00f0_fd8f_350f_0010, 16).lowest, 4);
        assert_eq!(at(0x0fc0_0000_2000_2004, 29).logical, 2);
        assert_eq!((at(0xa, 1).ticket, at(0xa, 3).ticket), (0, 1));
    }

    #[test]
    fn a_split_wave_passes_only_where_waves_may_split() {
        let seen = [at(0b01, 0), at(0b10, 1)];
        assert_eq!(check_wave(&seen, &[0, 1], true), Ok(()));
        assert!(check_wave(&seen, &[0, 1], false).is_err());
        assert!(check_wave(&seen, &[0], true).is_err());
    }
}
