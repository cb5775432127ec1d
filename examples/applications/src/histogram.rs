//! A distributed histogram of keys that follow Zipf's law.

use anyhow::{Result, ensure};
use application_kernels::histogram::count_keys;
use application_kernels::random;
use rushmem::{Job, Module};

use crate::trials::{Outcome, Trials, at_least, fraction, sized, timed};

#[derive(clap::Args)]
pub struct Options {
    /// Bins in all
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(1))]
    bins: Option<usize>,
    /// Keys of each PE
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(1))]
    keys: Option<usize>,
    /// The key of rank r has the weight 1 / r^S
    #[arg(long, value_name = "S", default_value_t = 1.2)]
    skew: f64,
    /// Sort each PE's keys beforehand
    #[arg(long)]
    sorted: bool,
    #[command(flatten)]
    trials: Trials,
}

pub fn run(job: &Job, kernels: &Module, options: &Options) -> Result<Outcome> {
    ensure!(options.skew >= 0.0, "the skew must be 0 or more");
    let bins = options.bins.unwrap_or(sized(job, 1 << 16, 500));
    let each = options.keys.unwrap_or(sized(job, 1 << 19, 2000));
    let rounds = options.trials.rounds.unwrap_or(sized(job, 100, 2));
    let shape = options.trials.shape(job, 128 / job.n_pes(), 1024);
    let (me, pes) = (job.my_pe() as usize, job.n_pes() as usize);

    let mut all_keys = zipf(each * pes, bins, options.skew);
    let mut expected = vec![0; bins.div_ceil(pes)];
    for &key in all_keys.iter().filter(|&&key| key as usize % pes == me) {
        expected[key as usize / pes] += u64::from(rounds);
    }
    let keys = &mut all_keys[me * each..][..each];
    if options.sorted {
        keys.sort_unstable();
    }
    let keys = job.alloc_from(keys)?;

    options.trials.repeat(job, rounds, || {
        let counts = job.alloc_zeroed(expected.len())?;
        let (bins, keys) = (counts.all(), keys.all());
        let seconds = timed(job, kernels, shape, count_keys(bins, keys, rounds))?;
        Ok((seconds, job.read(bins)? == expected))
    })
}

/// `count` independent keys below `bins`.
fn zipf(count: usize, bins: usize, skew: f64) -> Vec<u32> {
    // A prime above any number of bins, which scatters the frequent keys among them.
    const STRIDE: usize = 2_654_435_761;
    let mut total = 0.0;
    let cumulative = Vec::from_iter((1..=bins).map(|rank| {
        total += (rank as f64).powf(-skew);
        total
    }));
    Vec::from_iter((0..count as u64).map(|index| {
        let drawn = f64::from(fraction(random(index))) * total;
        (cumulative.partition_point(|&sum| sum < drawn) * STRIDE % bins) as u32
    }))
}
