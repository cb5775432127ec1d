//! Why a kernel crate could not be compiled.

use std::io;
use std::path::{Path, PathBuf};

use crate::{AMD_CHIPS_VARIABLE, DIRECTORY_VARIABLE};

/// Why a kernel crate could not be compiled.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The standard library's source is not installed.
    #[error(
        "compiling kernels for a GPU needs the source of Rust's core library: run `rustup component add rust-src`"
    )]
    NoRustSrc,
    /// Cargo did not set a variable.
    #[error("{0} is not set: call this from the build.rs of a package that depends on `rushmem`")]
    Environment(&'static str),
    /// The kernel crate is not among the program's dependencies.
    #[error("the kernel crate `{0}` is not among this package's [dependencies]")]
    NotADependency(String),
    /// The list of AMD chips holds something else.
    #[error(
        "{AMD_CHIPS_VARIABLE} has {0:?}, which is no AMD chip from gfx900 on that this compiler knows; \
         list names as `rushmem info` or `rocminfo` prints them, such as `gfx942,gfx1100`"
    )]
    UnknownChip(String),
    /// Each build script would take the directory to be a different one.
    #[error("{DIRECTORY_VARIABLE} is {0:?}, and must be an absolute path")]
    RelativeDirectory(PathBuf),
    /// Cargo or rustc failed.
    #[error("{what} failed:\n{output}")]
    Tool {
        /// What the tool was asked to do.
        what: String,
        /// What it said.
        output: String,
    },
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The reason.
        source: io::Error,
    },
}

impl Error {
    pub(crate) fn file(path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        |source| Self::File { path, source }
    }

    pub(crate) fn tool(what: &str, output: impl ToString) -> Self {
        Self::Tool {
            what: what.to_owned(),
            output: output.to_string(),
        }
    }
}
