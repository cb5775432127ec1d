//! A kernel with mistakes that only the checker finds.

use rushmem_core::{Cmp, Ctx, KernelArg, SymSlice, kernel};

#[derive(Clone, Copy, Debug, KernelArg)]
#[repr(u32)]
pub enum Race {
    NoFence,
    SkipsBarrier,
    TwoBarriers,
    Deadlock,
}

/// Only workgroup 1 acts. `words` has one for each of its threads, and then a flag.
#[kernel]
pub fn race(shmem: Ctx, which: Race, is_mended: bool, words: SymSlice<u64>) {
    let (all, me) = (shmem.workgroup(), shmem.thread_index());
    let (flag, next) = (words.at(all.size()), (shmem.my_pe() + 1) % shmem.n_pes());
    let strays = me == 37 && !is_mended;
    match which {
        _ if shmem.workgroup_index() != 1 => {}
        Race::NoFence => {
            if !strays {
                shmem.p(words.at(me), 1, next);
            }
            all.fence();
            if strays {
                shmem.p(words.at(me), 1, next);
            }
            all.signal(flag, rushmem_core::Signal::Set(1), next);
            all.wait_until(flag, Cmp::Eq, 1);
            shmem.local(words).get(me);
        }
        Race::SkipsBarrier | Race::TwoBarriers if !strays => all.sync_threads(),
        Race::SkipsBarrier => {}
        Race::TwoBarriers => _ = all.sync_threads_or(true),
        Race::Deadlock => _ = shmem.wait_until(flag, Cmp::Eq, if strays { 5 } else { 0 }),
    }
}
