//! Jobs whose PEs are threads, over the real libraries and over a fabric that misbehaves.

mod heap;
mod job;
mod libraries;
mod workloads;
