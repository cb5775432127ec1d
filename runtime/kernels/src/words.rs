//! Single elements, which a host thread cannot reach in GPU memory.

use rushmem_core::transport::{Amo, AmoOp};
use rushmem_core::{Ctx, KernelArg, Sym, SymSlice, kernel};

/// An atomic on a cell of 4 or 8 bytes, or else a `p` to one of 1 or 2.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Word<'a> {
    pub cell: SymSlice<'a, u8>,
    pub pe: u32,
    pub op: AmoOp,
    pub operand: u64,
    pub compare: u64,
}

/// Runs as one thread, and leaves what the cell held in `old`, if that has room.
#[kernel]
pub fn rushmem_word(shmem: Ctx, word: Word, old: SymSlice<u64>) {
    let Word {
        cell,
        pe,
        op,
        operand,
        compare,
    } = word;
    fn first<T: rushmem_core::Pod>(cell: SymSlice<u8>) -> Sym<T> {
        cell.cast().at(0)
    }
    match cell.len() {
        1 => shmem.p(first(cell), operand as u8, pe),
        2 => shmem.p(first(cell), operand as u16, pe),
        bytes => {
            let value = shmem.fetch_any(
                cell,
                Amo {
                    op,
                    bytes,
                    operand,
                    compare,
                },
                pe,
            );
            if !old.is_empty() {
                shmem.local(old).set(0, value);
            }
        }
    }
    shmem.quiet();
}
