//! Race-free programs for all PEs, and the sequential model that says what they leave in memory.
//!
//! Every PE builds the same script. Each step takes effect in the model as it is added, and is kept
//! if this PE is to run it. Afterwards the PE's whole arena must equal the model's, so stray writes
//! show as well as missing ones.

mod arithmetic;
mod execute;
mod model;

use std::ops::Range;

use fastrand::Rng;
use rushmem_conformance_kernels::Scope;
use rushmem_conformance_kernels::step::{Op, Step};

use crate::case::Fixture;

pub(crate) use arithmetic::NUMBER_TYPES;
pub(crate) use execute::Executor;
pub(crate) use model::{after_atomic, fetches, width};

/// Bytes left untouched around everything.
const GUARD: usize = 16;

/// The teams that steps can name.
#[derive(Clone, Copy)]
pub(crate) enum TeamName {
    World,
    /// Every other PE, from the last down.
    Backwards,
    /// Rows of two, which all work at once.
    Rows,
}

impl TeamName {
    pub(crate) const ALL: [Self; 3] = [Self::World, Self::Backwards, Self::Rows];

    /// The members of each team of this name, by rank.
    pub(crate) fn members(self, pes: u32) -> Vec<Vec<u32>> {
        let all: Vec<u32> = (0..pes).collect();
        match self {
            Self::World => vec![all],
            Self::Backwards => vec![all.into_iter().rev().step_by(2).collect()],
            Self::Rows => all.chunks(2).map(Vec::from).collect(),
        }
    }
}

pub(crate) struct Script {
    pub(crate) pes: u32,
    /// The same on all PEs.
    pub(crate) rng: Rng,
    /// Whether steps may be atomics, which a group cannot make.
    pub(crate) allows_atomics: bool,
    me: u32,
    /// What this PE's arena holds before the first step.
    initial: Vec<u8>,
    /// What every PE's arena holds after the steps so far.
    arenas: Vec<Vec<u8>>,
    steps: Vec<Step>,
    /// The writes to this PE's arena, in order, with their issuers.
    writes: Vec<(Range<usize>, u32, Step)>,
}

impl Script {
    pub(crate) fn new(fixture: &Fixture, executor: Executor) -> Self {
        let (me, pes, seed) = (fixture.job.my_pe(), fixture.job.n_pes(), fixture.seed);
        let allows_atomics = !matches!(
            executor,
            Executor::Mixed | Executor::Kernel(Scope::Wave | Scope::Workgroup | Scope::Grid)
        );
        let arenas = vec![Vec::new(); pes as usize];
        Self {
            pes,
            rng: Rng::with_seed(seed),
            allows_atomics,
            me,
            initial: Vec::new(),
            arenas,
            steps: Vec::new(),
            writes: Vec::new(),
        }
    }

    /// The offset of `bytes` of fresh memory, `skew` bytes past a multiple of 16. It holds other
    /// random bytes on each PE.
    pub(crate) fn room(&mut self, bytes: usize, skew: usize) -> usize {
        let old = self.initial.len();
        let start = (old + GUARD).next_multiple_of(16) + skew;
        for arena in &mut self.arenas {
            arena.resize(start + bytes + GUARD, 0);
            self.rng.fill(&mut arena[old..]);
        }
        self.initial.extend(&self.arenas[self.me as usize][old..]);
        start
    }

    /// Fresh memory that starts as `contents(pe)`, which must have one length.
    pub(crate) fn room_with(
        &mut self,
        skew: usize,
        mut contents: impl FnMut(u32, &mut Rng) -> Vec<u8>,
    ) -> usize {
        let all: Vec<Vec<u8>> = (0..self.pes)
            .map(|pe| contents(pe, &mut self.rng))
            .collect();
        let start = self.room(all[0].len(), skew);
        for (arena, contents) in self.arenas.iter_mut().zip(&all) {
            arena[start..][..contents.len()].copy_from_slice(contents);
        }
        self.initial[start..][..all[0].len()].copy_from_slice(&all[self.me as usize]);
        start
    }

    /// A word that starts as 0.
    pub(crate) fn zero(&mut self) -> usize {
        self.room_with(0, |_, _| vec![0; 8])
    }

    /// Adds a step that is not a collective.
    pub(crate) fn on(&mut self, pe: u32, step: Step) {
        self.apply(pe, step);
        if pe == self.me {
            self.steps.push(step);
        }
    }

    /// Adds `step` on every PE, aimed at the next one.
    pub(crate) fn round_the_ring(&mut self, step: Step) {
        (0..self.pes).for_each(|pe| {
            self.on(
                pe,
                Step {
                    pe: (pe + 1) % self.pes,
                    ..step
                },
            )
        });
    }

    /// Adds a collective on the teams of a name. `step` takes a PE's rank and the team's size.
    pub(crate) fn together(&mut self, team: TeamName, step: impl Fn(usize, usize) -> Step) {
        for members in team.members(self.pes) {
            let step = |rank| Step {
                team: team as u32,
                ..step(rank, members.len())
            };
            let steps: Vec<Step> = (0..members.len()).map(step).collect();
            self.apply_collective(&members, &steps);
            self.steps.extend(
                members
                    .iter()
                    .position(|&pe| pe == self.me)
                    .map(|rank| steps[rank]),
            );
        }
    }

    /// Completes both contexts, and waits for all PEs.
    pub(crate) fn barrier(&mut self) {
        self.round_the_ring(Step {
            context: 1,
            ..plain(Op::Quiet)
        });
        self.together(TeamName::World, |_, _| plain(Op::Barrier));
    }
}

/// A step that moves no data.
pub(crate) fn plain(op: Op) -> Step {
    Step {
        op,
        width: 1,
        ..Step::default()
    }
}

/// A step whose destination and source both have `len` elements of `width` bytes.
pub(crate) fn transfer(op: Op, width: usize, dest: usize, source: usize, len: usize) -> Step {
    Step {
        op,
        width: width as u32,
        dest,
        dest_len: len,
        source,
        len,
        ..Step::default()
    }
}
