//! Atomics, one at a time and under contention.

use std::collections::HashMap;

use fastrand::Rng;
use rushmem::{DeviceKind, Shape};
use rushmem_conformance_kernels::Scope;
use rushmem_conformance_kernels::atomics::{Attempt, Kind, Type, Variant, contend, crowd};
use rushmem_conformance_kernels::step::{Op, Step};

use crate::case::{Fixture, Outcome, expect, self_checking, wrong};
use crate::script::{Script, after_atomic, fetches, plain, width};

const CELLS: u64 = 3;

/// Every atomic of the API.
pub(super) fn variants() -> Vec<Variant> {
    let mut all = Vec::new();
    for &cell_type in Type::ALL {
        let is_integer = !matches!(cell_type, Type::F32 | Type::F64);
        for &kind in Kind::ALL
            .iter()
            .filter(|kind| is_integer || matches!(kind, Kind::Fetch | Kind::Set | Kind::Swap))
        {
            all.push(Variant {
                kind,
                cell_type,
                nonblocking: false,
            });
            all.extend(fetches(kind).then_some(Variant {
                kind,
                cell_type,
                nonblocking: true,
            }));
        }
    }
    all
}

/// A step with random operands, whose compare succeeds half of the time.
pub(super) fn atomic(script: &mut Script, variant: Variant, pe: u32, cell: usize) -> Step {
    let held = script.word(pe, cell, width(variant.cell_type));
    let flipped = u64::from(script.rng.bool()) << script.rng.usize(..8 * width(variant.cell_type));
    let (dest, value) = (script.room(8, 0), script.rng.u64(..));
    Step {
        pe,
        cell,
        dest,
        value,
        compare: held ^ flipped,
        variant: variant.encode(),
        ..plain(Op::Atomic)
    }
}

/// Each on random cells, and on all ones, where a carry would spill into the neighbour.
pub(super) fn every_type(script: &mut Script) {
    for variant in variants() {
        let bytes = width(variant.cell_type);
        let cells = [
            script.room(8, 0),
            script.room(8, bytes),
            script.room_with(0, |_, _| vec![0xff; 8]),
        ];
        for (cell, pe) in cells
            .into_iter()
            .flat_map(|cell| (0..script.pes).map(move |pe| (cell, pe)))
            .collect::<Vec<_>>()
        {
            let step = atomic(script, variant, (pe + 1) % script.pes, cell);
            script.on(pe, step);
        }
    }
}

/// All threads of all PEs aim at a few cells of PE 0, in the patterns that waves combine or not.
pub(super) fn contended(fixture: &Fixture) -> Outcome {
    let is_checked = |variant: &Variant| {
        matches!(variant.cell_type, Type::U32 | Type::I64)
            && !variant.nonblocking
            && !matches!(variant.kind, Kind::Fetch | Kind::Set)
    };
    // Every PE must go through all of them, whatever it finds.
    variants()
        .into_iter()
        .filter(is_checked)
        .map(|variant| contend_with(fixture, variant))
        .fold(Ok(()), Outcome::and)
}

/// A workgroup has one ring, whose slots its threads' first round alone would fill twice, while the
/// earliest of them still hold theirs to collect a reply.
pub(super) fn crowded(fixture: &Fixture) -> Outcome {
    const ROUNDS: u64 = 2;
    let shape = Shape::new(1, fixture.job.properties().max_workgroup_size);
    let words = fixture.check(self_checking!(crowd), Scope::Thread, shape, ROUNDS)?;
    let count = shape.total_threads() * ROUNDS;
    expect(
        "the two counters, and the sum of the numbers taken",
        &[count, count, count * (count - 1) / 2][..],
        &words[..3],
    )
}

fn contend_with(fixture: &Fixture, variant: Variant) -> Outcome {
    let (job, lanes) = (fixture.job, fixture.job.properties().wave_size);
    let (shape, rounds) = match job.device() {
        DeviceKind::Host => (Shape::new(1, 1), 3000),
        _ => (Shape::new(2, lanes + 21), 16),
    };
    let mut rng = Rng::with_seed(fixture.seed << 16 ^ u64::from(job.my_pe()));
    let threads = (shape.workgroups * shape.threads) as usize;
    let attempts: Vec<Attempt> = (0..rounds)
        .flat_map(|round| attempts(variant.kind, round, threads, &mut rng))
        .collect();
    let first = if matches!(variant.kind, Kind::And | Kind::FetchAnd) {
        u64::MAX >> (64 - 8 * width(variant.cell_type))
    } else {
        0
    };
    let (cells, attempts) = (
        job.alloc_from(&[first; CELLS as usize])?,
        job.alloc_from(&attempts)?,
    );

    fixture
        .module
        .run(shape, contend(variant, cells.all(), attempts.all()))?;

    let attempts = job.read(attempts.all())?;
    let everyones = job
        .gather(&bytemuck::cast_slice::<_, [u64; 4]>(&attempts).to_vec())?
        .concat();
    if job.my_pe() != 0 {
        return Ok(());
    }
    for (cell, last) in (0..).zip(job.read(cells.all())?) {
        let on_cell = bytemuck::cast_slice::<_, Attempt>(&everyones)
            .iter()
            .filter(|attempt| attempt.cell == cell);
        check_history(variant, first, last, on_cell)?;
    }
    Ok(())
}

/// One round: whole waves, or some of their lanes; one cell or several; one operand or many.
fn attempts(kind: Kind, round: usize, threads: usize, rng: &mut Rng) -> Vec<Attempt> {
    let operand = |rng: &mut Rng| match kind {
        Kind::And | Kind::FetchAnd => !(u64::from(rng.u8(..64) == 0) << rng.u8(..64)),
        Kind::Or | Kind::FetchOr => u64::from(rng.u8(..64) == 0) << rng.u8(..64),
        Kind::CompareSwap => rng.u64(..3),
        _ => rng.u64(..),
    };
    let (common_cell, common_value) = (rng.u64(..CELLS), operand(rng));
    let attempt = |_| Attempt {
        cell: match round % 4 {
            1 if rng.bool() => CELLS,
            2 if round % 8 == 2 => rng.u64(..CELLS),
            2 if rng.u8(..8) != 0 => CELLS,
            _ => common_cell,
        },
        value: if round.is_multiple_of(3) {
            common_value
        } else {
            operand(rng)
        },
        compare: rng.u64(..3),
        old: 0,
    };
    (0..threads).map(attempt).collect()
}

/// If atomics go one at a time, each value that the cell held was made once and replaced once.
fn check_history<'a>(
    variant: Variant,
    first: u64,
    last: u64,
    attempts: impl Iterator<Item = &'a Attempt>,
) -> Outcome {
    let after = |old, attempt: &Attempt| after_atomic(variant, old, attempt.value, attempt.compare);
    if !fetches(variant.kind) {
        return expect(
            format_args!("the cell after all of {variant:?}"),
            attempts.fold(first, after),
            last,
        );
    }
    let mut surplus = HashMap::from([(first, 1)]);
    *surplus.entry(last).or_default() -= 1;
    for attempt in attempts {
        *surplus.entry(attempt.old).or_default() -= 1;
        *surplus.entry(after(attempt.old, attempt)).or_default() += 1;
    }
    let unbalanced = surplus
        .into_iter()
        .filter(|&(_, surplus)| surplus != 0)
        .min();
    unbalanced.map_or(Ok(()), |(value, surplus)| {
        Err(wrong(format_args!("with {variant:?}, how much more often the cell was given {value:#x} than found with it"), 0, surplus))
    })
}
