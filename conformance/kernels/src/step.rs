//! The instructions of a script: one call of the API each.

use bytemuck::{CheckedBitPattern, NoUninit};
use rushmem_core::{Signal, Strides};

/// The most bytes that the operations on a thread's private buffers move.
pub const PRIVATE_BYTES: usize = 72;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum Op {
    #[default]
    Put,
    Get,
    PutNbi,
    GetNbi,
    PutStrided,
    GetStrided,
    /// The signal cell is at `cell`.
    PutSignal,
    PutSignalNbi,
    Signal,
    /// Waits until the word at `cell` is at least `value`, and stores `signal_fetch` at `dest`.
    WaitSignal,
    Fence,
    Quiet,
    QuietPe,
    StartSession,
    StopSession,
    /// Zeroes the local `dest`.
    Wipe,

    // These are for one thread. Those on a private buffer wipe it as soon as they may.
    P,
    G,
    PutPrivate,
    GetPrivate,
    PutScoped,
    GetScoped,
    /// Does `variant` on the cell at `cell` with `value` and `compare`; the result goes to `dest`.
    Atomic,

    Barrier,
    Sync,
    Broadcast,
    /// With variant 0, the total goes to the word at `cell`.
    Collect,
    Fcollect,
    Alltoall,
    AlltoallStrided,
    /// The extents are at `cell`: those to send, and then those received.
    Alltoallv,
    /// For these four, `variant` is an index of [`REDUCTIONS`](crate::reductions::REDUCTIONS).
    Reduce,
    ReduceScatter,
    InclusiveScan,
    ExclusiveScan,
    /// A sum of `u32`, through the typed interface.
    Sum,
}

/// Places are offsets in bytes into the script's arena; lengths count elements.
#[derive(Clone, Copy, Debug, Default, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Step {
    pub op: Op,
    /// The bytes of an element: 1 or 4, or for `P` and `G` also 2, 8 and 12.
    pub width: u32,
    /// The peer, or the root.
    pub pe: u32,
    /// Which of the script's teams.
    pub team: u32,
    /// 0 for the default context, 1 for a created one.
    pub context: u32,
    pub variant: u32,
    pub dest: usize,
    pub dest_len: usize,
    pub source: usize,
    pub len: usize,
    pub cell: usize,
    pub value: u64,
    pub compare: u64,
    /// The fields of [`Strides`], in order.
    pub strides: [usize; 4],
}

pub type Encoded = [u64; size_of::<Step>() / 8];

impl Step {
    #[inline(always)]
    pub fn strides(&self) -> Strides {
        let [dest, source, block, count] = self.strides;
        Strides {
            dest,
            source,
            block,
            count,
        }
    }

    #[inline(always)]
    pub fn signal(&self) -> Signal {
        if self.variant == 0 {
            Signal::Set(self.value)
        } else {
            Signal::Add(self.value)
        }
    }
}
