//! What goes over a connection.

use bytemuck::{CheckedBitPattern, NoUninit};
use rushmem::transport::AmoOp;

/// The most bytes in one put or get.
pub const MAX_TRANSFER: usize = 64 << 10;

/// Every atomic, so that one can travel as its index.
pub const AMO_OPS: [AmoOp; 7] = [
    AmoOp::Fetch,
    AmoOp::Swap,
    AmoOp::CompareSwap,
    AmoOp::Add,
    AmoOp::And,
    AmoOp::Or,
    AmoOp::Xor,
];

#[derive(Clone, Copy, Default, PartialEq, NoUninit, CheckedBitPattern)]
#[repr(u32)]
pub enum Kind {
    /// The data follows.
    Put,
    /// Answered with the data.
    Get,
    /// An atomic without an answer.
    Update,
    /// An atomic that is answered with the old value, in eight bytes.
    Fetch,
    /// Answered with one byte, which shows that all before it is done.
    #[default]
    Flush,
}

#[derive(Clone, Copy, Default, NoUninit, CheckedBitPattern)]
#[repr(C)]
pub struct Request {
    pub kind: Kind,
    pub amo_op: u32,
    pub offset: usize,
    pub bytes: usize,
    pub operand: u64,
    pub compare: u64,
}
