//! Every reduction that the standard has, on every type.

use rushmem_core::{
    And, AnyReduction, Complex, Max, Min, Or, Product, StandardReduction, Sum, Xor, bf16, f16,
};

/// Calls `$then!` with each family of types and its reductions.
#[macro_export]
macro_rules! with_every_reduction {
    ($then:ident) => {
        $then! {
            integer [u8, u16, u32, u64, usize, i8, i16, i32, i64, isize] [Sum, Product, Min, Max, And, Or, Xor]
            real [f16, bf16, f32, f64] [Sum, Product, Min, Max]
            complex [Complex<f32>, Complex<f64>] [Sum, Product]
        }
    };
}

macro_rules! table {
    ($($family:ident [$($type:ty),*] $operations:tt)*) => {
        /// A row for each type. Those with fewer than seven reductions repeat their first.
        pub static REDUCTIONS: &[[AnyReduction; PER_TYPE]] = &[$($(table!(@row $type, $operations),)*)*];
    };
    (@row $type:ty, [$($operation:ident),*]) => {
        padded(&[$(<$operation as StandardReduction<$type>>::ERASED),*])
    };
}

/// A step's variant is its type's row times this, plus its place in the row.
pub const PER_TYPE: usize = 7;

const fn padded(row: &[AnyReduction]) -> [AnyReduction; PER_TYPE] {
    let mut full = [row[0]; PER_TYPE];
    full.split_at_mut(row.len()).0.copy_from_slice(row);
    full
}

with_every_reduction!(table);
