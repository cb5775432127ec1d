//! Runs a script. The host checks the arena afterwards against its sequential model.

use rushmem_core::{
    Cmp, Ctx, CtxOptions, Extent, Group, KernelArg, Pod, Session, Sum, Sym, SymSlice, Team, kernel,
};

use crate::atomics;
use crate::reductions::REDUCTIONS;
use crate::step::{Encoded, Op, PRIVATE_BYTES, Step};

/// The memory that a script works on.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Arena<'a>(pub SymSlice<'a, u8>);

impl<'a> Arena<'a> {
    #[inline(always)]
    pub fn at<T: Pod>(self, offset: usize, len: usize) -> SymSlice<'a, T> {
        self.0.slice(offset..offset + len * size_of::<T>()).cast()
    }

    /// A step's destination and source.
    #[inline(always)]
    pub fn ends<T: Pod>(self, step: &Step) -> (SymSlice<'a, T>, SymSlice<'a, T>) {
        (
            self.at(step.dest, step.dest_len),
            self.at(step.source, step.len),
        )
    }

    /// The extents that a step receives and sends.
    #[inline(always)]
    pub fn extents(self, step: &Step, team: Team) -> (SymSlice<'a, Extent>, SymSlice<'a, Extent>) {
        let pes = team.n_pes() as usize;
        let both = self.at(step.cell, 2 * pes);
        (both.part(1, pes), both.part(0, pes))
    }
}

#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Program<'a> {
    pub steps: SymSlice<'a, Encoded>,
    pub arena: Arena<'a>,
    pub teams: SymSlice<'a, Team>,
}

/// A GPU's compiler is slow on large kernels, so each scope has its own, and only one has atomics.
macro_rules! interpreters {
    ($($name:ident $group:ident $atomics:literal),*) => {$(
        #[kernel]
        pub fn $name(shmem: Ctx, program: Program) {
            run::<_, $atomics>(&shmem.$group(), program);
        }
    )*};
}

interpreters!(in_thread thread true, in_wave wave false, in_workgroup workgroup false, in_grid grid false);

#[inline(always)]
fn run<G: Group, const ATOMICS: bool>(
    all: &Ctx<G>,
    Program {
        steps,
        arena,
        teams,
    }: Program,
) {
    let Ok(created) = all.create_ctx(CtxOptions::PRIVATE) else {
        panic!("a private context was refused");
    };
    for index in 0..steps.len() {
        let Ok(step) = bytemuck::checked::try_cast::<_, Step>(all.local(steps).get(index)) else {
            panic!("a step is damaged");
        };
        let ctx = if step.context == 0 {
            *all
        } else {
            created.group()
        };
        let team = all.local(teams).get(step.team as usize);
        match step.width {
            _ if ATOMICS && step.op == Op::Atomic => atomics::run_step(&ctx.thread(), &step, arena),
            4 => typed::<u32, G>(&ctx, &step, arena, team),
            _ => typed::<u8, G>(&ctx, &step, arena, team),
        }
    }
    created.destroy();
}

#[inline(never)]
fn typed<T: Pod, G: Group>(all: &Ctx<G>, step: &Step, arena: Arena, team: Team) {
    let ((dest, source), pe) = (arena.ends::<T>(step), step.pe);
    let word = arena.0.cast::<u64>().at(step.cell / 8);
    let keep = |word: Sym<u64>, value: u64| all.local(word.as_slice()).set(0, value);
    match step.op {
        Op::Put => all.put(dest, source, pe),
        Op::Get => all.get(dest, source, pe),
        Op::PutNbi => all.put_nbi(dest, source, pe),
        Op::GetNbi => all.get_nbi(dest, source, pe),
        Op::PutStrided => all.put_strided(dest, source, step.strides(), pe),
        Op::GetStrided => all.get_strided(dest, source, step.strides(), pe),
        Op::PutSignal => all.put_signal(dest, source, word, step.signal(), pe),
        Op::PutSignalNbi => all.put_signal_nbi(dest, source, word, step.signal(), pe),
        Op::Signal => all.signal(word, step.signal(), pe),
        Op::WaitSignal => {
            all.wait_until(word, Cmp::Ge, step.value);
            keep(arena.at(step.dest, 1).at(0), all.signal_fetch(word));
        }
        Op::Fence => all.fence(),
        Op::Quiet => all.quiet(),
        Op::QuietPe => all.quiet_pes([pe]),
        Op::StartSession => all.start_session(Session {
            batch: true,
            total_ops: Some(step.len),
        }),
        Op::StopSession => all.stop_session(),
        Op::Wipe => {
            all.share(dest.len())
                .for_each(|i| all.local(dest).set(i, T::zeroed()));
            all.sync_threads();
        }
        Op::P | Op::G | Op::PutPrivate | Op::GetPrivate | Op::PutScoped | Op::GetScoped => {
            if all.is_leader() {
                by_one_thread(&all.thread(), step, arena);
            }
            all.sync_threads();
        }
        Op::Atomic => panic!("only a single thread runs atomics"),
        Op::Barrier => all.barrier(team),
        Op::Sync => all.sync(team),
        Op::Broadcast => all.broadcast(team, dest, source, pe),
        Op::Collect => {
            let total = all.collect(team, dest, source);
            if step.variant == 0 {
                keep(word, total as u64);
            }
        }
        Op::Fcollect => all.fcollect(team, dest, source),
        Op::Alltoall => all.alltoall(team, dest, source),
        Op::AlltoallStrided => all.alltoall_strided(team, dest, source, step.strides()),
        Op::Alltoallv => {
            let (receives, sends) = arena.extents(step, team);
            all.alltoallv(team, (dest, receives), (source, sends));
        }
        Op::Reduce | Op::ReduceScatter | Op::InclusiveScan | Op::ExclusiveScan | Op::Sum => {
            reduction(all, step, dest.cast(), source.cast(), team);
        }
    }
}

#[inline(never)]
fn reduction<G: Group>(
    all: &Ctx<G>,
    step: &Step,
    dest: SymSlice<u8>,
    source: SymSlice<u8>,
    team: Team,
) {
    let op = REDUCTIONS.as_flattened()[step.variant as usize];
    match step.op {
        Op::Reduce => all.reduce(team, op, dest, source),
        Op::ReduceScatter => all.reduce_scatter(team, op, dest, source),
        Op::InclusiveScan => all.inclusive_scan(team, op, dest, source),
        Op::ExclusiveScan => all.exclusive_scan(team, op, dest, source),
        _ => all.reduce::<u32>(team, Sum, dest.cast(), source.cast()),
    }
}

#[inline(never)]
fn by_one_thread(shmem: &Ctx, step: &Step, arena: Arena) {
    match (step.op, step.width) {
        (Op::P | Op::G, 1) => element::<u8>(shmem, step, arena),
        (Op::P | Op::G, 2) => element::<i16>(shmem, step, arena),
        (Op::P | Op::G, 4) => element::<f32>(shmem, step, arena),
        (Op::P | Op::G, 8) => element::<u64>(shmem, step, arena),
        (Op::P | Op::G, _) => element::<[u32; 3]>(shmem, step, arena),
        _ => private(shmem, step, arena),
    }
}

#[inline(always)]
fn element<T: Pod>(shmem: &Ctx, step: &Step, arena: Arena) {
    let (dest, source) = arena.ends::<T>(step);
    match step.op {
        Op::P => shmem.p(dest.at(0), shmem.local(source).get(0), step.pe),
        _ => shmem.local(dest).set(0, shmem.g(source.at(0), step.pe)),
    }
}

#[inline(always)]
fn private(shmem: &Ctx, step: &Step, arena: Arena) {
    let ((dest, source), mut buffer) = (arena.ends::<u8>(step), [0; PRIVATE_BYTES]);
    let buffer = &mut buffer[..source.len()];
    let is_put = matches!(step.op, Op::PutPrivate | Op::PutScoped);
    if is_put {
        buffer
            .iter_mut()
            .enumerate()
            .for_each(|(i, byte)| *byte = shmem.local(source).get(i));
    }
    match step.op {
        Op::PutPrivate => shmem.put(dest, &*buffer, step.pe),
        Op::PutScoped => shmem.nonblocking(|nbi| nbi.put(dest, &*buffer, step.pe)),
        Op::GetPrivate => shmem.get(&mut *buffer, source, step.pe),
        _ => shmem.nonblocking(|nbi| nbi.get(&mut *buffer, source, step.pe)),
    }
    if !is_put {
        buffer
            .iter()
            .enumerate()
            .for_each(|(i, byte)| shmem.local(dest).set(i, *byte));
    }
    buffer.fill(0);
    core::hint::black_box(buffer);
}
