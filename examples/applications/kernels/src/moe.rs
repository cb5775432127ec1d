//! The communication of a mixture-of-experts layer. Dispatch sends each token to the experts that
//! it has chosen; combine brings their answers back and adds them up. Expert `e` is on PE
//! `e % n_pes`.

use core::array::from_fn;
use core::ops::Range;

use rushmem_core::{Ctx, KernelArg, SymSlice, bf16, kernel};

/// The experts that a token chooses. Choice `c` of a PE belongs to its token `c / TOP`.
pub const TOP: usize = 8;

/// The numbers that a thread reads in one access, as a `u128`.
pub const PACK: usize = 8;

/// One PE's part of the layer. Tokens and answers are rows of `hidden` numbers.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Layer<'a> {
    /// A multiple of [`PACK`].
    pub hidden: usize,
    /// The rows that each expert has in the inbox: one for every token of the job.
    pub capacity: usize,
    /// The input.
    pub tokens: SymSlice<'a, bf16>,
    /// The expert of each choice.
    pub experts: SymSlice<'a, u32>,
    /// The weight of each choice.
    pub weights: SymSlice<'a, bf16>,
    /// The row that each choice has got in its expert's inbox.
    pub rows: SymSlice<'a, u32>,
    /// The rows taken in all, then those of each of this PE's experts. They start as 0. Rounds
    /// alternate between two such halves, so that one can be cleared while the other is read.
    pub counts: SymSlice<'a, u32>,
    /// The tokens for this PE's experts, packed by expert as a matrix product needs them.
    pub inbox: SymSlice<'a, bf16>,
    /// For each token in the inbox: its row, and its sender's choice times `n_pes` plus that PE.
    pub arrivals: SymSlice<'a, [u32; 2]>,
    /// The answer to each choice.
    pub answers: SymSlice<'a, bf16>,
    /// For each token, the weighted sum of its answers.
    pub output: SymSlice<'a, bf16>,
}

/// What stands in for an expert, so that the time is all communication: its answer is the token
/// with this as its first number.
#[inline(always)]
pub fn stamp(expert: u32, round: u32) -> bf16 {
    bf16::from_f32((expert.wrapping_add(round) % 256) as f32)
}

/// Dispatches and combines `rounds` times. It needs a cooperative launch.
#[kernel]
pub fn dispatch_and_combine(shmem: Ctx, layer: Layer, rounds: u32) {
    let (grid, half) = (shmem.grid(), layer.counts.len() / 2);
    for round in 0..rounds {
        let turn = round as usize % 2;
        let [counts, spare] = [turn, 1 - turn].map(|turn| layer.counts.part(turn, half));
        dispatch(&shmem, layer, counts);
        grid.barrier_all();
        answer(&shmem, layer, shmem.local(counts).get(0), round);
        for index in grid.share(spare.len()) {
            shmem.local(spare).set(index, 0);
        }
        grid.barrier_all();
        add_up(&shmem, layer);
    }
}

/// Reserves a row in an inbox for each choice, and puts the token there.
#[inline(always)]
fn dispatch(shmem: &Ctx, layer: Layer, counts: SymSlice<u32>) {
    let (workgroup, pes, hidden) = (shmem.workgroup(), shmem.n_pes(), layer.hidden);
    let (experts, rows) = (shmem.local(layer.experts), shmem.local(layer.rows));
    let choices = workgroup_share(shmem, experts.len());
    // A thread for each choice, so that all round trips overlap.
    let unordered = shmem.unordered();
    for index in workgroup.share(choices.len()) {
        let choice = choices.start + index;
        let expert = experts.get(choice);
        let (pe, there) = (expert % pes, expert / pes);
        let arrival = unordered.fetch_inc(counts.at(0), pe);
        let place = unordered.fetch_inc(counts.at(1 + there as usize), pe);
        let row = there * layer.capacity as u32 + place;
        let sender = choice as u32 * pes + shmem.my_pe();
        shmem.p(layer.arrivals.at(arrival as usize), [row, sender], pe);
        rows.set(choice, row);
    }
    workgroup.sync_threads();
    for choice in choices {
        let row = layer.inbox.part(rows.get(choice) as usize, hidden);
        let token = layer.tokens.part(choice / TOP, hidden);
        workgroup.put_nbi(row, token, experts.get(choice) % pes);
    }
}

/// Returns the answer to each token that has arrived.
#[inline(always)]
fn answer(shmem: &Ctx, layer: Layer, arrivals: u32, round: u32) {
    let (workgroup, pes, hidden) = (shmem.workgroup(), shmem.n_pes(), layer.hidden);
    for arrival in workgroup_share(shmem, arrivals as usize) {
        let [row, sender] = shmem.local(layer.arrivals).get(arrival);
        let token = layer.inbox.part(row as usize, hidden);
        if workgroup.is_leader() {
            let expert = row / layer.capacity as u32 * pes + shmem.my_pe();
            shmem.local(token).set(0, stamp(expert, round));
        }
        let answer = layer.answers.part((sender / pes) as usize, hidden);
        workgroup.put_nbi(answer, token, sender % pes);
    }
}

/// Weighs and adds each token's answers, in `f32`.
#[inline(always)]
fn add_up(shmem: &Ctx, layer: Layer) {
    let [weights, answers, output] = [layer.weights, layer.answers, layer.output]
        .map(|numbers| shmem.local(numbers.cast::<u128>()));
    let packs = layer.hidden / PACK;
    for index in shmem.grid().share(output.len()) {
        let (token, pack) = (index / packs, index % packs);
        // All loads come before the first use, so that they are in flight together.
        let terms: [u128; TOP] = from_fn(|k| answers.get((token * TOP + k) * packs + pack));
        let (weights, mut sums) = (widen(weights.get(token)), [0.0; PACK]);
        for k in 0..TOP {
            let term = widen(terms[k]);
            sums = from_fn(|i| sums[i] + weights[k] * term[i]);
        }
        output.set(index, bytemuck::cast(sums.map(bf16::from_f32)));
    }
}

/// A `bf16` is the upper half of an `f32`. `bf16::to_f32` would also test each for NaN.
#[inline(always)]
fn widen(pack: u128) -> [f32; PACK] {
    let pairs: [u32; PACK / 2] = bytemuck::cast(pack);
    from_fn(|i| match i % 2 {
        0 => f32::from_bits(pairs[i / 2] << 16),
        _ => f32::from_bits(pairs[i / 2] & 0xffff_0000),
    })
}

/// The calling workgroup's part of `0..count`.
#[inline(always)]
fn workgroup_share(shmem: &Ctx, count: usize) -> Range<usize> {
    let start = |workgroup: usize| workgroup * count / shmem.workgroup_count();
    start(shmem.workgroup_index())..start(shmem.workgroup_index() + 1)
}
