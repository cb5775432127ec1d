//! Jobs whose PEs are threads, over the real libraries and over a fabric that misbehaves.

mod faults;
mod heap;
mod job;
mod libraries;
mod mock;
mod scale;
mod traffic;
mod workloads;
