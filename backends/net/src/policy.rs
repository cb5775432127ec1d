//! Which path a transfer takes.

use rushmem_core::transport::Word;

use crate::{Abilities, Operations};

/// Puts up to this size share messages when they come thick and fast.
const TINY: usize = 64;

/// Longer transfers are cut, so that a peer that is making headway never looks silent.
const MAX_TRANSFER: usize = 8 << 20;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    writes_from: usize,
    reads_from: usize,
    /// Software may move a word in pieces, while a PE is waiting on it.
    pub(crate) is_hardware: bool,
    /// The user has not asked for the library's operations.
    may_choose: bool,
    pub(crate) max_transfer: usize,
    pub(crate) library_atomics: bool,
}

impl Policy {
    pub(crate) fn new(abilities: &Abilities, operations: Operations, atomics: bool) -> Self {
        let (writes_from, reads_from) = match operations {
            _ if abilities.max_transfer == 0 => (usize::MAX, usize::MAX),
            Operations::Messages => (usize::MAX, usize::MAX),
            Operations::Auto if !abilities.hardware => {
                (abilities.writes_win_from, abilities.reads_win_from)
            }
            Operations::Auto | Operations::Library => (0, 0),
        };
        Self {
            writes_from,
            reads_from,
            is_hardware: abilities.hardware,
            may_choose: operations != Operations::Library,
            max_transfer: abilities.max_transfer.min(MAX_TRANSFER),
            library_atomics: atomics,
        }
    }

    /// Whether the library's atomics are worth testing.
    pub(crate) fn wants_atomics(abilities: &Abilities, operations: Operations) -> bool {
        abilities.atomics
            && match operations {
                Operations::Auto => abilities.hardware,
                Operations::Library => true,
                Operations::Messages => false,
            }
    }

    #[inline(always)]
    pub(crate) fn library_writes(&self, offset: usize, bytes: usize) -> bool {
        bytes >= self.writes_from && (self.is_hardware || !Word::fits(offset, bytes))
    }

    #[inline(always)]
    pub(crate) fn library_reads(&self, offset: usize, bytes: usize) -> bool {
        bytes >= self.reads_from && (self.is_hardware || !Word::fits(offset, bytes))
    }

    /// Whether a put shares its signal's message. That saves waiting for the library's write.
    #[inline(always)]
    pub(crate) fn joins_signal(&self, offset: usize, bytes: usize) -> bool {
        !self.library_atomics && (self.may_choose || !self.library_writes(offset, bytes))
    }

    /// Whether a put of this size goes by message after all, if it is one of a stream.
    #[inline(always)]
    pub(crate) fn batches_in_streams(&self, bytes: usize) -> bool {
        self.may_choose && bytes <= TINY
    }
}
