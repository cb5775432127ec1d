//! One kernel for each operation towards a peer, so that CI can read its machine code.

use rushmem_core::{Block, Cmp, Ctx, Strategy, Sym, kernel};

macro_rules! probes {
    ($($name:ident: |$shmem:ident, $cell:pat_param, $value:pat_param, $pe:pat_param| $call:expr;)*) => {$(
        #[kernel]
        pub fn $name(shmem: Ctx, narrow: Sym<u32>, wide: Sym<u64>, value: u32, pe: u32) {
            let $shmem = shmem;
            {
                let ($cell, $value, $pe) = (narrow, value, pe);
                core::hint::black_box($call);
            }
            let ($cell, $value, $pe) = (wide, u64::from(value), pe);
            core::hint::black_box($call);
        }
    )*};
}

probes! {
    probe_store_p: |shmem, cell, value, pe| shmem.p(cell, value, pe);
    probe_store_set: |shmem, cell, value, pe| shmem.set(cell, value, pe);
    probe_load_g: |shmem, cell, _, pe| shmem.g(cell, pe);
    probe_load_fetch: |shmem, cell, _, pe| shmem.fetch(cell, pe);
    probe_load_wait: |shmem, cell, value, _| shmem.wait_until(cell, Cmp::Eq, value);
    probe_load_test: |shmem, cell, value, _| shmem.test(cell, Cmp::Eq, value);
    probe_atomic_add: |shmem, cell, value, pe| shmem.add(cell, value, pe);
    probe_atomic_and: |shmem, cell, value, pe| shmem.and(cell, value, pe);
    probe_atomic_or: |shmem, cell, value, pe| shmem.or(cell, value, pe);
    probe_atomic_xor: |shmem, cell, value, pe| shmem.xor(cell, value, pe);
    probe_atomic_fetch_add: |shmem, cell, value, pe| shmem.fetch_add(cell, value, pe);
    probe_atomic_fetch_and: |shmem, cell, value, pe| shmem.fetch_and(cell, value, pe);
    probe_atomic_fetch_or: |shmem, cell, value, pe| shmem.fetch_or(cell, value, pe);
    probe_atomic_fetch_xor: |shmem, cell, value, pe| shmem.fetch_xor(cell, value, pe);
    probe_atomic_unordered: |shmem, cell, value, pe| shmem.unordered().fetch_add(cell, value, pe);
    probe_atomic_swap: |shmem, cell, value, pe| shmem.swap(cell, value, pe);
    probe_atomic_compare_swap: |shmem, cell, value, pe| shmem.compare_swap(cell, 1, value, pe);
    probe_atomic_fetch_incr: |shmem, cell, _, _| Block::new(&shmem).fetch_incr(cell);
    probe_copy: |shmem, cell, _, pe| shmem.wave().put(cell.as_slice(), cell.as_slice(), pe);
    probe_fence: |shmem, _, _, _| shmem.fence();
    probe_fence_quiet: |shmem, _, _, _| shmem.workgroup().quiet();
    probe_fence_barrier: |shmem, _, _, _| shmem.barrier_all();
}
