//! NVIDIA GPUs, through the CUDA driver. The driver is loaded at run time, so building needs no
//! toolkit and a machine without a GPU gets an error rather than a missing library.

mod device;
mod driver;
mod graph;
mod memory;
mod module;
mod mps;

pub use device::Cuda;
pub use mps::Mps;
