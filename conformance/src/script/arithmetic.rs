//! The reductions of the model, written without the library's.

use std::ops::Mul;

use bytemuck::Pod;
use fastrand::Rng;
use rushmem::{Complex, Error, Stream, SymSlice, Team, bf16, f16};
use rushmem_conformance_kernels::step::Op;
use rushmem_conformance_kernels::with_every_reduction;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operation {
    Sum,
    Product,
    Min,
    Max,
    And,
    Or,
    Xor,
}

/// A reduction step, as a stream takes it.
pub(super) struct Queued<'a> {
    pub(super) op: Op,
    pub(super) team: Team,
    pub(super) dest: SymSlice<'a, u8>,
    pub(super) source: SymSlice<'a, u8>,
}

/// An element type, in the order of the kernels' table.
pub(crate) struct NumberType {
    pub(crate) name: &'static str,
    pub(crate) bytes: usize,
    pub(crate) alignment: usize,
    pub(crate) operations: &'static [Operation],
    /// The bytes of that many random elements, for a team of that size.
    pub(crate) random: fn(usize, usize, &mut Rng) -> Vec<u8>,
    pub(super) combine: fn(Operation, &[u8], &[u8]) -> Vec<u8>,
    /// Queues the operation of that index through the typed interface.
    pub(super) queue: fn(usize, &Stream, &Queued) -> Result<(), Error>,
}

fn each_pair<T: Pod>(a: &[u8], b: &[u8], combine: impl Fn(T, T) -> T) -> Vec<u8> {
    let elements = |bytes: &'_ [u8]| {
        bytes
            .chunks(size_of::<T>())
            .map(bytemuck::pod_read_unaligned)
            .collect::<Vec<T>>()
    };
    let results: Vec<T> = elements(a)
        .into_iter()
        .zip(elements(b))
        .map(|(a, b)| combine(a, b))
        .collect();
    bytemuck::cast_slice(&results).to_vec()
}

/// Values of many magnitudes, so that the order of a sum shows in its bits, whose products stay
/// finite. Or, for a team that may group its sums, values whose results are `exact` in any order.
trait Sample: Pod {
    fn sample(exact: bool, rng: &mut Rng) -> Self;
}

impl Sample for f64 {
    fn sample(exact: bool, rng: &mut Rng) -> Self {
        let size = if exact { 1.0 } else { 0.3 + rng.f64() * 1.9 };
        size * if rng.bool() { 1.0 } else { -1.0 }
    }
}

macro_rules! samples {
    ($($type:ty: $from:expr;)*) => {$(
        impl Sample for $type {
            fn sample(exact: bool, rng: &mut Rng) -> Self {
                $from(f64::sample(exact, rng))
            }
        }
    )*};
}

samples! {
    f32: |value| value as f32;
    f16: f16::from_f64;
    bf16: bf16::from_f64;
}

impl<T: Sample + From<f32> + Mul<Output = T>> Sample for Complex<T> {
    fn sample(exact: bool, rng: &mut Rng) -> Self {
        let re = T::sample(exact, rng);
        let im = match exact {
            // Its square vanishes beside 1, and it is no zero, whose sign would show the order.
            true => re * T::from(0.5_f32.powi(40)),
            false => T::sample(exact, rng),
        };
        Self { re, im }
    }
}

fn samples<T: Sample>(count: usize, pes: usize, rng: &mut Rng) -> Vec<u8> {
    let exact = pes > 8;
    bytemuck::cast_slice(
        &(0..count)
            .map(|_| T::sample(exact, rng))
            .collect::<Vec<_>>(),
    )
    .to_vec()
}

fn random_bits<T>(count: usize, _: usize, rng: &mut Rng) -> Vec<u8> {
    (0..count * size_of::<T>()).map(|_| rng.u8(..)).collect()
}

fn queue<T: Pod>(
    reduction: impl rushmem::StandardReduction<T>,
    stream: &Stream,
    step: &Queued,
) -> Result<(), Error> {
    let (team, dest, source) = (step.team, step.dest.cast(), step.source.cast());
    match step.op {
        Op::ReduceScatter => stream.reduce_scatter(team, reduction, dest, source),
        Op::InclusiveScan => stream.inclusive_scan(team, reduction, dest, source),
        Op::ExclusiveScan => stream.exclusive_scan(team, reduction, dest, source),
        _ => stream.reduce(team, reduction, dest, source),
    }
}

macro_rules! table {
    ($($family:ident [$($type:ty),*] $operations:tt)*) => {
        pub(crate) static NUMBER_TYPES: &[NumberType] = &[$($(table!(@row $family, $type, $operations),)*)*];
    };
    (@row $family:ident, $type:ty, [$($operation:ident),*]) => {
        NumberType {
            name: stringify!($type),
            bytes: size_of::<$type>(),
            alignment: align_of::<$type>(),
            operations: &[$(Operation::$operation),*],
            random: table!(@random $family, $type),
            combine: |operation, a, b| each_pair(a, b, |a: $type, b| table!(@combine $family, $type, operation, a, b)),
            queue: |index, stream, step| {
                let each: &[fn(&Stream, &Queued) -> _] = &[$(|stream, step| queue::<$type>(rushmem::$operation, stream, step)),*];
                each[index](stream, step)
            },
        }
    };
    (@random integer, $type:ty) => { random_bits::<$type> };
    (@random $family:ident, $type:ty) => { samples::<$type> };
    (@combine integer, $type:ty, $operation:ident, $a:ident, $b:ident) => {{
        let (a, b) = ($a as i128, $b as i128);
        (match $operation {
            Operation::Sum => a + b,
            Operation::Product => a.wrapping_mul(b),
            Operation::Min => a.min(b),
            Operation::Max => a.max(b),
            Operation::And => a & b,
            Operation::Or => a | b,
            Operation::Xor => a ^ b,
        }) as $type
    }};
    (@combine real, $type:ty, $operation:ident, $a:ident, $b:ident) => {
        match $operation {
            Operation::Sum => $a + $b,
            Operation::Product => $a * $b,
            Operation::Min => $a.min($b),
            _ => $a.max($b),
        }
    };
    (@combine complex, $type:ty, $operation:ident, $a:ident, $b:ident) => {
        match $operation {
            Operation::Sum => Complex { re: $a.re + $b.re, im: $a.im + $b.im },
            _ => Complex { re: $a.re * $b.re - $a.im * $b.im, im: $a.im * $b.re + $a.re * $b.im },
        }
    };
}

with_every_reduction!(table);
