//! Random updates to a distributed table.

use anyhow::Result;
use application_kernels::table::{Update, update_table};
use rushmem::{Job, Module};

use crate::trials::{Outcome, Trials, at_least, sized, timed};

#[derive(clap::Args)]
pub struct Options {
    /// Words of the table on each PE
    #[arg(long, value_name = "N", value_parser = at_least::<u32>(1))]
    words: Option<u32>,
    /// Updates by each PE in a round
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(1))]
    updates: Option<usize>,
    #[command(flatten)]
    trials: Trials,
}

pub fn run(job: &Job, kernels: &Module, options: &Options) -> Result<Outcome> {
    let words = options.words.unwrap_or(sized(job, 1 << 18, 1000));
    let updates = options.updates.unwrap_or(sized(job, 1 << 20, 2000));
    let rounds = options.trials.rounds.unwrap_or(sized(job, 100, 2));
    let shape = options.trials.shape(job, 128 / job.n_pes(), 1024);

    let expected = reference(job, words, updates, rounds);
    options.trials.repeat(job, rounds, || {
        let table = job.alloc_zeroed(words as usize)?;
        let call = update_table(table.all(), updates, rounds);
        let seconds = timed(job, kernels, shape, call)?;
        Ok((seconds, job.read(table.all())? == expected))
    })
}

/// This PE's part of the table, from one loop over the updates of all.
fn reference(job: &Job, words: u32, updates: usize, rounds: u32) -> Vec<u64> {
    let mut table = vec![0_u64; words as usize];
    for index in 0..updates as u64 * u64::from(job.n_pes()) {
        let Update { pe, word, amount } = Update::new(index, job.n_pes(), words);
        if pe == job.my_pe() {
            table[word] = table[word].wrapping_add(amount.wrapping_mul(rounds.into()));
        }
    }
    table
}
