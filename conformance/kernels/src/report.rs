//! How a body tells the host of a wrong value, without relying on the transport under test.

use rushmem_core::{Cells, Ctx, Group, KernelArg, SymSlice};

/// The expected value, the actual one, and the text's length; then the text, a byte a word.
pub const REPORT_WORDS: usize = 3 + 125;

/// Keeps one wrong value. Threads that find one at the same moment may mix their reports.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Report<'a>(pub SymSlice<'a, u64>);

impl Report<'_> {
    #[inline(always)]
    pub fn expect<G: Group>(
        self,
        shmem: &Ctx<G>,
        what: &str,
        expected: impl Into<u64>,
        actual: impl Into<u64>,
    ) {
        let (expected, actual) = (expected.into(), actual.into());
        if expected != actual {
            write(shmem.local(self.0), what, expected, actual);
        }
    }

    #[inline(always)]
    pub fn ensure<G: Group>(self, shmem: &Ctx<G>, what: &str, holds: bool) {
        self.expect(shmem, what, true, holds);
    }
}

#[cold]
#[inline(never)]
fn write(words: Cells<u64>, what: &str, expected: u64, actual: u64) {
    if words.get(2) == 0 {
        words.set(2, what.len() as u64);
        words.set(0, expected);
        words.set(1, actual);
        for (index, byte) in (3..words.len()).zip(what.bytes()) {
            words.set(index, byte.into());
        }
    }
}
