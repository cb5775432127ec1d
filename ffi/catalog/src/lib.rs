//! OpenSHMEM's types, constants and routines, each listed once, and the code made from them: the C
//! library's symbols and its headers.

mod constants;
pub mod exports;
mod family;
pub mod header;
mod overloads;
mod routines;
pub mod types;

pub use family::{Family, Parameter, Routine};
pub use routines::{families, routines};
