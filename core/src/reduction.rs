//! How reductions and scans combine two values.

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use crate::KernelArg;
use crate::chunk::{CHUNK, Chunk};

mod sealed {
    /// Cannot be named outside the crate, so the methods that use it cannot be overridden.
    pub struct ElementBytes(pub usize);
}
pub(crate) use sealed::ElementBytes;

/// A way to combine two values of a type of 1, 2, 4, 8 or 16 bytes.
///
/// Values are always combined from rank 0 up, with the result so far on the left, so every PE gets
/// the same bits in every run. Across a network, more than 8 PEs may first combine in groups of
/// consecutive ranks. `combine` is also called on zeros that pad the data.
///
/// ```
/// use rushmem_core::{Ctx, Reduction, SymSlice};
///
/// /// Of pairs of a value and where it was found, keeps the first with the least value.
/// #[derive(Clone, Copy)]
/// struct MinLocation;
///
/// impl Reduction<[u32; 2]> for MinLocation {
///     fn combine(self, a: [u32; 2], b: [u32; 2]) -> [u32; 2] {
///         if b[0] < a[0] { b } else { a }
///     }
/// }
///
/// fn least(shmem: &Ctx, pairs: SymSlice<[u32; 2]>) {
///     shmem.reduce(shmem.world(), MinLocation, pairs, pairs);
/// }
/// ```
pub trait Reduction<T: Pod>: Copy {
    /// Combines the result so far with the next PE's value.
    fn combine(self, a: T, b: T) -> T;

    /// Which of OpenSHMEM's it is, if any.
    #[doc(hidden)]
    #[inline(always)]
    fn standard(self) -> Option<AnyReduction> {
        None
    }

    #[doc(hidden)]
    #[inline(always)]
    fn element_bytes(self) -> ElementBytes {
        const {
            assert!(
                CHUNK.is_multiple_of(size_of::<T>()),
                "cannot reduce a type of this size"
            )
        };
        ElementBytes(size_of::<T>())
    }

    #[doc(hidden)]
    #[inline(always)]
    fn combine_chunks(self, mut a: Chunk, b: Chunk) -> Chunk {
        let (a_first, b_first) = ((&raw mut a).cast::<T>(), (&raw const b).cast::<T>());
        for i in 0..CHUNK / size_of::<T>() {
            // SAFETY: a chunk holds this many `T`s, which need no more alignment than their size.
            unsafe {
                a_first
                    .add(i)
                    .write(self.combine(a_first.add(i).read(), b_first.add(i).read()))
            };
        }
        a
    }

    /// Combines `bytes` at `value` into those at `total`, in a loop that a CPU can vectorise.
    ///
    /// # Safety
    /// Both are mapped and apart, and `total` is aligned to a chunk and padded to a whole one.
    #[doc(hidden)]
    #[inline(always)]
    unsafe fn combine_run(self, total: *mut u8, value: *const u8, bytes: usize) {
        let (total, value) = (total.cast::<T>(), value.cast::<T>());
        for i in 0..bytes / size_of::<T>() {
            // SAFETY: the caller's promise.
            unsafe {
                let next = value.add(i).read_unaligned();
                total.add(i).write(self.combine(total.add(i).read(), next));
            }
        }
    }
}

/// One of OpenSHMEM's reductions, which a stream can run too.
pub trait StandardReduction<T: Pod>: Reduction<T> {
    /// The same reduction on the elements' bytes.
    const ERASED: AnyReduction;
}

/// A complex number, laid out as in C.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C)]
pub struct Complex<T> {
    /// The real part.
    pub re: T,
    /// The imaginary part.
    pub im: T,
}

// SAFETY: two fields of one plain type, so no padding.
unsafe impl<T: Pod> Zeroable for Complex<T> {}
// SAFETY: as above.
unsafe impl<T: Pod> Pod for Complex<T> {}

macro_rules! operations {
    ($($(#[$doc:meta])* $name:ident)*) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Copy, Debug)]
            pub struct $name;
        )*

        #[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
        #[repr(u8)]
        enum Operation { $($name),* }
    };
}

operations! {
    /// Addition. Integers wrap around, and every step rounds to the element type.
    Sum
    /// Multiplication. Integers wrap around, and every step rounds to the element type.
    Product
    /// The least value. A NaN is passed over unless all are NaN.
    Min
    /// The greatest value. A NaN is passed over unless all are NaN.
    Max
    /// Bitwise and.
    And
    /// Bitwise or.
    Or
    /// Bitwise exclusive or.
    Xor
}

/// A [`StandardReduction`] that is chosen at run time, and so works on bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(C)]
pub struct AnyReduction(Operation, Element);

impl AnyReduction {
    /// As a number, for other languages.
    #[doc(hidden)]
    pub const fn to_bits(self) -> u32 {
        u32::from_ne_bytes([self.0 as u8, self.1 as u8, 0, 0])
    }

    /// # Safety
    /// `bits` came from `to_bits`.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn from_bits(bits: u32) -> Self {
        let [operation, element, ..] = bits.to_ne_bytes();
        // SAFETY: the caller's promise.
        unsafe { core::mem::transmute([operation, element]) }
    }
}

impl core::fmt::Display for AnyReduction {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        write!(f, "{:?} of {:?}", self.0, self.1)
    }
}

macro_rules! reductions {
    ($([$($element:ident $type:ty),*] $operations:tt)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
        #[repr(u8)]
        enum Element { $($($element,)*)* }

        impl Element {
            #[inline]
            fn bytes(self) -> usize {
                match self { $($(Self::$element => size_of::<$type>(),)*)* }
            }
        }

        /// Out of line, as it is large. The integers travel in registers.
        #[inline(never)]
        fn combine_any(operation: Operation, element: Element, a: u128, b: u128) -> u128 {
            let (a, b) = (Chunk::from(a), Chunk::from(b));
            u128::from(match element {
                $($(Element::$element => reductions!(@choose operation, a, b, $type, $operations),)*)*
            })
        }

        $($(reductions!(@implement $element, $type, $operations);)*)*
    };
    (@choose $operation:ident, $a:ident, $b:ident, $type:ty, { $($name:ident: $function:expr;)* }) => {
        match $operation {
            $(Operation::$name => Reduction::<$type>::combine_chunks($name, $a, $b),)*
            #[allow(unreachable_patterns, reason = "integers have every operation")]
            _ => $a,
        }
    };
    (@implement $element:ident, $type:ty, { $($name:ident: $function:expr;)* }) => {$(
        impl Reduction<$type> for $name {
            #[inline(always)]
            fn combine(self, a: $type, b: $type) -> $type {
                let function: fn($type, $type) -> $type = $function;
                function(a, b)
            }

            #[inline(always)]
            fn standard(self) -> Option<AnyReduction> {
                Some(<Self as StandardReduction<$type>>::ERASED)
            }
        }

        impl StandardReduction<$type> for $name {
            const ERASED: AnyReduction = AnyReduction(Operation::$name, Element::$element);
        }
    )*};
}

reductions! {
    [U8 u8, U16 u16, U32 u32, U64 u64, Usize usize, I8 i8, I16 i16, I32 i32, I64 i64, Isize isize] {
        Sum: |a, b| a.wrapping_add(b);
        Product: |a, b| a.wrapping_mul(b);
        Min: |a, b| a.min(b);
        Max: |a, b| a.max(b);
        And: |a, b| a & b;
        Or: |a, b| a | b;
        Xor: |a, b| a ^ b;
    }
    // The standard `min` and `max` may order the two zeros either way.
    [F16 f16, Bf16 bf16, F32 f32, F64 f64] {
        Sum: |a, b| a + b;
        Product: |a, b| a * b;
        Min: |a, b| if b < a || a.is_nan() { b } else { a };
        Max: |a, b| if b > a || a.is_nan() { b } else { a };
    }
    [C32 Complex<f32>, C64 Complex<f64>] {
        Sum: |a, b| Complex { re: a.re + b.re, im: a.im + b.im };
        Product: |a, b| Complex { re: a.re * b.re - a.im * b.im, im: a.re * b.im + a.im * b.re };
    }
}

impl Reduction<u8> for AnyReduction {
    /// Combines two elements whose other bytes are 0.
    fn combine(self, a: u8, b: u8) -> u8 {
        combine_any(self.0, self.1, a.into(), b.into()) as u8
    }

    #[inline(always)]
    fn standard(self) -> Option<AnyReduction> {
        Some(self)
    }

    #[inline(always)]
    fn element_bytes(self) -> ElementBytes {
        ElementBytes(self.1.bytes())
    }

    #[inline(always)]
    fn combine_chunks(self, a: Chunk, b: Chunk) -> Chunk {
        combine_any(self.0, self.1, a.into(), b.into()).into()
    }

    #[inline(always)]
    unsafe fn combine_run(self, total: *mut u8, value: *const u8, bytes: usize) {
        for at in (0..bytes).step_by(CHUNK) {
            // SAFETY: the caller's promise.
            unsafe {
                let total = total.add(at).cast::<Chunk>();
                let next = Chunk::read(value as usize + at, CHUNK.min(bytes - at));
                total.write(self.combine_chunks(total.read(), next));
            }
        }
    }
}
