//! Kernels for the tests of whole jobs.

#![no_std]
#![allow(missing_docs)]

pub mod misuse;
pub mod probes;
pub mod races;
