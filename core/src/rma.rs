//! Puts and gets.

use bytemuck::Pod;

use crate::arch;
use crate::fault::{Cause, require};
use crate::route::Route;
use crate::transport::Completion;
use crate::{Cells, Ctx, Group, Sym, SymSlice, Thread};

mod sealed {
    /// Elements that the calling PE can address.
    #[derive(Clone, Copy)]
    pub struct Span {
        pub address: usize,
        pub len: usize,
    }

    pub trait Local<T> {
        fn span(self, heap: usize) -> Span;
    }
}
pub(crate) use sealed::{Local, Span};

/// Local data that a put can read: a [`SymSlice`], [`Cells`], or for a single thread a slice.
pub trait Source<T, G>: Local<T> {}

/// Local room that a get can fill: a [`SymSlice`], [`Cells`], or for a single thread a mutable
/// slice.
pub trait Dest<T, G>: Local<T> {}

macro_rules! local {
    ($([$($generics:tt)*] $type:ty: |$it:ident, $heap:pat_param| $address:expr;)*) => {$(
        impl<T: Pod, $($generics)*> Local<T> for $type {
            #[inline(always)]
            fn span(self, $heap: usize) -> Span {
                let $it = self;
                Span { len: $it.len(), address: $address }
            }
        }
    )*};
}

local! {
    [] SymSlice<'_, T>: |slice, heap| heap + slice.offset();
    [] Cells<'_, T>: |cells, _| cells.as_ptr() as usize;
    [] &[T]: |slice, _| slice.as_ptr() as usize;
    [] &mut [T]: |slice, _| slice.as_mut_ptr() as usize;
    [const N: usize] &[T; N]: |array, _| array.as_ptr() as usize;
    [const N: usize] &mut [T; N]: |array, _| array.as_mut_ptr() as usize;
}

impl<T: Pod, G> Source<T, G> for SymSlice<'_, T> {}
impl<T: Pod, G> Source<T, G> for Cells<'_, T> {}
impl<T: Pod> Source<T, Thread> for &[T] {}
impl<T: Pod, const N: usize> Source<T, Thread> for &[T; N] {}
impl<T: Pod, G> Dest<T, G> for SymSlice<'_, T> {}
impl<T: Pod, G> Dest<T, G> for Cells<'_, T> {}
impl<T: Pod> Dest<T, Thread> for &mut [T] {}
impl<T: Pod, const N: usize> Dest<T, Thread> for &mut [T; N] {}

#[inline(always)]
#[track_caller]
pub(crate) fn require_room(needed: usize, len: usize) {
    require(needed <= len, Cause::TooShort, [needed, len]);
}

/// Whether a `T` moves in one access.
const fn is_word<T>() -> bool {
    size_of::<T>() == align_of::<T>() && size_of::<T>() <= 8
}

impl Ctx<'_> {
    /// Writes one element on `pe`. It is complete after a quiet.
    #[inline(always)]
    #[track_caller]
    pub fn p<T: Pod>(&self, dest: Sym<T>, value: T, pe: u32) {
        let bytes = size_of::<T>();
        // SAFETY: a symmetric element is an aligned part of the heap, a word holds the value, and
        // the transport is done with it on return.
        unsafe {
            let word = || {
                let mut word = 0_u64;
                (&raw mut word).cast::<T>().write(value);
                word
            };
            match self.route(dest.offset(), pe) {
                Route::Mapped(address) if is_word::<T>() => arch::store(address, bytes, word()),
                Route::Mapped(address) => (address as *mut T).write_volatile(value),
                Route::Remote(remote) if is_word::<T>() => remote.put_word(bytes, word()),
                Route::Remote(remote) => {
                    let staged = value;
                    let source = &raw const staged as usize;
                    remote.put(self.crew(), source, bytes, Completion::OnReturn);
                }
            }
        }
    }

    /// Reads one element on `pe`. Like a fetching atomic, it happens before later operations unless
    /// the context is [`unordered`](Ctx::unordered).
    #[inline(always)]
    #[track_caller]
    pub fn g<T: Pod>(&self, source: Sym<T>, pe: u32) -> T {
        self.lane.share_time();
        let bytes = size_of::<T>();
        // SAFETY: a symmetric element is an aligned part of the heap, any bits are a `T`, and the
        // transport has filled the value on return.
        unsafe {
            match self.route(source.offset(), pe) {
                Route::Mapped(address) if is_word::<T>() => {
                    let word = arch::load(address, bytes, self.fetch_order);
                    (&raw const word).cast::<T>().read()
                }
                Route::Mapped(address) => {
                    let value = (address as *const T).read_volatile();
                    arch::finish_reads();
                    value
                }
                Route::Remote(remote) if is_word::<T>() => {
                    let word = remote.get_word(bytes);
                    (&raw const word).cast::<T>().read()
                }
                Route::Remote(remote) => {
                    let mut value = T::zeroed();
                    let dest = &raw mut value as usize;
                    remote.get(self.crew(), dest, bytes, Completion::OnReturn);
                    value
                }
            }
        }
    }
}

impl<G: Group> Ctx<'_, G> {
    /// Writes all of `source` to the start of `dest` on `pe`. On return the source is reusable; the
    /// put is complete after a quiet.
    #[inline(always)]
    #[track_caller]
    pub fn put<T: Pod>(&self, dest: SymSlice<T>, source: impl Source<T, G>, pe: u32) {
        let source = source.span(self.state.heap);
        self.sync_threads();
        // SAFETY: the source is borrowed until the call returns.
        unsafe { self.put_part(dest, source, pe, Completion::OnReturn) };
        self.sync_threads();
    }

    /// Reads all of `source` on `pe` into the start of `dest`. A GPU may serve it from a cache
    /// until the next wait, fetch, fence or collective, so it cannot poll.
    #[inline(always)]
    #[track_caller]
    pub fn get<T: Pod>(&self, dest: impl Dest<T, G>, source: SymSlice<T>, pe: u32) {
        let dest = dest.span(self.state.heap);
        self.lane.share_time();
        self.sync_threads();
        // SAFETY: the destination is borrowed until the call returns.
        unsafe { self.get_part(dest, source, pe, Completion::OnReturn) };
        arch::finish_reads();
        self.sync_threads();
    }

    /// The calling thread's part of a put, without synchronising the group.
    ///
    /// # Safety
    /// `source` is readable until `completion`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn put_part<T: Pod>(
        &self,
        dest: SymSlice<T>,
        source: Span,
        pe: u32,
        completion: Completion,
    ) {
        require_room(source.len, dest.len());
        let bytes = source.len * size_of::<T>();
        // SAFETY: `dest` is within the heap and long enough; the caller answers for `source`.
        unsafe {
            match self.route(dest.offset(), pe) {
                Route::Mapped(address) => self.copy(address, source.address, bytes),
                Route::Remote(remote) => remote.put(self.crew(), source.address, bytes, completion),
            }
        }
    }

    /// The calling thread's part of a get, without synchronising the group.
    ///
    /// # Safety
    /// `dest` is writable until `completion`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn get_part<T: Pod>(
        &self,
        dest: Span,
        source: SymSlice<T>,
        pe: u32,
        completion: Completion,
    ) {
        require_room(source.len(), dest.len);
        let bytes = source.len() * size_of::<T>();
        // SAFETY: `source` is within the heap; `dest` is long enough, and the caller answers for it.
        unsafe {
            match self.route(source.offset(), pe) {
                Route::Mapped(address) => self.copy(dest.address, address, bytes),
                Route::Remote(remote) => remote.get(self.crew(), dest.address, bytes, completion),
            }
        }
    }
}
