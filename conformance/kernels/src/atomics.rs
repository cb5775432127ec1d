//! Every atomic on every type, as a step of a script and under contention.

use bytemuck::{Pod, Zeroable};
use rushmem_core::{Atomic, AtomicInt, Ctx, KernelArg, Sym, SymSlice, kernel};

use crate::interpreter::Arena;
use crate::step::Step;
use crate::{Setup, neighbours};

macro_rules! listed {
    ($name:ident: $($variant:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
        #[repr(u32)]
        pub enum $name { $($variant),* }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    };
}

listed!(Kind: Fetch Set Swap CompareSwap Inc FetchInc Add FetchAdd And FetchAnd Or FetchOr Xor FetchXor);
listed!(Type: U32 I32 F32 U64 I64 Usize Isize F64);

/// One atomic of the API.
#[derive(Clone, Copy, Debug, KernelArg)]
#[repr(C)]
pub struct Variant {
    pub kind: Kind,
    pub cell_type: Type,
    pub nonblocking: bool,
}

impl Variant {
    pub fn encode(self) -> u32 {
        self.kind as u32 | (self.cell_type as u32) << 8 | u32::from(self.nonblocking) << 16
    }

    #[inline(always)]
    pub fn decode(variant: u32) -> Self {
        let [kind, cell_type, nonblocking, _] = variant.to_le_bytes();
        Self {
            kind: Kind::ALL[kind as usize],
            cell_type: Type::ALL[cell_type as usize],
            nonblocking: nonblocking != 0,
        }
    }
}

#[inline(never)]
pub(crate) fn run_step(shmem: &Ctx, step: &Step, arena: Arena) {
    let (variant, cell) = (Variant::decode(step.variant), arena.at(step.cell, 8));
    if let Some(old) = apply(shmem, variant, cell, [step.value, step.compare], step.pe) {
        shmem.local(arena.at(step.dest, 1)).set(0, old);
    }
}

/// Returns the old value, zero-extended, if the atomic fetches.
#[inline(never)]
fn apply(
    shmem: &Ctx,
    variant: Variant,
    cell: SymSlice<u8>,
    operands: [u64; 2],
    pe: u32,
) -> Option<u64> {
    macro_rules! on {
        ($($name:ident $type:ty, $bits:ty, $function:ident;)*) => {
            match variant.cell_type {$(
                Type::$name => {
                    let [value, compare] = operands.map(|bits| bytemuck::cast::<_, $type>(bits as $bits));
                    $function(shmem, variant, cell.cast().at(0), value, compare, pe).map(|old| bytemuck::cast::<_, $bits>(old).into())
                }
            )*}
        };
    }
    on! {
        U32 u32, u32, on_integer; I32 i32, u32, on_integer; F32 f32, u32, on_any;
        U64 u64, u64, on_integer; I64 i64, u64, on_integer; F64 f64, u64, on_any;
        Usize usize, u64, on_integer; Isize isize, u64, on_integer;
    }
}

/// Makes the blocking call, or the non-blocking one of the same name.
macro_rules! fetching {
    ($shmem:ident, $variant:ident, $name:ident($($argument:expr),*)) => {
        Some(if $variant.nonblocking {
            let mut old = T::zeroed();
            $shmem.nonblocking(|nbi| nbi.$name(&mut old, $($argument),*));
            old
        } else {
            $shmem.$name($($argument),*)
        })
    };
}

#[inline(always)]
fn on_any<T: Atomic>(
    shmem: &Ctx,
    variant: Variant,
    cell: Sym<T>,
    value: T,
    _: T,
    pe: u32,
) -> Option<T> {
    match variant.kind {
        Kind::Fetch => return fetching!(shmem, variant, fetch(cell, pe)),
        Kind::Swap => return fetching!(shmem, variant, swap(cell, value, pe)),
        _ => shmem.set(cell, value, pe),
    }
    None
}

#[inline(never)]
fn on_integer<T: AtomicInt>(
    shmem: &Ctx,
    variant: Variant,
    cell: Sym<T>,
    value: T,
    compare: T,
    pe: u32,
) -> Option<T> {
    match variant.kind {
        Kind::Fetch | Kind::Set | Kind::Swap => {
            return on_any(shmem, variant, cell, value, compare, pe);
        }
        Kind::CompareSwap => {
            return fetching!(shmem, variant, compare_swap(cell, compare, value, pe));
        }
        Kind::FetchInc => return fetching!(shmem, variant, fetch_inc(cell, pe)),
        Kind::FetchAdd => return fetching!(shmem, variant, fetch_add(cell, value, pe)),
        Kind::FetchAnd => return fetching!(shmem, variant, fetch_and(cell, value, pe)),
        Kind::FetchOr => return fetching!(shmem, variant, fetch_or(cell, value, pe)),
        Kind::FetchXor => return fetching!(shmem, variant, fetch_xor(cell, value, pe)),
        Kind::Inc => shmem.inc(cell, pe),
        Kind::Add => shmem.add(cell, value, pe),
        Kind::And => shmem.and(cell, value, pe),
        Kind::Or => shmem.or(cell, value, pe),
        Kind::Xor => shmem.xor(cell, value, pe),
    }
    None
}

/// One thread's atomic in one round of [`contend`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Attempt {
    /// The index of a word on PE 0. With one that is out of range, the thread sits the round out.
    pub cell: u64,
    pub value: u64,
    pub compare: u64,
    pub old: u64,
}

/// The threads of the grid take the attempts in turn, and keep what comes back.
#[kernel]
pub fn contend(shmem: Ctx, variant: Variant, cells: SymSlice<u64>, attempts: SymSlice<Attempt>) {
    let (all, attempts) = (shmem.workgroup(), shmem.local(attempts));
    for index in shmem.grid().share(attempts.len()) {
        let attempt = attempts.get(index);
        if attempt.cell < cells.len() as u64 {
            let cell = cells.part(attempt.cell as usize, 1).cast();
            let old = apply(&shmem, variant, cell, [attempt.value, attempt.compare], 0);
            attempts.set(
                index,
                Attempt {
                    old: old.unwrap_or(0),
                    ..attempt
                },
            );
        }
        all.sync_threads();
    }
    all.quiet();
}

/// Polls its own word with atomic fetches while the previous PE increments it.
#[kernel]
pub fn poll_own_word(shmem: Ctx, setup: Setup) {
    let (word, mut last) = (setup.words.at(0), 0);
    (0..setup.rounds).for_each(|_| shmem.inc(word, neighbours(&shmem).1));
    while last < setup.rounds {
        let seen = shmem.fetch(word, shmem.my_pe());
        setup
            .report
            .ensure(&shmem, "a counter never runs backwards", seen >= last);
        last = seen;
    }
    shmem.barrier_all();
    setup.report.expect(
        &shmem,
        "the counter",
        setup.rounds,
        shmem.fetch(word, shmem.my_pe()),
    );
}

/// Each thread adds without waiting and then takes a number from the next PE, in every round. All
/// numbers go into a sum on this PE.
#[kernel]
pub fn crowd(shmem: Ctx, setup: Setup) {
    let (words, next) = (setup.words, neighbours(&shmem).1);
    let mut sum = 0;
    for _ in 0..setup.rounds {
        shmem.inc(words.at(0), next);
        sum += shmem.fetch_inc(words.at(1), next);
    }
    shmem.add(words.at(2), sum, shmem.my_pe());
    shmem.workgroup().quiet();
}

/// The threads of a workgroup add to skewed cells of the next PE, and flip bits in others.
#[kernel]
pub fn skewed(shmem: Ctx, setup: Setup) {
    const CELLS: usize = 8;
    let (all, words, next) = (shmem.workgroup(), setup.words, neighbours(&shmem).1);
    let deed = |thread: usize, round: u64| {
        let draw = (thread as u64 + 1).wrapping_mul(2 * round + 1);
        (draw.trailing_zeros() as usize % CELLS, 1 + draw / 8 % 2)
    };
    for round in 0..setup.rounds {
        let (cell, amount) = deed(all.rank(), round);
        shmem.merging().add(words.at(cell), amount, next);
        if all.rank() % 3 != 1 {
            shmem.merging().xor(words.at(CELLS + cell), amount, next);
        }
    }
    all.barrier_all();
    for cell in all.share(CELLS) {
        let (mut sum, mut flips) = (0, 0);
        for (thread, round) in
            (0..all.size()).flat_map(|it| (0..setup.rounds).map(move |r| (it, r)))
        {
            let (aim, amount) = deed(thread, round);
            if aim == cell {
                sum += amount;
                flips ^= if thread % 3 != 1 { amount } else { 0 };
            }
        }
        let found = |index| shmem.local(words).get(index);
        (setup.report).expect(&shmem, "a sum", sum, found(cell));
        (setup.report).expect(&shmem, "flipped bits", flips, found(CELLS + cell));
    }
}
