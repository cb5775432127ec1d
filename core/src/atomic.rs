//! Atomic operations on symmetric elements.

use crate::arch::{self, Order};
use crate::route::Route;
use crate::transport::{Amo, AmoOp};
use crate::{Atomic, AtomicInt, Ctx, Sym, SymSlice, combine};

impl Route<'_> {
    /// A fetching atomic by the calling thread, with no attempt to combine it with others.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn fetch_alone(self, amo: Amo, order: Order) -> u64 {
        match self {
            // SAFETY: routes lead to aligned elements within the heap.
            Self::Mapped(address) => unsafe { arch::fetch(address, amo, order) },
            Self::Remote(remote) => remote.fetch(amo),
        }
    }

    /// An atomic without a result by the calling thread, with no attempt to combine it.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn update_alone(self, amo: Amo) {
        match self {
            // SAFETY: routes lead to aligned elements within the heap.
            Self::Mapped(address) => unsafe { arch::update(address, amo) },
            Self::Remote(remote) => remote.update(amo),
        }
    }
}

macro_rules! read_modify_write {
    ($($op:ident: $update:ident, $fetch:ident, $does:literal;)*) => {$(
        #[doc = concat!("Atomically ", $does, " `cell` on `pe`. It is complete after a quiet.")]
        #[inline(always)]
        #[track_caller]
        pub fn $update<T: AtomicInt>(&self, cell: Sym<T>, value: T, pe: u32) {
            self.update(cell, Amo::new(AmoOp::$op, value), pe);
        }

        #[doc = concat!("Atomically ", $does, " `cell` on `pe`, and returns the old value.")]
        #[inline(always)]
        #[track_caller]
        pub fn $fetch<T: AtomicInt>(&self, cell: Sym<T>, value: T, pe: u32) -> T {
            self.fetching(cell, Amo::new(AmoOp::$op, value), pe)
        }
    )*};
}

/// Atomics. Those that return a value happen before the thread's later operations, unless the
/// context is [`unordered`](Ctx::unordered). None waits for earlier operations; a
/// [`fence`](Ctx::fence) does that.
impl Ctx<'_> {
    /// This context, with fetching atomics and `g` that later operations may overtake until the next fence
    /// or quiet, as in NVSHMEM. A GPU thread can then have many in flight.
    #[inline(always)]
    pub fn unordered(&self) -> Self {
        let mut unordered = *self;
        unordered.fetch_order = Order::Relaxed;
        unordered
    }

    /// This context, for atomics without a result whose cells are skewed, as in a histogram. Lanes
    /// of a wave that do the same to one mapped cell then always share one atomic. Otherwise they
    /// do so only if all of them aim at it, because the search slows scattered atomics down.
    #[inline(always)]
    pub fn merging(&self) -> Self {
        let mut merging = *self;
        merging.merges = true;
        merging
    }

    /// Atomically reads `cell` on `pe`.
    #[inline(always)]
    #[track_caller]
    pub fn fetch<T: Atomic>(&self, cell: Sym<T>, pe: u32) -> T {
        self.fetching(cell, Amo::new(AmoOp::Fetch, T::zeroed()), pe)
    }

    /// Atomically writes `cell` on `pe`. It is complete after a quiet.
    #[inline(always)]
    #[track_caller]
    pub fn set<T: Atomic>(&self, cell: Sym<T>, value: T, pe: u32) {
        self.update(cell, Amo::new(AmoOp::Swap, value), pe);
    }

    /// Atomically writes `cell` on `pe`, and returns the old value.
    #[inline(always)]
    #[track_caller]
    pub fn swap<T: Atomic>(&self, cell: Sym<T>, value: T, pe: u32) -> T {
        self.fetching(cell, Amo::new(AmoOp::Swap, value), pe)
    }

    /// Atomically writes `value` to `cell` on `pe` if that holds `expected`, and returns the old
    /// value either way.
    #[inline(always)]
    #[track_caller]
    pub fn compare_swap<T: AtomicInt>(&self, cell: Sym<T>, expected: T, value: T, pe: u32) -> T {
        self.fetching(cell, Amo::compare_swap(expected, value), pe)
    }

    /// Atomically adds 1 to `cell` on `pe`. It is complete after a quiet.
    #[inline(always)]
    #[track_caller]
    pub fn inc<T: AtomicInt>(&self, cell: Sym<T>, pe: u32) {
        self.add(cell, T::from_word(1), pe);
    }

    /// Atomically adds 1 to `cell` on `pe`, and returns the old value.
    #[inline(always)]
    #[track_caller]
    pub fn fetch_inc<T: AtomicInt>(&self, cell: Sym<T>, pe: u32) -> T {
        self.fetch_add(cell, T::from_word(1), pe)
    }

    read_modify_write! {
        Add: add, fetch_add, "adds `value` to";
        And: and, fetch_and, "ands `value` into";
        Or: or, fetch_or, "ors `value` into";
        Xor: xor, fetch_xor, "xors `value` into";
    }

    /// An atomic that is chosen at run time, on the 4 or 8 bytes of `cell`. For runtimes.
    #[doc(hidden)]
    #[inline(always)]
    #[track_caller]
    pub fn fetch_any(&self, cell: SymSlice<u8>, amo: Amo, pe: u32) -> u64 {
        let (offset, bytes) = match cell.len() {
            4 => (cell.cast::<u32>().at(0).offset(), 4),
            _ => (cell.cast::<u64>().at(0).offset(), 8),
        };
        self.route(offset, pe)
            .fetch_alone(Amo { bytes, ..amo }, self.fetch_order)
    }

    #[inline(always)]
    #[track_caller]
    fn update<T: Atomic>(&self, cell: Sym<T>, amo: Amo, pe: u32) {
        match self.route(cell.offset(), pe) {
            // SAFETY: a symmetric element is an aligned part of the heap.
            Route::Mapped(at) if self.merges => unsafe { combine::merge(self.lane, at, amo) },
            // SAFETY: as above.
            Route::Mapped(at) => _ = unsafe { combine::apply(self.lane, at, amo, None) },
            Route::Remote(remote) => remote.update(amo),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn fetching<T: Atomic>(&self, cell: Sym<T>, amo: Amo, pe: u32) -> T {
        self.lane.share_time();
        T::from_word(match self.route(cell.offset(), pe) {
            // SAFETY: a symmetric element is an aligned part of the heap.
            Route::Mapped(at) => unsafe {
                combine::apply(self.lane, at, amo, Some(self.fetch_order))
            },
            Route::Remote(remote) => remote.fetch(amo),
        })
    }
}
