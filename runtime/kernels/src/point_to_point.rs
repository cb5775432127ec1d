//! Transfers, signals and waits.

use core::ops::Range;

use rushmem_core::{Cells, Cmp, Ctx, KernelArg, Signal, Strides, Sym, SymSlice, Watch, kernel};

/// Workgroups split a transfer at multiples of this, which keeps its alignment.
const SPLIT_UNIT: usize = 512;

#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Transfer<'a> {
    pub is_put: bool,
    pub pe: u32,
    pub remote: SymSlice<'a, u8>,
    pub local: Cells<'a, u8>,
}

/// The calling workgroup's share of `0..count`.
#[inline(always)]
fn share(shmem: &Ctx, count: usize, unit: usize) -> Range<usize> {
    let each = count
        .div_ceil(shmem.workgroup_count().max(1))
        .next_multiple_of(unit);
    let start = count.min(shmem.workgroup_index() * each);
    start..count.min(start + each)
}

/// The end of a kernel completes what it did in mapped heaps, but not what a transport holds.
#[inline(always)]
fn finish(shmem: &Ctx, transfer: Transfer) {
    if !shmem.is_direct(transfer.pe) {
        shmem.workgroup().quiet();
    }
}

/// Both ends have the same length.
#[kernel]
pub fn rushmem_transfer(shmem: Ctx, transfer: Transfer) {
    let (all, mine) = (
        shmem.workgroup(),
        share(&shmem, transfer.local.len(), SPLIT_UNIT),
    );
    let (remote, local) = (
        transfer.remote.slice(mine.clone()),
        transfer.local.slice(mine),
    );
    match transfer.is_put {
        true => all.put(remote, local, transfer.pe),
        false => all.get(local, remote, transfer.pe),
    }
    finish(&shmem, transfer);
}

#[kernel]
pub fn rushmem_transfer_strided(shmem: Ctx, transfer: Transfer, strides: Strides) {
    let Transfer {
        remote, local, pe, ..
    } = transfer;
    let (all, mine) = (shmem.workgroup(), share(&shmem, strides.count, 1));
    if mine.is_empty() {
        return;
    }
    let (to, from) = (mine.start * strides.dest, mine.start * strides.source);
    let strides = Strides {
        count: mine.len(),
        ..strides
    };
    match transfer.is_put {
        true => all.put_strided(remote.slice(to..), local.slice(from..), strides, pe),
        false => all.get_strided(local.slice(to..), remote.slice(from..), strides, pe),
    }
    finish(&shmem, transfer);
}

/// Runs as one workgroup.
#[kernel]
pub fn rushmem_put_signal(shmem: Ctx, put: Transfer, cell: Sym<u64>, signal: Signal) {
    let all = shmem.workgroup();
    all.put_signal(put.remote, put.local, cell, signal, put.pe);
    finish(&shmem, put);
}

/// Runs as one thread.
#[kernel]
pub fn rushmem_quiet(shmem: Ctx) {
    shmem.quiet();
}

macro_rules! waits {
    ($($variant:ident $type:ty),*) => {
        /// Cells, and the value to compare them with.
        #[derive(Clone, Copy, KernelArg)]
        #[repr(C, u32)]
        pub enum Awaited<'a> {
            $($variant(SymSlice<'a, $type>, $type),)*
        }

        /// An integer type that a stream can wait on.
        pub trait Awaitable: rushmem_core::Scalar {
            #[doc(hidden)]
            fn awaited(cells: SymSlice<Self>, value: Self) -> Awaited;
        }

        $(impl Awaitable for $type {
            fn awaited(cells: SymSlice<Self>, value: Self) -> Awaited {
                Awaited::$variant(cells, value)
            }
        })*

        /// Runs as one workgroup. Unless they are empty, `values` has a value for each cell, and
        /// `skipped` says which cells to leave out.
        #[kernel]
        pub fn rushmem_wait(shmem: Ctx, awaited: Awaited, cmp: Cmp, values: Cells<u8>, skipped: Cells<i32>) {
            let is_skipped = |i| i < skipped.len() && skipped.get(i) != 0;
            match awaited {
                $(Awaited::$variant(cells, common) => {
                    let (start, len) = (values.as_ptr().cast::<$type>(), values.len() / size_of::<$type>());
                    // SAFETY: the same memory, which the host has from a pointer to this type.
                    let values = unsafe { Cells::from_raw_parts(start, len) };
                    let value = |i| if i < len { values.get(i) } else { common };
                    shmem.workgroup().wait_all(Watch::vector(cells, cmp, value).skipping(is_skipped));
                })*
            }
        }
    };
}

waits!(U16 u16, I16 i16, U32 u32, I32 i32, U64 u64, I64 i64, Usize usize, Isize isize);
