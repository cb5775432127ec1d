//! Random race-free programs.
//!
//! Between two barriers, each lot of memory belongs to one PE, wherever the lot is. Its owner adds
//! a fence or quiet exactly where the standard needs one, so a transport that does less fails.

use rushmem_conformance_kernels::atomics::{Kind, Variant};
use rushmem_conformance_kernels::reductions::PER_TYPE;
use rushmem_conformance_kernels::step::{Op, PRIVATE_BYTES, Step};

use super::atomics::{atomic, variants};
use super::collectives::{MOVING, REDUCING, add_moving, add_reducing};
use super::transfers::extent;
use crate::script::{NUMBER_TYPES, Script, TeamName, fetches, plain, transfer, width};

const PHASES: usize = 25;
const STEPS_PER_PE: usize = 30;
const LOTS_PER_PE: usize = 2;
const LOT_BYTES: usize = 160;

struct Lot {
    home: u32,
    offset: usize,
    owner: u32,
    /// The context with writes that may be in flight.
    writing: Option<u32>,
    /// The context with non-blocking gets that may be in flight.
    reading: Option<u32>,
}

pub(super) fn program(script: &mut Script) {
    // Never written, so it can be any put's source.
    let constants = script.room(2 * LOT_BYTES, 0);
    let (signal, offsets) = (
        script.zero(),
        [(); LOTS_PER_PE].map(|()| script.room(LOT_BYTES, 0)),
    );
    let variants = variants();
    for _ in 0..PHASES {
        let places = (0..script.pes).flat_map(|home| offsets.map(|offset| (home, offset)));
        let mut lots: Vec<Lot> = places
            .map(|(home, offset)| Lot {
                home,
                offset,
                owner: script.rng.u32(..script.pes),
                writing: None,
                reading: None,
            })
            .collect();
        for _ in 0..STEPS_PER_PE * script.pes as usize {
            let lot = script.rng.usize(..lots.len());
            let step = random_step(script, &lots[lot], constants, signal, &variants);
            add_in_order(script, &mut lots[lot], step);
        }
        script.barrier();
        add_collective(script);
    }
}

fn random_step(
    script: &mut Script,
    lot: &Lot,
    constants: usize,
    signal: usize,
    variants: &[Variant],
) -> Step {
    const OPS: [Op; 16] = [
        Op::Put,
        Op::PutNbi,
        Op::P,
        Op::PutPrivate,
        Op::PutScoped,
        Op::PutStrided,
        Op::PutSignal,
        Op::PutSignalNbi,
        Op::Get,
        Op::GetNbi,
        Op::G,
        Op::GetScoped,
        Op::GetStrided,
        Op::Atomic,
        Op::Atomic,
        Op::Atomic,
    ];
    let ops = &OPS[..OPS.len() - if script.allows_atomics { 0 } else { 3 }];
    let (op, context) = (
        ops[script.rng.usize(..ops.len())],
        u32::from(script.rng.u8(..4) == 0),
    );
    if op == Op::Atomic {
        let variant = variants[script.rng.usize(..variants.len())];
        let cell = lot.offset + script.rng.usize(..4) * width(variant.cell_type);
        return Step {
            context,
            ..atomic(script, variant, lot.home, cell)
        };
    }
    let rng = &mut script.rng;
    let (width, len) = match op {
        Op::P | Op::G => (1 << rng.u8(..4), 1),
        Op::PutPrivate | Op::PutScoped | Op::GetScoped => (1, rng.usize(..=PRIVATE_BYTES)),
        _ if rng.bool() => (4, rng.usize(..=LOT_BYTES / 4)),
        _ => (1, rng.usize(..=LOT_BYTES)),
    };
    let (block, stride) = (rng.usize(1..4), rng.usize(4..7));
    let strides = [stride, stride, block, len / stride];
    let len = if matches!(op, Op::PutStrided | Op::GetStrided) {
        extent(stride, block, strides[3])
    } else {
        len
    };
    // Most land near the start, where the atomics are, so that steps collide.
    let slack = LOT_BYTES / width - len;
    let near = slack.min(rng.usize(..24));
    let (remote, skew) = (
        lot.offset + rng.usize(..=near) * width,
        rng.usize(..16) / width * width,
    );
    let (dest, source) = if is_get(op) {
        (script.room(len * width, skew), remote)
    } else {
        (remote, constants + skew)
    };
    let value = script.rng.u64(..);
    Step {
        pe: lot.home,
        context,
        strides,
        cell: signal,
        variant: 1,
        value,
        ..transfer(op, width, dest, source, len)
    }
}

fn is_get(op: Op) -> bool {
    matches!(
        op,
        Op::Get | Op::GetNbi | Op::G | Op::GetScoped | Op::GetStrided
    )
}

/// Adds `step`, after the weakest call that orders it behind what is in flight to its lot.
fn add_in_order(script: &mut Script, lot: &mut Lot, step: Step) {
    let variant = (step.op == Op::Atomic).then(|| Variant::decode(step.variant));
    // A fence orders neither gets nor non-blocking fetches.
    let fence_is_enough = !is_get(step.op)
        && !variant.is_some_and(|v| v.kind == Kind::Fetch || (v.nonblocking && fetches(v.kind)));
    let mut call = |op: Op, context: u32| {
        let op = if op == Op::Quiet && script.rng.bool() {
            Op::QuietPe
        } else {
            op
        };
        script.on(
            lot.owner,
            Step {
                context,
                pe: lot.home,
                ..plain(op)
            },
        );
    };
    match lot.writing.take() {
        Some(context) if context == step.context && fence_is_enough => call(Op::Fence, context),
        Some(context) => call(Op::Quiet, context),
        None => {}
    }
    if let Some(context) = lot
        .reading
        .take_if(|&mut context| !is_get(step.op) || context != step.context)
    {
        call(Op::Quiet, context);
    }
    script.on(lot.owner, step);
    match step.op {
        Op::GetNbi => lot.reading = Some(step.context),
        op if is_get(op) => {}
        _ => lot.writing = Some(step.context),
    }
}

fn add_collective(script: &mut Script) {
    let rng = &mut script.rng;
    let (team, len) = (TeamName::ALL[rng.usize(..3)], 1 << rng.u8(..9));
    let len = rng.usize(len..2 * len);
    if rng.bool() {
        let (op, skew) = (MOVING[rng.usize(..MOVING.len())], rng.usize(..16));
        return add_moving(script, op, team, 1, len, skew);
    }
    let (op, row) = (
        REDUCING[rng.usize(..REDUCING.len())],
        rng.usize(..NUMBER_TYPES.len()),
    );
    let variant = row * PER_TYPE + rng.usize(..NUMBER_TYPES[row].operations.len());
    let (skew, in_place) = (rng.usize(..2) * NUMBER_TYPES[row].alignment, rng.bool());
    add_reducing(script, op, team, variant, len, skew, in_place);
}
