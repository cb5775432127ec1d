//! Operations that return before they are done with their local buffers.

use core::marker::PhantomData;

use bytemuck::Pod;

use crate::route::{Remote, Route};
use crate::transport::{Amo, AmoOp, Completion, Reply};
use crate::{Atomic, AtomicInt, Ctx, Dest, Group, Signal, Source, Sym, SymSlice, Thread};

/// Non-blocking transfers within the heap. They are complete after a quiet; until then the source
/// must not change, and the destination holds unspecified values.
impl<'a, G: Group> Ctx<'a, G> {
    /// Starts a [`put`](Ctx::put).
    #[inline(always)]
    #[track_caller]
    pub fn put_nbi<T: Pod>(&self, dest: SymSlice<T>, source: SymSlice<T>, pe: u32) {
        self.unscoped().put(dest, source, pe);
    }

    /// Starts a [`get`](Ctx::get).
    #[inline(always)]
    #[track_caller]
    pub fn get_nbi<T: Pod>(&self, dest: SymSlice<T>, source: SymSlice<T>, pe: u32) {
        self.unscoped().get(dest, source, pe);
    }

    /// Starts a [`put_signal`](Ctx::put_signal).
    #[inline(always)]
    #[track_caller]
    pub fn put_signal_nbi<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: SymSlice<T>,
        cell: Sym<u64>,
        signal: Signal,
        pe: u32,
    ) {
        self.unscoped().put_signal(dest, source, cell, signal, pe);
    }

    /// Lets `issue` start operations on any local buffers, which stay borrowed until the quiet with
    /// which this returns.
    ///
    /// ```
    /// use rushmem_core::{Ctx, SymSlice};
    ///
    /// fn sum_of_neighbours(shmem: &Ctx, row: SymSlice<u64>, left: u32, right: u32) -> u64 {
    ///     let (mut a, mut b) = ([0; 4], [0; 4]);
    ///     shmem.nonblocking(|nbi| {
    ///         nbi.get(&mut a, row.slice(..4), left);
    ///         nbi.get(&mut b, row.slice(..4), right);
    ///     });
    ///     a.iter().chain(&b).sum()
    /// }
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn nonblocking<'buffers, R>(
        &self,
        issue: impl FnOnce(&Nonblocking<'a, 'buffers, G>) -> R,
    ) -> R {
        let on_unwind = QuietOnDrop(self.thread());
        let result = issue(&self.unscoped());
        self.quiet();
        core::mem::forget(on_unwind);
        result
    }

    /// Like [`nonblocking`](Self::nonblocking), without the quiet.
    ///
    /// # Safety
    /// Each operation's buffers stay valid until a quiet on this context.
    #[inline(always)]
    pub unsafe fn nonblocking_unchecked<'buffers>(&self) -> Nonblocking<'a, 'buffers, G> {
        self.unscoped()
    }

    /// Sound by itself only for buffers in the heap, which outlives the transport.
    #[inline(always)]
    fn unscoped<'buffers>(&self) -> Nonblocking<'a, 'buffers, G> {
        Nonblocking {
            ctx: *self,
            buffers: PhantomData,
        }
    }
}

/// Completes a scope's operations before a panic frees their buffers.
struct QuietOnDrop<'a>(Ctx<'a>);

impl Drop for QuietOnDrop<'_> {
    fn drop(&mut self) {
        self.0.quiet();
    }
}

/// Starts operations whose buffers live for `'buffers`. See [`Ctx::nonblocking`].
pub struct Nonblocking<'a, 'buffers, G: Group = Thread> {
    ctx: Ctx<'a, G>,
    /// Invariant, so that a shorter borrow cannot pass for it.
    buffers: PhantomData<fn(&'buffers ()) -> &'buffers ()>,
}

impl<'buffers, G: Group> Nonblocking<'_, 'buffers, G> {
    /// Starts a [`put`](Ctx::put).
    #[inline(always)]
    #[track_caller]
    pub fn put<T: Pod>(&self, dest: SymSlice<T>, source: impl Source<T, G> + 'buffers, pe: u32) {
        let source = source.span(self.ctx.state.heap);
        self.ctx.sync_threads();
        // SAFETY: the source outlives the scope's quiet.
        unsafe { self.ctx.put_part(dest, source, pe, Completion::OnQuiet) };
        self.ctx.sync_threads();
    }

    /// Starts a [`get`](Ctx::get).
    #[inline(always)]
    #[track_caller]
    pub fn get<T: Pod>(&self, dest: impl Dest<T, G> + 'buffers, source: SymSlice<T>, pe: u32) {
        let dest = dest.span(self.ctx.state.heap);
        self.ctx.lane.share_time();
        self.ctx.sync_threads();
        // SAFETY: the destination outlives the scope's quiet.
        unsafe { self.ctx.get_part(dest, source, pe, Completion::OnQuiet) };
        self.ctx.sync_threads();
    }

    /// Starts a [`put_signal`](Ctx::put_signal).
    #[inline(always)]
    #[track_caller]
    pub fn put_signal<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: impl Source<T, G> + 'buffers,
        cell: Sym<u64>,
        signal: Signal,
        pe: u32,
    ) {
        let source = source.span(self.ctx.state.heap);
        // SAFETY: the source outlives the scope's quiet.
        unsafe {
            self.ctx
                .put_and_signal(dest, source, (cell, signal), pe, Completion::OnQuiet)
        }
    }
}

macro_rules! with_operand {
    ($($name:ident: $op:ident, $bound:ident;)*) => {$(
        #[doc = concat!("Starts a [`", stringify!($name), "`](Ctx::", stringify!($name), ") whose result goes to `old`.")]
        #[inline(always)]
        #[track_caller]
        pub fn $name<T: $bound>(&self, old: &'buffers mut T, cell: Sym<T>, value: T, pe: u32) {
            self.start(old, cell, Amo::new(AmoOp::$op, value), pe);
        }
    )*};
}

impl<'buffers> Nonblocking<'_, 'buffers> {
    with_operand! {
        swap: Swap, Atomic;
        fetch_add: Add, AtomicInt;
        fetch_and: And, AtomicInt;
        fetch_or: Or, AtomicInt;
        fetch_xor: Xor, AtomicInt;
    }

    /// Starts a [`fetch`](Ctx::fetch) whose result goes to `old`.
    #[inline(always)]
    #[track_caller]
    pub fn fetch<T: Atomic>(&self, old: &'buffers mut T, cell: Sym<T>, pe: u32) {
        self.start(old, cell, Amo::new(AmoOp::Fetch, T::zeroed()), pe);
    }

    /// Starts a [`fetch_inc`](Ctx::fetch_inc) whose result goes to `old`.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_inc<T: AtomicInt>(&self, old: &'buffers mut T, cell: Sym<T>, pe: u32) {
        self.fetch_add(old, cell, T::from_word(1), pe);
    }

    /// Starts a [`compare_swap`](Ctx::compare_swap) whose result goes to `old`.
    #[inline(always)]
    #[track_caller]
    pub fn compare_swap<T: AtomicInt>(
        &self,
        old: &'buffers mut T,
        cell: Sym<T>,
        expected: T,
        value: T,
        pe: u32,
    ) {
        self.start(old, cell, Amo::compare_swap(expected, value), pe);
    }

    #[inline(always)]
    #[track_caller]
    fn start<T: Atomic>(&self, old: &'buffers mut T, cell: Sym<T>, amo: Amo, pe: u32) {
        match self.ctx.route(cell.offset(), pe) {
            Route::Remote(Remote::Direct(direct)) => {
                let reply = Reply {
                    dest: core::ptr::from_mut(old).cast(),
                    completion: Completion::OnQuiet,
                };
                // SAFETY: `old` is a cell of the atomic's width that outlives the scope's quiet.
                unsafe { direct.atomic(amo, Some(reply)) };
            }
            _ => *old = self.ctx.unordered().fetching(cell, amo, pe),
        }
    }
}
