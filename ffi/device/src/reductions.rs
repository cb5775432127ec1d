//! A symbol for each reduction and type, such as `rushmem_device_Sum_f32`.
//!
//! For NVIDIA it combines 16 bytes, and C++ instantiates the collective with it. Elsewhere it
//! returns the reduction's number.

use rushmem_core::{And, Max, Min, Or, Product, Sum, Xor, bf16, f16};

macro_rules! name {
    ($side:literal $op:ident $type:ident) => {
        concat!(
            "rushmem_",
            $side,
            "_",
            stringify!($op),
            "_",
            stringify!($type)
        )
    };
}

macro_rules! reductions {
    ($([$($type:ident)*] $operations:tt)*) => {$($(reductions!(@each $type $operations);)*)*};
    (@each $type:ident [$($op:ident)*]) => {$(
        const _: () = {
            #[cfg(target_arch = "nvptx64")]
            #[unsafe(export_name = name!("device" $op $type))]
            extern "C" fn combine(a: u128, b: u128) -> u128 {
                rushmem_core::Reduction::<$type>::combine_chunks($op, a.into(), b.into()).into()
            }

            #[cfg(not(target_arch = "nvptx64"))]
            #[cfg_attr(target_arch = "amdgpu", unsafe(export_name = name!("device" $op $type)))]
            #[cfg_attr(not(target_arch = "amdgpu"), unsafe(export_name = name!("host" $op $type)))]
            extern "C" fn number() -> u32 {
                <$op as rushmem_core::StandardReduction<$type>>::ERASED.to_bits()
            }
        };
    )*};
}

reductions! {
    [u8 u16 u32 u64 i8 i16 i32 i64] [Sum Product Min Max And Or Xor]
    [f16 bf16 f32 f64] [Sum Product Min Max]
}
