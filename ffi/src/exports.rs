//! The C symbols, generated from the catalog.

#![allow(non_snake_case, reason = "parameters have the standard's names")]
#![allow(
    unused_unsafe,
    clippy::undocumented_unsafe_blocks,
    clippy::unused_unit,
    reason = "each function passes its caller's promises on, in the same words"
)]

use std::arch::global_asm;
use std::ffi::c_char;

use rushmem::{And, Complex, Max, Min, Or, Product, Sum, Xor};

use crate::call::Call;
use crate::context::{CtxHandle, SessionConfig};
use crate::long_double::LongDouble;
use crate::team::{TeamConfig, TeamHandle};
use crate::wait::Values;
use crate::*;

include!(concat!(env!("OUT_DIR"), "/routines.rs"));
