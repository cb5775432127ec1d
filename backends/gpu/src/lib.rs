//! A GPU as a rushmem device, whoever made it.
//!
//! A maker's backend is a [`Driver`], whose methods are a call or two of its library each. All that
//! is decided above those calls is in [`Gpu`], so a card of either maker tests it for both.

mod device;
mod driver;
mod memory;

pub use device::Gpu;
pub use driver::{Card, Driver, DriverMemory, Words, output, text};

/// The result of a call to a driver.
pub type Result<T = ()> = std::result::Result<T, rushmem_core::BackendError>;
