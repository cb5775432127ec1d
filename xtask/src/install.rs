//! Installs the programs and the C library, in a tree that can be moved.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use rushmem_catalog::{exports, header};
use xshell::{Shell, cmd};

use crate::{install_gpu, setup};

const SONAME: &str = concat!("librushmem.so.", env!("CARGO_PKG_VERSION_MAJOR"));

/// What Rust's standard library needs beside libc.
const SYSTEM_LIBRARIES: [&str; 3] = ["-ldl", "-lm", "-pthread"];

/// Builds everything with the features that the tests' dependencies add, so nothing is built twice.
pub(crate) const AS_TESTED: [&str; 5] = [
    "--workspace",
    "--all-features",
    "--lib",
    "--bins",
    "--tests",
];

const HEADERS: [&str; 3] = ["shmem.h", "shmemx.h", "pshmem.h"];

#[derive(Args)]
pub(crate) struct Options {
    /// Where bin, include and lib go
    #[arg(long, value_name = "DIR", value_parser = |text: &str| path::absolute(text))]
    prefix: PathBuf,
    /// Leave out GPUs, which need rust-src
    #[arg(long)]
    no_gpu: bool,
    /// Use the dev profile and leave out GPUs: quick to build, and slow to run
    #[arg(long)]
    dev: bool,
    /// Build the whole workspace with every feature, as the checks do, to share their work
    #[arg(long, hide = true)]
    workspace: bool,
}

impl Options {
    fn has_gpus(&self) -> bool {
        self.workspace || !self.dev && !self.no_gpu
    }
}

pub(crate) fn run(sh: &Shell, options: &Options) -> Result<()> {
    let built = build(sh, options)?;
    lay_out(sh, &built, &options.prefix, options.has_gpus())
}

/// Makes a tree at `prefix` of the products in `built`.
pub(crate) fn lay_out(sh: &Shell, built: &Path, prefix: &Path, has_gpus: bool) -> Result<()> {
    for program in ["rushmem", "oshrun"] {
        sh.copy_file(
            built.join(program),
            vacate(prefix, &format!("bin/{program}"))?,
        )?;
    }
    libraries(sh, &built.join("librushmem_ffi.a"), prefix)?;
    for name in HEADERS
        .map(|name| [name.to_owned(), format!("mpp/{name}")])
        .concat()
    {
        let text = header::fill(&sh.read_file(format!("ffi/include/{name}"))?);
        sh.write_file(vacate(prefix, &format!("include/{name}"))?, text)?;
    }
    packaging(sh, prefix)?;
    if has_gpus {
        install_gpu::run(sh, built, prefix)?;
    }
    eprintln!("xtask: installed in {}", prefix.display());
    Ok(())
}

/// Returns the directory with the products.
fn build(sh: &Shell, options: &Options) -> Result<PathBuf> {
    let mut selection = vec!["--package=rushmem-cli", "--package=rushmem-ffi"];
    if options.workspace {
        selection = AS_TESTED.into();
    } else if options.has_gpus() {
        setup::rust_source(sh).context("GPUs need rust-src; --no-gpu does without")?;
        selection.extend(["--package=rushmem-gpu-ffi", "--features=cuda,hip"]);
    }
    let (profile, directory) = match options.dev {
        true => ("dev", "target/debug"),
        false => ("release", "target/release"),
    };
    cmd!(
        sh,
        "cargo build --locked --profile {profile} {selection...}"
    )
    .run()?;
    Ok(sh.current_dir().join(directory))
}

fn libraries(sh: &Shell, archive: &Path, prefix: &Path) -> Result<()> {
    let (fixed, shared) = (
        vacate(prefix, "lib/librushmem.a")?,
        vacate(prefix, &format!("lib/{SONAME}"))?,
    );
    // Most of the archive is debugging information, and bitcode that other linkers trip over.
    cmd!(
        sh,
        "objcopy --strip-debug -R .llvmbc -R .llvmcmd {archive} {fixed}"
    )
    .run()?;
    let scratch = sh.create_temp_dir()?;
    let script = scratch.path().join("exports.ld");
    sh.write_file(&script, exports::linker_script())?;
    // It is never unloaded, because it leaves threads and handlers behind.
    let options = format!("-Wl,-soname,{SONAME},--gc-sections,-z,defs,-z,nodelete,-z,noexecstack");
    let system = SYSTEM_LIBRARIES;
    cmd!(
        sh,
        "cc -shared -o {shared} {options} {script} {fixed} {system...}"
    )
    .run()?;
    Ok(symlink(SONAME, vacate(prefix, "lib/librushmem.so")?)?)
}

/// A file of `ffi/package`, with its marks filled in.
pub(crate) fn package_file(sh: &Shell, name: &str) -> Result<String> {
    Ok((sh.read_file(format!("ffi/package/{name}"))?)
        .replace("@VERSION@", env!("CARGO_PKG_VERSION"))
        .replace("@SONAME@", SONAME)
        .replace("@GPU_SONAME@", install_gpu::SONAME)
        .replace("@SYSTEM_LIBRARIES@", &SYSTEM_LIBRARIES.join(" ")))
}

/// The compiler wrappers, and the files for pkg-config and CMake.
fn packaging(sh: &Shell, prefix: &Path) -> Result<()> {
    let template = |name: &str| package_file(sh, name);
    for (name, variable, compiler) in [
        ("oshcc", "RUSHMEM_CC", "cc"),
        ("oshc++", "RUSHMEM_CXX", "c++"),
        ("oshcxx", "RUSHMEM_CXX", "c++"),
    ] {
        let (path, text) = (vacate(prefix, &format!("bin/{name}"))?, template("oshcc")?);
        sh.write_file(
            &path,
            text.replace("@VARIABLE@", variable)
                .replace("@COMPILER@", compiler),
        )?;
        fs::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    for (directory, name) in [
        ("pkgconfig", "rushmem.pc"),
        ("cmake/rushmem", "rushmem-config.cmake"),
        ("cmake/rushmem", "rushmem-config-version.cmake"),
    ] {
        sh.write_file(
            vacate(prefix, &format!("lib/{directory}/{name}"))?,
            template(name)?,
        )?;
    }
    Ok(())
}

/// Makes room for a new file. An old one is removed, not overwritten, since it may be running.
pub(crate) fn vacate(prefix: &Path, name: &str) -> Result<PathBuf> {
    let path = prefix.join(name);
    let cleared = fs::create_dir_all(path.parent().unwrap_or(prefix)).and_then(|()| {
        path.symlink_metadata()
            .map_or(Ok(()), |_| fs::remove_file(&path))
    });
    cleared.with_context(|| format!("cannot install {}", path.display()))?;
    Ok(path)
}
