//! Kernels that are wrong on purpose.

use rushmem_core::{
    Block, Cmp, Ctx, KernelArg, Strategy, Strides, Sum, SymSlice, Team, Zeroable, kernel,
};

#[derive(Clone, Copy, KernelArg)]
#[repr(u32)]
pub enum Mistake {
    NoSuchPe,
    OutsideHeap,
    PastTheEnd,
    Misaligned,
    ShortBuffer,
    InactiveLane,
    GridBarrier,
    Panic,
    Overlap,
    NoSuchRoot,
    DestroyWorld,
    Stride,
    Indivisible,
    DeadTeam,
    ZeroedTeam,
    NotLocked,
    /// Not a fault, but it never ends.
    WaitForGood,
}

/// The last thread of PE 0 makes the mistake, while every other thread waits for it.
#[kernel]
pub fn misuse(shmem: Ctx, mistake: Mistake, cells: SymSlice<u64>, alone: Team) {
    let grid = shmem.grid();
    if shmem.my_pe() == 0 && grid.rank() == grid.size() - 1 {
        let own = shmem.local(cells).as_ptr();
        match mistake {
            Mistake::NoSuchPe => shmem.p(cells.at(0), 1, shmem.n_pes() + 5),
            Mistake::OutsideHeap => {
                shmem.p(shmem.symmetric(own.wrapping_add(1 << 37), 1).at(0), 1, 1)
            }
            Mistake::PastTheEnd => shmem.p(cells.at(cells.len()), 1, 1),
            Mistake::Misaligned => shmem.inc(shmem.symmetric(own.wrapping_byte_add(4), 1).at(0), 1),
            Mistake::ShortBuffer => shmem.put(cells.slice(..1), cells, 1),
            Mistake::InactiveLane => drop(Block::new(&shmem).broadcast(1, 3)),
            Mistake::GridBarrier => grid.sync_threads(),
            Mistake::Panic => panic!("on purpose"),
            Mistake::Overlap => {
                shmem.reduce(shmem.world(), Sum, cells.slice(1..), cells.slice(..3))
            }
            Mistake::NoSuchRoot => shmem.broadcast(shmem.world(), cells, cells, 2),
            Mistake::DestroyWorld => shmem.destroy_team(shmem.world()),
            Mistake::Stride => shmem.put_strided(cells, cells, Strides::elements(0, 1, 2), 1),
            Mistake::Indivisible => {
                shmem.alltoall(shmem.world(), cells.slice(3..), cells.slice(..1))
            }
            Mistake::DeadTeam => {
                shmem.destroy_team(alone);
                shmem.reduce(alone, Sum, cells, cells);
            }
            Mistake::ZeroedTeam => shmem.barrier(Team::zeroed()),
            Mistake::NotLocked => shmem.unlock(cells.cast().at(3)),
            Mistake::WaitForGood => {}
        }
    }
    if shmem.thread_index() == 0 {
        shmem.wait_until(cells.at(0), Cmp::Eq, 99);
    }
}

/// Takes other parameters than the reference kernel of the same name.
#[kernel]
pub fn tickets(_: Ctx, _other: u64) {}

/// Every thread takes one lock for itself.
#[kernel]
pub fn lock_each(shmem: Ctx, cells: SymSlice<u64>) {
    shmem.lock(cells.cast().at(3));
    shmem.unlock(cells.cast().at(3));
}

/// Lane 0 waits for lane 1, which comes later. After `ticks`, another wave steps in.
#[kernel]
pub fn starve(shmem: Ctx, cells: SymSlice<u64>, ticks: u64) {
    let (flag, start) = (cells.at(0), shmem.clock());
    match shmem.thread_index() {
        0 => drop(shmem.wait_until(flag, Cmp::Eq, 1)),
        1 => shmem.set(flag, 1, shmem.my_pe()),
        64 => {
            while !shmem.test(flag, Cmp::Eq, 1) && shmem.clock() - start < ticks {}
            shmem.set(flag, 1, shmem.my_pe());
        }
        _ => {}
    }
}
