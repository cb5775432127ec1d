//! Collectives.

use rushmem_core::{AnyReduction, Ctx, Extent, Group, KernelArg, Strides, SymSlice, Team, kernel};

#[derive(Clone, Copy, KernelArg)]
#[repr(C, u32)]
pub enum Kind<'a> {
    Broadcast {
        root: u32,
    },
    Collect,
    Fcollect,
    Alltoall,
    AlltoallStrided(Strides),
    Alltoallv {
        receives: SymSlice<'a, Extent>,
        sends: SymSlice<'a, Extent>,
        unit: usize,
    },
    Reduce(AnyReduction),
    ReduceScatter(AnyReduction),
    InclusiveScan(AnyReduction),
    ExclusiveScan(AnyReduction),
}

#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Collective<'a> {
    pub kind: Kind<'a>,
    pub team: Team,
    pub dest: SymSlice<'a, u8>,
    pub source: SymSlice<'a, u8>,
}

/// Runs as one thread.
#[kernel]
pub fn rushmem_barrier(shmem: Ctx, team: Team, completes: bool) {
    if completes {
        shmem.barrier(team)
    } else {
        shmem.sync(team)
    }
}

#[kernel]
pub fn rushmem_collective_in_workgroup(shmem: Ctx, collective: Collective) {
    run(&shmem.workgroup(), collective);
}

/// Needs a cooperative launch.
#[kernel]
pub fn rushmem_collective_in_grid(shmem: Ctx, collective: Collective) {
    run(&shmem.grid(), collective);
}

#[inline(always)]
fn run<G: Group>(
    all: &Ctx<G>,
    Collective {
        kind,
        team,
        dest,
        source,
    }: Collective,
) {
    match kind {
        Kind::Broadcast { root } => all.broadcast(team, dest, source, root),
        Kind::Collect => _ = all.collect(team, dest, source),
        Kind::Fcollect => all.fcollect(team, dest, source),
        Kind::Alltoall => all.alltoall(team, dest, source),
        Kind::AlltoallStrided(strides) => all.alltoall_strided(team, dest, source, strides),
        Kind::Alltoallv {
            receives,
            sends,
            unit,
        } => {
            all.alltoallv_in_units(team, (dest, receives), (source, sends), unit);
        }
        Kind::Reduce(op) => all.reduce(team, op, dest, source),
        Kind::ReduceScatter(op) => all.reduce_scatter(team, op, dest, source),
        Kind::InclusiveScan(op) => all.inclusive_scan(team, op, dest, source),
        Kind::ExclusiveScan(op) => all.exclusive_scan(team, op, dest, source),
    }
}
