//! One call of the API, over and over. Not one of the reference kernels.

use rushmem_core::{Cmp, Ctx, KernelArg, Signal, Sum, Sym, SymSlice, kernel};

use crate::{Clocks, Rounds, stop_clock};

/// The call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(u32)]
pub enum Op {
    /// PE 0 puts to PE 1, each workgroup its own part; one quiet comes at the end.
    Put,
    /// A round trip between PEs 0 and 1.
    PutSignal,
    /// Of all PEs, like the rest.
    Barrier,
    /// From PE 0.
    Broadcast,
    /// The source is one PE's part of the destination.
    Fcollect,
    /// Both buffers have a part for each PE.
    Alltoall,
    /// Of `u32`.
    Sum,
}

/// The buffers of a call.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Buffers<'a> {
    /// Where the data goes.
    pub dest: SymSlice<'a, u8>,
    /// Where it comes from.
    pub source: SymSlice<'a, u8>,
    /// Starts as 0.
    pub signal: Sym<'a, u64>,
}

/// Every workgroup makes the call; all but `Put` need a launch of one.
#[kernel]
pub fn operation(shmem: Ctx, op: Op, buffers: Buffers, rounds: Rounds, clocks: Clocks) {
    let (all, world, me) = (shmem.workgroup(), shmem.world(), shmem.my_pe());
    let Buffers {
        dest,
        source,
        signal,
    } = buffers;
    let (index, each) = (
        shmem.workgroup_index(),
        source.len() / shmem.workgroup_count().max(1),
    );
    let mut start = 0;
    for round in 0..rounds.total() {
        if round == rounds.skip {
            start = shmem.clock();
        }
        let count = u64::from(round) + 1;
        match op {
            Op::Put => all.put(dest.part(index, each), source.part(index, each), 1),
            Op::PutSignal if me == 0 => {
                all.put_signal(dest, source, signal, Signal::Set(count), 1);
                all.wait_until(signal, Cmp::Eq, count);
            }
            Op::PutSignal => {
                all.wait_until(signal, Cmp::Eq, count);
                all.put_signal(dest, source, signal, Signal::Set(count), 0);
            }
            Op::Barrier => all.barrier_all(),
            Op::Broadcast => all.broadcast(world, dest, source, 0),
            Op::Fcollect => all.fcollect(world, dest, source),
            Op::Alltoall => all.alltoall(world, dest, source),
            Op::Sum => all.reduce::<u32>(world, Sum, dest.cast(), source.cast()),
        }
    }
    all.quiet();
    stop_clock(&shmem, clocks, start);
}
