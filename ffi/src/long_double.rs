//! `long double`, which Rust can only carry. `long_double.c` computes with it.

use bytemuck::{Pod, Zeroable};
use rushmem::{Max, Min, Product, Reduction, Sum};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct LongDouble([u64; 2]);

// SAFETY: two integers.
unsafe impl Zeroable for LongDouble {}
// SAFETY: as above.
unsafe impl Pod for LongDouble {}

macro_rules! reductions {
    ($($op:ident: $function:ident;)*) => {$(
        unsafe extern "C" {
            safe fn $function(a: LongDouble, b: LongDouble) -> LongDouble;
        }

        impl Reduction<LongDouble> for $op {
            fn combine(self, a: LongDouble, b: LongDouble) -> LongDouble {
                $function(a, b)
            }
        }
    )*};
}

reductions! {
    Sum: rushmem_long_double_sum;
    Product: rushmem_long_double_product;
    Min: rushmem_long_double_min;
    Max: rushmem_long_double_max;
}
