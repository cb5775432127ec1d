//! Signals, alone and behind a put.

use bytemuck::Pod;

use crate::arch::{self, Fence};
use crate::rma::{Span, require_room};
use crate::route::{Remote, Route};
use crate::transport::{Amo, AmoOp, Completion};
use crate::{Ctx, Group, KernelArg, Source, Sym, SymSlice};

/// How a signal changes. Wait for it with [`Ctx::wait_until`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(C, u64)]
pub enum Signal {
    /// Stores the value.
    Set(u64),
    /// Adds the value.
    Add(u64),
}

impl Signal {
    #[inline(always)]
    fn amo(self) -> Amo {
        match self {
            Self::Set(value) => Amo::new(AmoOp::Swap, value),
            Self::Add(value) => Amo::new(AmoOp::Add, value),
        }
    }
}

impl<G: Group> Ctx<'_, G> {
    /// Atomically changes `cell` on `pe`, once for the group. It is ordered after nothing but a
    /// fence or quiet.
    #[inline(always)]
    #[track_caller]
    pub fn signal(&self, cell: Sym<u64>, signal: Signal, pe: u32) {
        let route = self.route(cell.offset(), pe);
        self.sync_threads();
        if self.is_leader() {
            route.update_alone(signal.amo());
        }
        self.sync_threads();
    }

    /// Atomically reads this PE's signal `cell`.
    #[inline(always)]
    #[track_caller]
    pub fn signal_fetch(&self, cell: Sym<u64>) -> u64 {
        self.by_leader(|shmem| shmem.fetch(cell, shmem.my_pe()))
    }

    /// Like [`put`](Ctx::put), and then changes `cell` on `pe`. Whoever sees the signal sees all of
    /// this put's data; other operations are not ordered by it.
    ///
    /// ```
    /// use rushmem_core::{Cmp, Ctx, Signal, Sym, SymSlice, kernel};
    ///
    /// /// Passes a buffer to the next PE, and waits for the previous PE's.
    /// #[kernel]
    /// pub fn shift(shmem: Ctx, inbox: SymSlice<f32>, outbox: SymSlice<f32>, arrived: Sym<u64>) {
    ///     let (all, next) = (shmem.workgroup(), (shmem.my_pe() + 1) % shmem.n_pes());
    ///     all.put_signal(inbox, outbox, arrived, Signal::Add(1), next);
    ///     all.wait_until(arrived, Cmp::Ge, 1);
    /// }
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn put_signal<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: impl Source<T, G>,
        cell: Sym<u64>,
        signal: Signal,
        pe: u32,
    ) {
        let source = source.span(self.state.heap);
        // SAFETY: the source is borrowed until the call returns.
        unsafe { self.put_and_signal(dest, source, (cell, signal), pe, Completion::OnReturn) }
    }

    /// # Safety
    /// `source` is readable until `completion`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn put_and_signal<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: Span,
        (cell, signal): (Sym<u64>, Signal),
        pe: u32,
        completion: Completion,
    ) {
        require_room(source.len, dest.len());
        let bytes = source.len * size_of::<T>();
        self.sync_threads();
        match self.route(dest.offset(), pe) {
            Route::Mapped(address) => {
                let cell = address - dest.offset() + cell.offset();
                // SAFETY: `dest` is within the heap and long enough; the caller answers for `source`.
                unsafe { self.copy(address, source.address, bytes) };
                self.sync_threads();
                if self.is_leader() {
                    arch::fence(Fence::AcquireRelease);
                    // SAFETY: an aligned element of the same heap.
                    unsafe { arch::update(cell, signal.amo()) };
                }
            }
            Route::Remote(Remote::Direct(_)) if !self.is_leader() => {}
            // SAFETY: the caller's promise.
            Route::Remote(Remote::Direct(direct)) => unsafe {
                let signal = (cell.offset(), signal.amo());
                direct.put_signal((source.address, bytes), signal, completion);
            },
            Route::Remote(remote @ Remote::Proxied(mut sender)) => {
                // SAFETY: the caller's promise.
                unsafe { remote.put(self.crew(), source.address, bytes, completion) };
                self.sync_threads();
                if self.is_leader() {
                    // A ring keeps its requests in order, but each workgroup has its own.
                    if Self::SPANS_WORKGROUPS {
                        remote.fence();
                    }
                    sender.target.offset = cell.offset();
                    sender.atomic(signal.amo(), false, bytes > 0);
                }
            }
        }
        self.sync_threads();
    }
}
