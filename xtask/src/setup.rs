//! Installs what the checks need, saying what first.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const REQUIREMENTS: &str = "xtask/requirements.txt";

/// A program that the checks run, or that shows a library to be there, and its Debian package.
const PROGRAMS: [(&str, &str); 17] = [
    ("g++", "g++"),
    ("clang", "clang"),
    ("clang++-22", "clang-22"),
    ("ld.lld-22", "lld-22"),
    ("clang-offload-bundler-22", "clang-tools-22"),
    ("llvm-objdump-22", "llvm-22"),
    ("cmake", "cmake"),
    ("pkg-config", "pkgconf"),
    ("make", "make"),
    ("ucx_info", "ucx-utils"),
    ("fi_info", "libfabric-bin"),
    ("mpirun.openmpi", "openmpi-bin"),
    ("mpiexec.hydra", "mpich"),
    ("ss", "iproute2"),
    ("nft", "nftables"),
    ("script", "bsdutils"),
    ("unshare", "util-linux"),
];

/// A Python environment under `target/`.
pub(crate) struct Tools {
    environment: PathBuf,
    packages: PathBuf,
}

impl Tools {
    pub(crate) fn program(&self, name: &str) -> PathBuf {
        self.environment.join("bin").join(name)
    }

    pub(crate) fn cuda(&self) -> PathBuf {
        self.packages.join("nvidia/cu13")
    }

    pub(crate) fn nvshmem(&self) -> PathBuf {
        self.packages.join("nvidia/nvshmem")
    }
}

pub(crate) fn install_missing(sh: &Shell) -> Result<Tools> {
    rust_components(sh)?;
    system_packages(sh)?;
    let tools = python_packages(sh)?;
    crate::rocm::install_missing(sh, &tools.program("python"))?;
    Ok(tools)
}

pub(crate) fn announce(what: &str) {
    eprintln!("xtask: installing {what}");
}

fn rust_components(sh: &Shell) -> Result<()> {
    for (component, command) in [("rustfmt", "fmt"), ("clippy", "clippy")] {
        if cmd!(sh, "cargo {command} --version").output().is_err() {
            announce(&format!("the Rust component {component}"));
            cmd!(sh, "rustup component add {component}").run()?;
        }
    }
    rust_source(sh)
}

/// Kernels for GPUs are built against the source of `core`.
pub(crate) fn rust_source(sh: &Shell) -> Result<()> {
    let source = Path::new(&cmd!(sh, "rustc --print sysroot").read()?).join("lib/rustlib/src");
    if source.join("rust/library").is_dir() {
        return Ok(());
    }
    announce("the Rust component rust-src");
    if cmd!(sh, "rustup component add rust-src").run().is_ok() {
        return Ok(());
    }
    announce("rust-src from conda-forge, since rustup could not");
    let version = cmd!(sh, "rustc --version").read()?;
    let version = version
        .split(' ')
        .nth(1)
        .context("rustc printed no version")?;
    let scratch = sh.create_temp_dir()?;
    let prefix = scratch.path().join("prefix");
    cmd!(sh, "micromamba create --yes --quiet --prefix {prefix} --channel conda-forge --no-deps rust-src={version}").run()?;
    Ok(cmd!(
        sh,
        "cp --recursive --no-target-directory {prefix}/lib/rustlib/src {source}"
    )
    .run()?)
}

fn system_packages(sh: &Shell) -> Result<()> {
    let is_missing = |program: &str| {
        which::which(program).is_err() && !Path::new("/usr/sbin").join(program).exists()
    };
    let mut missing: Vec<&str> = PROGRAMS
        .into_iter()
        .filter_map(|(program, package)| is_missing(program).then_some(package))
        .collect();
    // These compilers come without their headers.
    for (compiler, package) in [
        ("mpicc.openmpi", "libopenmpi-dev"),
        ("mpicc.mpich", "libmpich-dev"),
    ] {
        let probe = cmd!(sh, "{compiler} -E -x c -").stdin("#include <mpi.h>");
        if probe.output().is_err() {
            missing.push(package);
        }
    }
    if cmd!(sh, "python3 -c 'import ensurepip'").output().is_err() {
        missing.push("python3-venv");
    }
    if missing.is_empty() {
        return Ok(());
    }
    announce(&format!("the Debian packages {}", missing.join(", ")));
    let as_root = if cmd!(sh, "id -u").read()? == "0" {
        "env"
    } else {
        "sudo"
    };
    cmd!(sh, "{as_root} apt-get update").run()?;
    Ok(cmd!(
        sh,
        "{as_root} DEBIAN_FRONTEND=noninteractive apt-get install --yes {missing...}"
    )
    .run()?)
}

fn python_packages(sh: &Shell) -> Result<Tools> {
    let environment = sh.current_dir().join("target/tools");
    let (python, installed) = (
        environment.join("bin/python"),
        environment.join("requirements.txt"),
    );
    if sh.read_file(&installed).ok() != Some(sh.read_file(REQUIREMENTS)?) {
        announce(&format!("the packages in {REQUIREMENTS} into target/tools"));
        cmd!(sh, "python3 -m venv {environment}").run()?;
        cmd!(
            sh,
            "{python} -m pip install --quiet --requirement {REQUIREMENTS}"
        )
        .run()?;
        sh.copy_file(REQUIREMENTS, installed)?;
    }
    let query = "import sysconfig; print(sysconfig.get_path('purelib'))";
    Ok(Tools {
        packages: cmd!(sh, "{python} -c {query}").read()?.into(),
        environment,
    })
}
