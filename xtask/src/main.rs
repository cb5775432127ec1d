//! `cargo xtask test`: installs what is missing, then runs every check.

mod amd;
mod bindings;
mod gpu;
mod install;
mod install_gpu;
mod programs;
mod ptx;
mod rocm;
mod scope;
mod setup;

use std::path::Path;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use xshell::{Shell, cmd};

use crate::setup::Tools;

/// Those of `rushmem`, and none.
const FEATURES: [&str; 10] = [
    "",
    "ipc",
    "sim",
    "cuda",
    "hip",
    "ucx",
    "libfabric",
    "proxy",
    "mps",
    "clap",
];

#[derive(Parser)]
enum Task {
    /// Install what is missing, then run the checks
    Test {
        /// The checks to run [default: all]
        checks: Vec<Check>,
    },
    /// Install the programs, the C library and its headers
    Install(install::Options),
    /// Build the baselines and the programs in CUDA and HIP C++ into target/baselines
    Baselines,
    /// Rerun comparisons with NVSHMEM and Open MPI, and redraw docs/performance.md
    #[command(disable_help_flag = true)]
    Compare {
        /// For benches/compare.py, such as `--help`
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Regenerate the bindings to C libraries from the installed headers
    Bindings,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Check {
    /// rustfmt, clippy, rustdoc, ruff and mypy
    Lint,
    /// Kernels for NVIDIA and AMD: clippy, system scope, metadata, and assembling for Turing
    Gpu,
    /// Unit, integration and documentation tests
    Tests,
    /// The baselines and the programs in CUDA and HIP C++ compile and link
    Baselines,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sh = &Shell::new()?;
    sh.change_dir(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("..")
            .canonicalize()?,
    );
    // The checks find their products under `target`.
    sh.set_var("CARGO_TARGET_DIR", sh.current_dir().join("target"));
    let checks = match &task {
        Task::Test { checks } if checks.is_empty() => Check::value_variants(),
        Task::Test { checks } => checks,
        Task::Baselines => return programs::build(sh, &setup::install_missing(sh)?, false),
        Task::Compare { arguments } => {
            return programs::compare(sh, &setup::install_missing(sh)?, arguments);
        }
        Task::Install(options) => return install::run(sh, options),
        Task::Bindings => return bindings::regenerate(sh),
    };
    let tools = &setup::install_missing(sh)?;
    gpu::share_work(sh);
    for check in checks {
        let start = Instant::now();
        match check {
            Check::Lint => lint(sh, tools),
            Check::Gpu => gpu::check(&sh.current_dir(), tools),
            Check::Tests => tests(sh),
            Check::Baselines => programs::build(sh, tools, true),
        }?;
        eprintln!("xtask: {check:?} passed in {:.0?}", start.elapsed());
    }
    Ok(())
}

fn lint(sh: &Shell, tools: &Tools) -> Result<()> {
    cmd!(sh, "cargo fmt --all --check").run()?;
    for selection in [
        "--workspace --all-targets --all-features",
        "--package rushmem-cli",
    ] {
        let selection = selection.split(' ');
        cmd!(sh, "cargo clippy --locked {selection...} -- -D warnings").run()?;
    }
    for feature in FEATURES {
        let selection = [
            "--package=rushmem",
            "--no-default-features",
            "--features",
            feature,
        ];
        cmd!(sh, "cargo clippy --locked {selection...} -- -D warnings").run()?;
    }
    // It is outside the workspace; with the same versions, it can reuse what is built.
    sh.copy_file("Cargo.lock", "examples/custom-transport/Cargo.lock")?;
    let example = "--manifest-path=examples/custom-transport/Cargo.toml";
    cmd!(sh, "cargo clippy {example} -- -D warnings").run()?;
    cmd!(
        sh,
        "cargo doc --locked --workspace --lib --no-deps --all-features"
    )
    .env("RUSTDOCFLAGS", "-D warnings")
    .run()?;
    let (ruff, mypy) = (tools.program("ruff"), tools.program("mypy"));
    cmd!(sh, "{ruff} format --no-cache --check .").run()?;
    cmd!(sh, "{ruff} check --no-cache .").run()?;
    Ok(cmd!(
        sh,
        "{mypy} --strict --cache-dir target/mypy --config-file benches/mypy.ini benches"
    )
    .run()?)
}

fn tests(sh: &Shell) -> Result<()> {
    let everything = install::AS_TESTED;
    cmd!(sh, "cargo build --locked {everything...}").run()?;
    cmd!(
        sh,
        "cargo test --locked --workspace --all-features --no-fail-fast"
    )
    .run()?;
    let output = cmd!(
        sh,
        "timeout 120 target/debug/rushmem run -n 2 target/debug/ping-pong"
    )
    .read()?;
    ensure!(
        output.contains("us a round trip"),
        "the ping-pong example printed {output:?}"
    );
    Ok(())
}
