//! Generates the library's symbols and constants, and compiles its few lines of C.

use std::path::PathBuf;
use std::{env, fs, io};

use rushmem_catalog::exports;

const C_SOURCE: &str = "src/long_double.c";

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    fs::write(out.join("constants.rs"), exports::rust_constants())?;
    fs::write(out.join("routines.rs"), exports::rust_routines())?;
    println!("cargo::rerun-if-changed={C_SOURCE}");
    cc::Build::new()
        .file(C_SOURCE)
        .warnings_into_errors(true)
        .compile("rushmem_long_double");
    Ok(())
}
