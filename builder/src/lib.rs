//! Compiles a crate of `#[kernel]` functions for GPUs, on stable Rust.
//!
//! The program depends on the kernel crate like on any other, which gives it the kernels for the
//! simulator. The `main` of its `build.rs` adds the GPUs that `rushmem`'s features select:
//!
//! ```no_run
//! rushmem_build::kernels("my-kernels");
//! ```
//!
//! The program then finds them with `rushmem::kernels!("my-kernels")`.
//!
//! Two variables steer the build: [`AMD_CHIPS_VARIABLE`] and [`DIRECTORY_VARIABLE`].

mod amd;
mod bitcode;
mod compile;
mod error;
mod isolation;
mod program;
mod target;
mod toolchain;

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs, thread};

#[doc(hidden)]
pub use amd::parse as parse_amd_chips;
pub use amd::{AMD_CHIPS, AMD_CHIPS_VARIABLE};
pub use compile::{Image, KernelCrate};
pub use error::Error;
pub use target::Target;

use crate::program::{Program, watch};

/// Names a directory for the GPU compilers' work, so that builds can share it. Its path is absolute.
pub const DIRECTORY_VARIABLE: &str = "RUSHMEM_KERNEL_DIR";

/// Compiles the dependency `package` for every GPU backend that `rushmem` was built with. With
/// none, it does next to nothing and needs no tool. A failure fails the build with its reason.
pub fn kernels(package: &str) {
    report(variable("DEP_RUSHMEM_GPUS").and_then(|backends| embed(package, &backends)));
}

/// For the build script of `rushmem` itself.
#[doc(hidden)]
pub fn kernels_for_backends(package: &str, backends: &str) {
    report(embed(package, backends));
}

fn report(outcome: Result<(), Error>) {
    for line in outcome
        .err()
        .map(|error| error.to_string())
        .unwrap_or_default()
        .lines()
    {
        println!("cargo::error={line}");
    }
}

fn variable(name: &'static str) -> Result<String, Error> {
    env::var(name).map_err(|_| Error::Environment(name))
}

fn embed(package: &str, backends: &str) -> Result<(), Error> {
    println!("cargo::rerun-if-changed=build.rs");
    let out_dir = PathBuf::from(variable("OUT_DIR")?);
    let mut images = String::new();
    let targets = backends.split_terminator(',').map(Target::of_backend);
    let targets = targets.collect::<Result<Vec<_>, _>>()?.concat();
    for (target, image) in targets.iter().zip(compile_all(package, &targets)?) {
        image.sources.iter().for_each(|source| watch(source));
        let format = target.image_format();
        let copy = out_dir.join(format!("{package}.{format}"));
        fs::copy(&image.path, &copy).map_err(Error::file(&copy))?;
        let _ = write!(images, "({format:?}, include_bytes!({copy:?})),");
    }
    let list = out_dir.join(format!("{package}.rs"));
    fs::write(&list, format!("&[{images}]")).map_err(Error::file(&list))
}

fn compile_all(package: &str, targets: &[Target]) -> Result<Vec<Image>, Error> {
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let program = Program {
        directory: variable("CARGO_MANIFEST_DIR")?.into(),
        features: variable("CARGO_CFG_FEATURE")?,
        out_dir: variable("OUT_DIR")?.into(),
    };
    let kernels = &program.kernel_crate(package)?;
    // Kernel crates share one directory, so that `core` is compiled once for all.
    let chosen = env::var_os(DIRECTORY_VARIABLE).filter(|path| !path.is_empty());
    let directory = &chosen.map_or_else(|| scratch::path("rushmem-gpu"), PathBuf::from);
    if directory.is_relative() {
        return Err(Error::RelativeDirectory(directory.clone()));
    }
    // Generating code uses one core, so the targets go side by side.
    thread::scope(|threads| {
        let compile = |target| threads.spawn(move || kernels.compile(target, directory));
        let started = Vec::from_iter(targets.iter().map(compile));
        let ended = started.into_iter().map(|thread| thread.join());
        ended
            .map(|image| image.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
