//! A Jacobi solver. A round is a sweep.

use std::mem::swap;

use anyhow::Result;
use application_kernels::jacobi::{Band, Limits, solve};
use application_kernels::random;
use rushmem::{Job, Module};

use crate::trials::{Outcome, Trials, at_least, fraction, sized, timed};

#[derive(clap::Args)]
pub struct Options {
    /// Rows of each PE
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(2))]
    rows: Option<usize>,
    /// Points in a row, with the two on the boundary
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(3))]
    columns: Option<usize>,
    /// Sweeps from one test for convergence to the next
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = at_least::<u32>(1))]
    test_every: u32,
    /// Stop early when a sweep moves no point by more than this
    #[arg(long, value_name = "X", default_value_t = 1e-6)]
    tolerance: f32,
    #[command(flatten)]
    trials: Trials,
}

pub fn run(job: &Job, kernels: &Module, options: &Options) -> Result<Outcome> {
    let rows = options.rows.unwrap_or(sized(job, 14, 5));
    let columns = options.columns.unwrap_or(sized(job, 512, 70));
    let limits = Limits {
        sweeps: options.trials.rounds.unwrap_or(sized(job, 2000, 20)),
        test_every: options.test_every,
        tolerance: options.tolerance,
    };
    let shape = options.trials.shape(job, 14, 512).cooperative();

    let points = (rows * job.n_pes() as usize + 2) * columns;
    let start = Vec::from_iter((0..points as u64).map(|index| fraction(random(index))));
    let (expected, sweeps) = reference(&start, columns, limits);
    let first = job.my_pe() as usize * rows * columns;
    let start = &start[first..][..(rows + 2) * columns];
    let expected = &expected[first + columns..][..rows * columns];

    options.trials.repeat(job, sweeps, || {
        let fields = [job.alloc_from(start)?, job.alloc_from(start)?];
        let (halos, moved) = (job.alloc_zeroed(4 * columns)?, job.alloc_zeroed(2)?);
        let band = Band {
            rows,
            columns,
            fields: [fields[0].all(), fields[1].all()],
            halos: halos.all(),
            moved_here: moved.at(0),
            moved_anywhere: moved.at(1),
        };
        let seconds = timed(job, kernels, shape, solve(band, limits))?;
        let own_rows = fields[sweeps as usize % 2].slice(columns..(rows + 1) * columns);
        Ok((seconds, job.read(own_rows)? == expected))
    })
}

/// Solves the whole problem, and returns the field and the number of sweeps.
fn reference(start: &[f32], columns: usize, limits: Limits) -> (Vec<f32>, u32) {
    let (mut old, mut new) = (start.to_vec(), start.to_vec());
    for sweep in 1..=limits.sweeps {
        let mut moved = false;
        for row in 1..start.len() / columns - 1 {
            let [above, here, below] =
                [row - 1, row, row + 1].map(|row| &old[row * columns..][..columns]);
            let means = &mut new[row * columns..][..columns];
            for at in 1..columns - 1 {
                means[at] = 0.25 * (above[at] + below[at] + here[at - 1] + here[at + 1]);
                moved |= (means[at] - here[at]).abs() > limits.tolerance;
            }
        }
        swap(&mut old, &mut new);
        if !moved && sweep.is_multiple_of(limits.test_every) {
            return (old, sweep);
        }
    }
    (old, limits.sweeps)
}
