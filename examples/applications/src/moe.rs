//! Dispatch and combine for a mixture of experts. A round is one of each.

use anyhow::{Result, ensure};
use application_kernels::moe::{Layer, PACK, TOP, dispatch_and_combine, stamp};
use application_kernels::random;
use rushmem::{Job, Module, bf16};

use crate::trials::{Outcome, Trials, at_least, fraction, sized, timed};

#[derive(clap::Args)]
pub struct Options {
    /// Tokens of each PE
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(1))]
    tokens: Option<usize>,
    /// Numbers in a token, a multiple of 8
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(1))]
    hidden: Option<usize>,
    /// Experts in all, of which each token chooses 8
    #[arg(long, value_name = "N", value_parser = at_least::<usize>(TOP as u64))]
    experts: Option<usize>,
    #[command(flatten)]
    trials: Trials,
}

/// A PE's tokens, and what a router has chosen for them.
struct Batch {
    tokens: Vec<bf16>,
    experts: Vec<u32>,
    weights: Vec<bf16>,
}

pub fn run(job: &Job, kernels: &Module, options: &Options) -> Result<Outcome> {
    let count = options.tokens.unwrap_or(sized(job, 128, 6));
    let hidden = options.hidden.unwrap_or(sized(job, 7168, 328));
    let all_experts = options.experts.unwrap_or(sized(job, 256, 16));
    let rounds = options.trials.rounds.unwrap_or(sized(job, 100, 3));
    // Half of an H100's threads. PEs that share a GPU may never start grids that fill it together.
    let shape = options
        .trials
        .shape(job, 448 / job.n_pes(), 128)
        .cooperative();
    let pes = job.n_pes() as usize;
    let (own_experts, capacity) = (all_experts.div_ceil(pes), count * pes);
    ensure!(
        hidden.is_multiple_of(PACK),
        "--hidden must be a multiple of {PACK}"
    );
    ensure!(
        own_experts.max(TOP).saturating_mul(capacity) <= u32::MAX as usize,
        "there are too many tokens and experts to number in 32 bits"
    );

    let batch = Batch::random(job.my_pe(), count, hidden, all_experts);
    let expected = batch.reference(hidden, rounds - 1);
    let tokens = job.alloc_from(&batch.tokens)?;
    let (experts, weights) = (
        job.alloc_from(&batch.experts)?,
        job.alloc_from(&batch.weights)?,
    );
    let (rows, arrivals) = (job.alloc(count * TOP)?, job.alloc(capacity * TOP)?);
    let inbox = job.alloc(own_experts * capacity * hidden)?;

    options.trials.repeat(job, rounds, || {
        let counts = job.alloc_zeroed(2 * (1 + own_experts))?;
        let answers = job.alloc_zeroed(count * TOP * hidden)?;
        let output = job.alloc_zeroed(count * hidden)?;
        let layer = Layer {
            hidden,
            capacity,
            tokens: tokens.all(),
            experts: experts.all(),
            weights: weights.all(),
            rows: rows.all(),
            counts: counts.all(),
            inbox: inbox.all(),
            arrivals: arrivals.all(),
            answers: answers.all(),
            output: output.all(),
        };
        let seconds = timed(job, kernels, shape, dispatch_and_combine(layer, rounds))?;
        Ok((seconds, job.read(output.all())? == expected))
    })
}

impl Batch {
    /// Each token chooses different experts, all with the same chance.
    fn random(pe: u32, count: usize, hidden: usize, all_experts: usize) -> Self {
        let mut index = u64::from(pe) << 40;
        let mut next = || {
            index += 1;
            random(index)
        };
        let mut numbers = |count| {
            (0..count)
                .map(|_| bf16::from_f32(fraction(next()) - 0.5))
                .collect()
        };
        let (tokens, weights) = (numbers(count * hidden), numbers(count * TOP));
        let mut experts = Vec::new();
        while experts.len() < count * TOP {
            let expert = (next() % all_experts as u64) as u32;
            if !experts[experts.len() / TOP * TOP..].contains(&expert) {
                experts.push(expert);
            }
        }
        Self {
            tokens,
            experts,
            weights,
        }
    }

    /// The output of `round` if all experts are at hand.
    fn reference(&self, hidden: usize, round: u32) -> Vec<bf16> {
        Vec::from_iter(self.tokens.iter().enumerate().map(|(index, &number)| {
            let terms = (index / hidden * TOP..).take(TOP).map(|choice| {
                let answer = match index % hidden {
                    0 => stamp(self.experts[choice], round),
                    _ => number,
                };
                self.weights[choice].to_f32() * answer.to_f32()
            });
            bf16::from_f32(terms.sum())
        }))
    }
}
