//! The kernels behind `rushmem::Stream`. Each only passes its arguments on to the core, as bytes.
//! They are not a public interface.

#![no_std]
#![allow(
    missing_docs,
    reason = "each variant is the core's operation of that name"
)]

pub mod collective;
pub mod courier;
pub mod point_to_point;
pub mod teams;
pub mod words;

/// Tells places in these kernels from those in a program.
pub const SOURCE: &str = file!();
