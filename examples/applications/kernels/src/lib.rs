//! The kernels of the example applications.

#![no_std]
#![forbid(unsafe_code)]

pub mod histogram;
pub mod jacobi;
pub mod moe;
pub mod table;

/// Number `index` of a random sequence (SplitMix64), which any thread can enter anywhere.
#[inline(always)]
pub fn random(index: u64) -> u64 {
    let bits = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}
