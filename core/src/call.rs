//! A kernel with its arguments, as the `kernel` attribute builds it.

use core::marker::PhantomData;

use bytemuck::Pod;

use crate::device::{Arguments, Body, RawCall};
use crate::{Cells, Sym, SymSlice};

/// A value that the host can pass to a kernel. Derive it for your own types.
///
/// # Safety
/// The type has one layout on every 64-bit target, and refers to no memory of the host.
pub unsafe trait KernelArg: Copy {
    #[doc(hidden)]
    fn check() {}
}

macro_rules! kernel_args {
    ($([$($parameters:tt)*] $($type:ty),+;)*) => {$(
        kernel_args!(@each [$($parameters)*] $($type),+);
    )*};
    (@each $parameters:tt $($type:ty),+) => {$(kernel_args!(@one $parameters $type);)+};
    (@one [$($parameters:tt)*] $type:ty) => {
        // SAFETY: a primitive, or `repr(C)` of such. The constructor of `Cells` answers for its
        // address.
        unsafe impl<$($parameters)*> KernelArg for $type {}
    };
}

kernel_args! {
    [] (), bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64;
    [T: Pod] Sym<'_, T>, SymSlice<'_, T>, Cells<'_, T>;
    [T: KernelArg, const N: usize] [T; N];
    [A: KernelArg, B: KernelArg] Pack<A, B>;
}

/// An argument and those after it. Tuples would do, if their layout were fixed.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pack<A, B>(pub A, pub B);

/// A kernel with its arguments, ready to launch. It borrows what the arguments borrow.
#[must_use = "a kernel runs only when it is launched"]
pub struct Call<A> {
    raw: RawCall,
    arguments: PhantomData<A>,
}

impl<A> Call<A> {
    /// # Safety
    /// `body` unpacks an `A`, and so does the entry point `name` with this `signature`.
    #[doc(hidden)]
    pub unsafe fn new(name: &'static str, signature: u32, body: Body, arguments: A) -> Self
    where
        A: KernelArg,
    {
        let raw = RawCall {
            name,
            signature,
            body,
            arguments: Arguments::pack(arguments),
        };
        Self {
            raw,
            arguments: PhantomData,
        }
    }

    /// The call as a device takes it.
    pub fn raw(&self) -> &RawCall {
        &self.raw
    }
}

/// A fingerprint of a kernel's parameter types and of this crate's version, so that a stale module
/// is refused rather than misread.
pub const fn signature(types: &str) -> u32 {
    const fn fnv(mut hash: u32, mut bytes: &[u8]) -> u32 {
        while let [byte, rest @ ..] = bytes {
            hash = (hash ^ *byte as u32).wrapping_mul(0x0100_0193);
            bytes = rest;
        }
        hash
    }
    let version = fnv(0x811c_9dc5, env!("CARGO_PKG_VERSION").as_bytes());
    fnv(version, types.as_bytes())
}
