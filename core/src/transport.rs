//! How bytes reach a peer whose heap is not mapped.
//!
//! This module is for those who write a transport. The core has checked every PE, offset and
//! alignment, never sends an empty transfer, and cuts transfers to [`Limits::max_transfer`].

use core::ops::Deref;

use crate::arch::{self, Order};
use crate::{Atomic, BackendError};

/// Moves bytes between the heaps of a job's PEs.
///
/// Any thread may call any method at any time. Operations are unordered unless [`fence`] or
/// [`quiet`] orders them, and they complete even if neither PE makes another call. Setting a
/// transport up is not part of the trait.
///
/// [`fence`]: Transport::fence
/// [`quiet`]: Transport::quiet
///
/// # Safety
/// A transport touches only the bytes that a call names, touches local buffers only until the
/// call's [`Completion`], and keeps a [`Window`] mapped for as long as it lives.
pub unsafe trait Transport: Send + Sync {
    /// What the transport can take. It is asked once.
    fn limits(&self) -> Limits;

    /// Where heaps are mapped, if any are. Towards those PEs the core uses plain loads, stores and
    /// the processor's atomics, and none of the methods below. It is asked once.
    fn window(&self) -> Option<Window> {
        None
    }

    /// Writes `bytes` from `source` to `target`. At `completion` the source is reusable; the data
    /// is visible at the target only after `quiet`.
    ///
    /// # Safety
    /// `source` is readable until `completion`.
    unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
    ) -> Result<(), BackendError>;

    /// Reads `bytes` from `target` into `dest`. At `completion` the data is there.
    ///
    /// # Safety
    /// `dest` is writable until `completion`.
    unsafe fn get(
        &self,
        target: Target,
        dest: *mut u8,
        bytes: usize,
        completion: Completion,
    ) -> Result<(), BackendError>;

    /// Applies `amo` atomically with respect to every other on that cell, those of the cell's own
    /// PE included, which come through here too. With a `reply`, the old value is stored there in
    /// [`Amo::bytes`] bytes; without one, the effect is visible only after `quiet`.
    ///
    /// # Safety
    /// The reply's address is aligned, and writable until its completion.
    unsafe fn atomic(
        &self,
        target: Target,
        amo: Amo,
        reply: Option<Reply>,
    ) -> Result<(), BackendError>;

    /// Completes at least the operations that `pending` names: puts and atomics are visible at their
    /// targets, and fetched data has arrived.
    fn quiet(&self, pending: Pending) -> Result<(), BackendError>;

    /// Makes the puts and atomics issued on `context` reach each PE before any later ones do.
    fn fence(&self, context: ContextId) -> Result<(), BackendError> {
        self.quiet(Pending::Context(context))
    }

    /// A [`put`](Transport::put), and then an [`atomic`](Transport::atomic) without a reply on the
    /// same PE and context, which must not take effect before the data has arrived.
    ///
    /// # Safety
    /// `source` is readable until `completion`.
    unsafe fn put_signal(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
        (signal, amo): (Target, Amo),
    ) -> Result<(), BackendError> {
        // SAFETY: the caller's promise, and the atomic has no reply.
        unsafe {
            self.put(target, source, bytes, completion)?;
            self.fence(target.context)?;
            self.atomic(signal, amo, None)
        }
    }

    /// Many small puts in one call, which spares a transport its locking. They are as unordered as
    /// any puts.
    ///
    /// # Safety
    /// Every word lies within its PE's heap.
    unsafe fn put_words(&self, context: ContextId, words: &[Word]) -> Result<(), BackendError> {
        words.iter().try_for_each(|word| {
            let (source, bytes) = (word.value.as_ptr(), word.bytes as usize);
            // SAFETY: the value outlives the call, and no more than all of it is read.
            unsafe {
                self.put(
                    word.target(context),
                    source,
                    bytes.min(8),
                    Completion::OnReturn,
                )
            }
        })
    }

    /// Hears that a session starts on `context`, or with `None` that it stops. It is only a hint.
    fn session(&self, _context: ContextId, _session: Option<Session>) {}

    /// Moves operations along. Threads call it while they wait, and it must not block.
    fn progress(&self) -> Result<(), BackendError> {
        Ok(())
    }
}

/// Forwards every method of a [`Transport`].
macro_rules! forward {
    ($($($keyword:ident)+ ($($argument:ident: $type:ty),*) $(-> $result:ty)? = $name:ident;)*) => {$(
        #[inline]
        $($keyword)+ $name(&self, $($argument: $type),*) $(-> $result)? {
            #[allow(unused_unsafe, reason = "only some methods are unsafe")]
            // SAFETY: the caller's promise is the same.
            unsafe { (**self).$name($($argument),*) }
        }
    )*};
}

type Done = Result<(), BackendError>;

// SAFETY: it only forwards to a transport.
unsafe impl<P: Deref<Target = dyn Transport> + Send + Sync> Transport for P {
    forward! {
        fn () -> Limits = limits;
        fn () -> Option<Window> = window;
        unsafe fn (to: Target, source: *const u8, bytes: usize, when: Completion) -> Done = put;
        unsafe fn (from: Target, dest: *mut u8, bytes: usize, when: Completion) -> Done = get;
        unsafe fn (target: Target, amo: Amo, reply: Option<Reply>) -> Done = atomic;
        fn (pending: Pending) -> Done = quiet;
        fn (context: ContextId) -> Done = fence;
        unsafe fn (to: Target, source: *const u8, bytes: usize, when: Completion, signal: (Target, Amo)) -> Done = put_signal;
        unsafe fn (context: ContextId, words: &[Word]) -> Done = put_words;
        fn (context: ContextId, session: Option<Session>) = session;
        fn () -> Done = progress;
    }
}

/// What a transport can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes in one put or get: at least 8.
    pub max_transfer: usize,
}

impl Limits {
    /// With no limit but [`max_transfer`](Self::max_transfer).
    pub const fn new(max_transfer: usize) -> Self {
        Self { max_transfer }
    }

    /// The pieces of a transfer that fit: the target, the distance from the start, and the size.
    #[inline]
    pub fn fragments(
        self,
        target: Target,
        bytes: usize,
    ) -> impl Iterator<Item = (Target, usize, usize)> {
        let mut next = 0_usize;
        core::iter::from_fn(move || {
            let (done, offset) = (next, target.offset + next);
            let size = self.max_transfer.min(bytes - done);
            next += size;
            (size > 0).then_some((Target { offset, ..target }, done, size))
        })
    }
}

/// The heaps of consecutive PEs, the caller's among them, in one range of addresses. Each of those
/// PEs must have the same ones in its window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// The first PE.
    pub first: u32,
    /// The number of PEs.
    pub pes: u32,
    /// The address of the first PE's heap.
    pub base: usize,
    /// The distance between heaps.
    pub stride: usize,
}

/// A put of 1, 2, 4 or 8 bytes to an offset that is a multiple of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Word {
    /// The PE.
    pub pe: u32,
    /// How many bytes of `value` count.
    pub bytes: u32,
    /// Bytes from the start of the heap.
    pub offset: usize,
    /// The data.
    pub value: [u8; 8],
}

impl Word {
    /// Whether a put of `bytes` to `offset` is one.
    #[inline(always)]
    pub const fn fits(offset: usize, bytes: usize) -> bool {
        matches!(bytes, 1 | 2 | 4 | 8) && offset & (bytes - 1) == 0
    }

    /// Where it goes.
    #[inline]
    pub fn target(&self, context: ContextId) -> Target {
        Target {
            context,
            pe: self.pe,
            offset: self.offset,
        }
    }
}

/// Names a stream of operations that is ordered and completed apart from others. A transport may
/// treat several, or all, as one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContextId(pub u32);

impl ContextId {
    /// The context that every thread starts with.
    pub const DEFAULT: Self = Self(0);

    /// The context of the messages that collectives exchange. Their receivers wait for them, so a
    /// transport saves a round trip if other contexts' quiets do not.
    pub const COLLECTIVES: Self = Self(u32::MAX);
}

/// The operations that a quiet must complete: those issued before it, by any thread of the PE.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pending {
    /// Those on one context that are aimed at one PE.
    Peer(ContextId, u32),
    /// Those on one context.
    Context(ContextId),
    /// All, as before memory is freed.
    All,
}

impl Pending {
    /// Whether an operation on `target` is among them.
    pub fn includes(self, target: Target) -> bool {
        match self {
            Self::Peer(context, pe) => (context, pe) == (target.context, target.pe),
            Self::Context(context) => context == target.context,
            Self::All => true,
        }
    }
}

/// What a program expects to do on a context (`shmem_ctx_session_start`).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Session {
    /// Operations may be held back briefly and sent together.
    pub batch: bool,
    /// About how many operations will follow.
    pub total_ops: Option<usize>,
}

/// A place in a PE's heap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// The context that the operation is issued on.
    pub context: ContextId,
    /// The PE, which may be the caller's own.
    pub pe: u32,
    /// Bytes from the start of the heap.
    pub offset: usize,
}

/// When a transport is done with a local buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completion {
    /// When the call returns.
    OnReturn,
    /// When the next [`Transport::quiet`] on the context returns.
    OnQuiet,
}

/// Where and when an atomic's old value arrives.
#[derive(Clone, Copy, Debug)]
pub struct Reply {
    /// The place for the value.
    pub dest: *mut u8,
    /// When it is there.
    pub completion: Completion,
}

/// The kinds of atomic. A set is a swap without a reply, and an increment is an add.
#[derive(Clone, Copy, Debug, PartialEq, Eq, crate::KernelArg)]
#[repr(u8)]
pub enum AmoOp {
    /// Changes nothing.
    Fetch,
    /// Stores the operand.
    Swap,
    /// Stores the operand if the cell equals [`Amo::compare`].
    CompareSwap,
    /// Adds the operand, wrapping around.
    Add,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
}

/// An atomic memory operation on an unsigned cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Amo {
    /// What to do.
    pub op: AmoOp,
    /// The cell's width: 4 or 8.
    pub bytes: usize,
    /// The operand, zero-extended.
    pub operand: u64,
    /// What [`AmoOp::CompareSwap`] expects, zero-extended.
    pub compare: u64,
}

impl Amo {
    /// `op` on a cell of the operand's type.
    #[inline(always)]
    pub fn new<T: Atomic>(op: AmoOp, operand: T) -> Self {
        Self {
            op,
            bytes: size_of::<T>(),
            operand: operand.to_word(),
            compare: 0,
        }
    }

    /// Stores `value` in a cell that holds `expected`.
    #[inline(always)]
    pub fn compare_swap<T: Atomic>(expected: T, value: T) -> Self {
        Self {
            compare: expected.to_word(),
            ..Self::new(AmoOp::CompareSwap, value)
        }
    }

    /// What a cell that held `old` holds afterwards.
    #[inline(always)]
    pub fn result(self, old: u64) -> u64 {
        let new = match self.op {
            AmoOp::Swap => self.operand,
            AmoOp::CompareSwap if old == self.compare => self.operand,
            AmoOp::Fetch | AmoOp::CompareSwap => old,
            AmoOp::Add => old.wrapping_add(self.operand),
            AmoOp::And => old & self.operand,
            AmoOp::Or => old | self.operand,
            AmoOp::Xor => old ^ self.operand,
        };
        if self.bytes == 4 {
            new as u32 as u64
        } else {
            new
        }
    }

    /// Applies the operation with the processor's own atomics, and returns the old value. What the
    /// thread wrote before is visible to whoever sees its effect.
    ///
    /// # Safety
    /// `cell` is mapped and aligned.
    #[inline]
    pub unsafe fn apply(self, cell: *mut u8) -> u64 {
        arch::fence(arch::Fence::AcquireRelease);
        // SAFETY: the caller's promise.
        unsafe { arch::fetch(cell as usize, self, Order::Acquire) }
    }
}

impl Reply {
    /// Stores the old value that `amo` found.
    ///
    /// # Safety
    /// The reply's completion has not passed.
    #[inline]
    pub unsafe fn deliver(self, amo: Amo, old: u64) {
        // SAFETY: the core passed an aligned word that is writable until completion.
        unsafe { arch::store(self.dest as usize, amo.bytes, old) }
    }
}

/// Copies into or out of a heap. An aligned 1, 2, 4 or 8 bytes move in one piece, so that a PE
/// that waits on them never sees half a value; transports must keep that property.
///
/// # Safety
/// Both ranges are mapped.
#[inline]
pub unsafe fn copy(dest: *mut u8, source: *const u8, bytes: usize) {
    let whole = bytes.is_power_of_two() && bytes <= 8;
    // SAFETY: the caller's promise; `word` has room for `bytes` wherever it is used.
    unsafe {
        let mut word = 0_u64;
        let staged = (&raw mut word).cast::<u8>();
        if !whole {
            return core::ptr::copy(source, dest, bytes);
        }
        if (source as usize).is_multiple_of(bytes) {
            arch::store(
                staged as usize,
                bytes,
                arch::load(source as usize, bytes, Order::Relaxed),
            );
        } else {
            core::ptr::copy(source, staged, bytes);
        }
        if (dest as usize).is_multiple_of(bytes) {
            arch::store(
                dest as usize,
                bytes,
                arch::load(staged as usize, bytes, Order::Relaxed),
            );
        } else {
            core::ptr::copy(staged, dest, bytes);
        }
    }
}
