//! What a PE did, as plain data that means the same in every process.

use std::fmt;

use rushmem_core::fault::Position;
use rushmem_core::observe::{Collective, Wait};
use rushmem_core::transport::{AmoOp, ContextId, Word};

/// Bytes of a PE's heap, or of its private memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Span {
    /// Whose they are.
    pub pe: u32,
    /// The offset in the heap, or the address with [`Span::PRIVATE`] added.
    pub start: usize,
    /// How many.
    pub bytes: usize,
}

impl Span {
    /// Sets private addresses apart from offsets.
    pub const PRIVATE: usize = 1 << 63;

    pub(crate) fn end(self) -> usize {
        self.start.saturating_add(self.bytes)
    }

    pub(crate) fn is_word(self) -> bool {
        Word::fits(self.start, self.bytes)
    }

    pub(crate) fn is_private(self) -> bool {
        self.start >= Self::PRIVATE
    }
}

/// A text in its PE's table, such as a place in the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Label(pub(crate) u32);

/// The thread that did something, and where in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Who {
    pub(crate) pe: u32,
    pub(crate) site: Label,
    pub(crate) lane: Option<Position>,
}

/// Both ends of a put or a get.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Transfer {
    pub(crate) remote: Span,
    pub(crate) local: Span,
    pub(crate) context: ContextId,
    /// The local buffer is in use until a quiet.
    pub(crate) is_lent: bool,
    /// Equal for two transfers that write the same bytes.
    pub(crate) digest: u64,
}

/// An atomic on a cell.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Update {
    pub(crate) cell: Span,
    pub(crate) context: ContextId,
    pub(crate) op: AmoOp,
    /// It has taken effect when the call returns.
    pub(crate) is_awaited: bool,
}

/// One step of a PE.
#[derive(Clone, Copy, Debug)]
#[repr(C, u32)]
pub enum Op {
    /// With the offset of its signal.
    Put(Transfer, Option<usize>),
    /// Blocking or not.
    Get(Transfer),
    /// A copy by the host out of its own heap.
    Read(Span),
    /// Logged before it can take effect.
    Atomic(Update),
    /// The place for a non-blocking atomic's result, and the cell's PE.
    Lend(Span, ContextId, u32),
    /// A plain load.
    Load(Span),
    /// A plain store.
    Store(Span),
    /// A wait, test or atomic has read these cells.
    Saw(Span),
    /// On one context.
    Fence(ContextId),
    /// On one context or all, towards one PE or all.
    Quiet(Option<ContextId>, Option<u32>),
    /// A kernel has ended or the host has copied, which makes earlier stores visible.
    Publish,
    /// A collective starts.
    Enter(Collective),
    /// It is over on this PE.
    Leave(Collective),
    /// With its address on this PE, and whether it holds static variables.
    Allocate(Span, usize, bool),
    /// The allocation at this offset.
    Free(usize),
    /// The program has a pointer into this PE's heap, and may store through it unseen.
    Expose(u32),
    /// A thread is doing something that leaves no other trace.
    Busy,
    /// A wait has lasted a while, in a process that has or has not other threads of the program's.
    Waiting(Option<Wait>, bool),
}

/// An entry of the log.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Entry {
    pub(crate) who: Who,
    pub(crate) op: Op,
}

/// A PE, and a thread of a kernel on it.
pub(crate) struct Thread(pub(crate) u32, pub(crate) Option<Position>);

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PE {}", self.0)?;
        self.1.map_or(Ok(()), |lane| write!(f, ", {lane}"))
    }
}
