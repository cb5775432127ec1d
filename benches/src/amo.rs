//! The host side of `amo`.

use std::fmt::Debug;

use rushmem::{Atomic, Error, Shape};
use rushmem_bench_kernels::amo::{Job, Op, SET_VALUE, Type, amo};
use rushmem_bench_kernels::with_amo_type;
use serde_json::json;

use crate::harness::{Harness, Trial, Verdict, expect, expect_each};

const TYPES: [Type; 6] = [
    Type::F32,
    Type::F64,
    Type::I32,
    Type::I64,
    Type::U32,
    Type::U64,
];

pub(crate) fn run(harness: &mut Harness) -> Result<(), Error> {
    let (shape, rounds) = match harness.on_gpu() {
        true => (harness.shape(64, 256), harness.rounds(20, 200)),
        false => (harness.shape(8, 256), harness.rounds(5, 20)),
    };
    let name = |value: &dyn Debug| format!("{value:?}").to_lowercase();
    for (addressing, per_block) in [("per-block", true), ("per-grid", false)] {
        for op in [Op::Fetch, Op::Set, Op::Swap] {
            for cell_type in TYPES {
                let job = Job {
                    op,
                    cell_type,
                    per_block,
                    target: harness.target(),
                    rounds,
                };
                let parameters = json!({
                    "workgroups": shape.workgroups, "threads": shape.threads,
                    "addressing": addressing, "op": name(&op), "type": name(&cell_type),
                });
                harness.row(parameters, "Gop/s", |harness| {
                    with_amo_type!(cell_type, T => trial::<T>(harness, shape, job, |value| value as usize))
                })?;
            }
        }
    }
    Ok(())
}

fn trial<T: Atomic + From<u16> + Debug>(
    harness: &Harness,
    shape: Shape,
    config: Job,
    to_index: fn(T) -> usize,
) -> Result<Trial, Error> {
    let (job, rounds) = (harness.job, config.rounds.total() as usize);
    let threads = shape.workgroups as usize * shape.threads as usize;
    let cell_count = rounds
        * if config.per_block {
            shape.workgroups as usize
        } else {
            1
        };
    let words = |count: usize| count.saturating_mul(size_of::<T>()).div_ceil(8);
    let cells = job.alloc_zeroed::<u64>(words(cell_count))?;
    let returned = job.alloc::<u64>(words(rounds * threads))?;
    let clocks = job.alloc_zeroed(shape.workgroups as usize)?;
    let kept = returned.all().cast::<T>().slice(..rounds * threads);
    let keeps = job.my_pe() == 0 && config.op != Op::Set;
    if keeps {
        job.write(kept, &vec![T::from(u16::MAX); kept.len()])?;
    }

    harness.launch(
        1,
        shape,
        amo(config, cells.all(), returned.all(), clocks.all()),
    )?;

    let value = threads as f64 * f64::from(config.rounds.timed) / harness.span(clocks.all())? / 1e9;
    let words = job
        .gather(&job.read(cells.all())?)?
        .swap_remove(config.target as usize);
    let cells = &bytemuck::cast_slice::<u64, T>(&words)[..cell_count];
    let returned = if keeps { job.read(kept)? } else { Vec::new() };
    let verdict = match config.op {
        Op::Fetch => expect_each("fetch", T::zeroed(), &returned).and(expect_each(
            "cell",
            T::zeroed(),
            cells,
        )),
        Op::Set => expect_each("cell", T::from(SET_VALUE), cells),
        Op::Swap => check_swaps(cells, &returned, shape.threads as usize, to_index),
    };
    Ok(Trial { value, verdict })
}

/// For each cell, the values returned and the last are exactly the values written and the first 0.
fn check_swaps<T: Atomic + From<u16> + Debug>(
    cells: &[T],
    returned: &[T],
    threads: usize,
    to_index: fn(T) -> usize,
) -> Verdict {
    let per_cell = (returned.len() / cells.len()).max(1);
    for (index, (last, returned)) in cells.iter().zip(returned.chunks(per_cell)).enumerate() {
        let mut times = vec![0; threads + 1];
        for &value in returned.iter().chain([last]) {
            let written = to_index(value).min(threads);
            expect(
                format_args!("cell {index} held a value never written"),
                T::from(written as u16),
                value,
            )?;
            times[written] += 1;
        }
        expect(
            format_args!("cell {index} ends as 0"),
            false,
            *last == T::zeroed(),
        )?;
        for (value, &seen) in times.iter().enumerate() {
            let written = if value == 0 { 1 } else { per_cell / threads };
            expect(
                format_args!("times that cell {index} held {value}"),
                written,
                seen,
            )?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_swap_check_notices_lost_repeated_and_invented_values() {
        let check = |last: u32, returned: [u32; 3]| {
            super::check_swaps(&[last], &returned, 3, |v| v as usize)
        };
        assert_eq!(check(1, [2, 3, 0]), Ok(()));
        assert!(check(3, [0, 0, 2]).is_err());
        assert!(check(3, [0, 1, 1]).is_err());
        assert!(check(3, [0, 1, 7]).is_err());
        assert!(check(0, [1, 2, 3]).is_err());
    }
}
