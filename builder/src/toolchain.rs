//! The cargo and rustc that run the build.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use crate::Error;

fn program(variable: &str, default: &str) -> Command {
    Command::new(env::var_os(variable).unwrap_or_else(|| default.into()))
}

pub(crate) fn cargo() -> Command {
    program("CARGO", "cargo")
}

pub(crate) fn rustc() -> Command {
    program("RUSTC", "rustc")
}

/// The root of the toolchain, once it is known to hold the source of `core`.
pub(crate) fn sysroot_with_source() -> Result<PathBuf, Error> {
    let sysroot =
        PathBuf::from(output(rustc().arg("--print=sysroot"), "running rustc")?.trim_end());
    let has_source = sysroot.join("lib/rustlib/src/rust/library/core").is_dir();
    has_source.then_some(sysroot).ok_or(Error::NoRustSrc)
}

/// What `command` prints, if it succeeds.
pub(crate) fn output(command: &mut Command, what: &str) -> Result<String, Error> {
    let output = command.output().map_err(|error| Error::tool(what, error))?;
    if !output.status.success() {
        return Err(Error::tool(what, String::from_utf8_lossy(&output.stderr)));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
