//! AMD GPUs, through the HIP runtime. It is loaded at run time, so building needs no ROCm and a
//! machine without a GPU gets an error rather than a missing library.
//!
//! This has not run on AMD hardware. It is kept to the calls alone, and `rushmem-gpu` does the rest.

mod agent;
mod device;
mod library;
mod memory;
mod sys;

pub use device::Hip;
