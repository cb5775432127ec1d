//! Builds the baselines, and the tests that only a GPU can run, into `target/baselines`.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use rushmem_build::{KernelCrate, Target};
use xshell::{Shell, cmd};

use crate::setup::{Tools, announce};
use crate::{install, scope};

const TO_MEASURE: [&str; 6] = [
    "--release",
    "-prushmem-cli",
    "-prushmem-ffi",
    "-prushmem-gpu-ffi",
    "-papplications",
    "--features=cuda",
];

/// A check links with the library that the tests have built, which is too slow to measure.
pub(crate) fn build(sh: &Shell, tools: &Tools, is_check: bool) -> Result<()> {
    let (selection, built) = match is_check {
        true => (&install::AS_TESTED[..], "target/debug"),
        false => (&TO_MEASURE[..], "target/release"),
    };
    let root = sh.current_dir();
    cmd!(sh, "cargo build --locked {selection...}").run()?;
    let tree = root.join("target/baselines/rushmem");
    install::lay_out(sh, &root.join(built), &tree, true)?;
    let applications = install::vacate(&root, "target/baselines/applications")?;
    sh.copy_file(root.join(built).join("applications"), applications)?;
    if is_check {
        check_device_crate(&root)?;
    }
    let (cuda, nvshmem) = (tools.cuda(), tools.nvshmem());
    let nvcc = format!("NVCC='{0}/bin/nvcc' '-L{0}/lib'", cuda.display());
    let rocm = format!("ROCM={}", rocm_device_libraries(sh)?);
    Ok(cmd!(
        sh,
        "make --silent --jobs=2 --directory=benches/baselines {nvcc} NVSHMEM={nvshmem} RUSHMEM={tree} {rocm} all tests"
    )
    .run()?)
}

/// Reruns comparisons, and redraws the tables and plots.
pub(crate) fn compare(sh: &Shell, tools: &Tools, arguments: &[String]) -> Result<()> {
    build(sh, tools, false)?;
    let python = tools.program("python");
    announce("matplotlib into target/tools");
    cmd!(sh, "{python} -m pip install --quiet matplotlib~=3.10").run()?;
    Ok(cmd!(sh, "{python} benches/compare.py {arguments...}").run()?)
}

/// Its code, and the core's for guests, are invisible to clippy on the host.
fn check_device_crate(root: &Path) -> Result<()> {
    let device = KernelCrate::new(&root.join("Cargo.toml"), "rushmem-device");
    let (target, directory) = (Target::PtxWithProxy, root.join("target/gpu"));
    let ptx = fs::read_to_string(device.compile(&target, &directory)?.path)?;
    scope::check_ptx(&ptx, false)?;
    let mut clippy = device.cargo("clippy", &target, &directory);
    ensure!(
        clippy.args(["--", "-D", "warnings"]).status()?.success(),
        "clippy failed for rushmem-device"
    );
    Ok(())
}

/// Adds the libraries that every HIP kernel needs to AMD's runtime, and returns the directory of
/// both. Without the runtime it returns nothing, and the programs for AMD are left out.
fn rocm_device_libraries(sh: &Shell) -> Result<String> {
    const PACKAGE: &str = "rocm-device-libs=6.4.3";
    let rocm = sh.current_dir().join("target/rocm");
    let prefix = rocm.join("device");
    if !rocm.join("runtime").exists() {
        return Ok(String::new());
    }
    if !prefix.join("lib/amdgcn").exists() {
        announce(&format!("{PACKAGE} from conda-forge"));
        let create = cmd!(
            sh,
            "micromamba create --yes --quiet --channel conda-forge --no-deps"
        );
        create.arg("--prefix").arg(prefix).arg(PACKAGE).run()?;
    }
    Ok(rocm.display().to_string())
}
