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

mod bitcode;
mod compile;
mod error;
mod target;
mod toolchain;

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs, thread};

pub use compile::{Image, KernelCrate};
pub use error::Error;
pub use target::Target;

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
    for backend in backends.split_terminator(',') {
        let kernels = KernelCrate::dependency(
            variable("CARGO_MANIFEST_PATH")?.as_ref(),
            &variable("CARGO_CFG_FEATURE")?,
            package,
        )?;
        // Kernel crates share one directory, so that `core` is compiled once for all.
        let (targets, directory) = (Target::of_backend(backend), scratch::path("rushmem-gpu"));
        // Generating code uses one core, so the targets go side by side.
        let compiled = thread::scope(|threads| {
            let (kernels, directory) = (&kernels, &directory);
            let compile = |target| threads.spawn(move || kernels.compile(target, directory));
            let started = Vec::from_iter(targets.iter().map(compile));
            Vec::from_iter(started.into_iter().map(|thread| thread.join()))
        });
        for (target, image) in targets.iter().zip(compiled) {
            let image = image.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            for source in &image.sources {
                println!("cargo::rerun-if-changed={}", source.display());
            }
            let format = target.image_format();
            let copy = out_dir.join(format!("{package}.{format}"));
            fs::copy(&image.path, &copy).map_err(Error::file(&copy))?;
            let _ = write!(images, "({format:?}, include_bytes!({copy:?})),");
        }
    }
    let list = out_dir.join(format!("{package}.rs"));
    fs::write(&list, format!("&[{images}]")).map_err(Error::file(&list))
}
