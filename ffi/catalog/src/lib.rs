//! OpenSHMEM's types, constants and routines, each listed once, and the code made from them: the C
//! library's symbols and its headers, and the headers for NVSHMEM's and rocSHMEM's programs.

mod constants;
pub mod exports;
mod family;
mod gpu;
pub mod header;
mod overloads;
mod routines;
pub mod types;

pub use family::{Family, Parameter, Routine};
pub use routines::{families, routines};
