//! The types that waits and atomics work on.

use bytemuck::Pod;

mod sealed {
    /// A number as the low bits of a word.
    pub trait Bits {
        fn to_word(self) -> u64;
        fn from_word(word: u64) -> Self;
    }
}
pub(crate) use sealed::Bits;

/// A number of at most eight bytes, which is read and written in one piece.
pub trait Scalar: Pod + PartialOrd + Bits {}

/// A type with atomic fetch, set and swap: the integers and floats of four and eight bytes.
pub trait Atomic: Scalar {}

/// A type with every atomic: the integers of four and eight bytes. Arithmetic wraps around.
pub trait AtomicInt: Atomic {}

macro_rules! scalars {
    ($($bits:ty: $($type:ty),+;)*) => {$($(
        impl Bits for $type {
            #[inline(always)]
            fn to_word(self) -> u64 {
                bytemuck::cast::<Self, $bits>(self) as u64
            }

            #[inline(always)]
            fn from_word(word: u64) -> Self {
                bytemuck::cast(word as $bits)
            }
        }
        impl Scalar for $type {}
    )+)*};
}

scalars! {
    u8: u8, i8;
    u16: u16, i16;
    u32: u32, i32, f32;
    u64: u64, i64, usize, isize, f64;
}

macro_rules! mark {
    ($trait:ident: $($type:ty),+) => {$(impl $trait for $type {})+};
}

mark!(Atomic: u32, i32, u64, i64, usize, isize, f32, f64);
mark!(AtomicInt: u32, i32, u64, i64, usize, isize);
