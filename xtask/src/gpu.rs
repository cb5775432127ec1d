//! Compiles every kernel for NVIDIA and AMD, and checks what comes out.

use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rushmem_build::{KernelCrate, Target};
use xshell::{Shell, cmd};

use crate::scope;
use crate::setup::Tools;

/// The crate that has a probe for each operation.
const PROBES: &str = "rushmem-test-kernels";

/// Assembling it takes minutes, and would show nothing that the other crates do not.
const SUITE: &str = "rushmem-conformance-kernels";

const SMALL_CRATES: [&str; 2] = [PROBES, "ping-pong-kernel"];

/// Only one target of each maker compiles these: the one whose code shows the most.
const LARGE_CRATES: [&str; 3] = ["rushmem-bench-kernels", "rushmem-stream-kernels", SUITE];

pub(crate) fn check(root: &Path, tools: &Tools) -> Result<()> {
    let targets = [
        Target::Ptx,
        Target::PtxWithProxy,
        Target::Amd("gfx942".into()),
        Target::AmdAssembly("gfx942".into()),
    ];
    // Generating code takes minutes and uses one core, so the targets go side by side.
    thread::scope(|threads| {
        targets
            .map(|target| threads.spawn(move || check_target(root, tools, &target)))
            .into_iter()
            .try_for_each(|thread| thread.join().expect("the check has printed its panic"))
    })
}

fn check_target(root: &Path, tools: &Tools, target: &Target) -> Result<()> {
    let (manifest, format) = (root.join("Cargo.toml"), target.image_format());
    let directory = root.join("target/gpu");
    let takes_all = matches!(target, Target::PtxWithProxy | Target::AmdAssembly(_));
    let large = LARGE_CRATES.into_iter().filter(|_| takes_all);
    for package in SMALL_CRATES.into_iter().chain(large) {
        eprintln!("xtask: compiling {package} to {format}");
        let image = KernelCrate::new(&manifest, package).compile(target, &directory)?;
        check_image(&image.path, tools, target, package)
            .context(image.path.display().to_string())?;
    }
    if !matches!(target, Target::AmdAssembly(_)) {
        // The core's GPU modules are invisible to clippy on the host.
        let status = KernelCrate::new(&manifest, "rushmem-core")
            .cargo("clippy", target, &directory)
            .args(["--", "-D", "warnings"])
            .status()?;
        ensure!(status.success(), "clippy failed for {format}");
    }
    Ok(())
}

fn check_image(image: &Path, tools: &Tools, target: &Target, package: &str) -> Result<()> {
    let has_probes = package == PROBES;
    match target {
        Target::Ptx | Target::PtxWithProxy => {
            scope::check_ptx(&fs::read_to_string(image)?, has_probes)?;
            if package == SUITE {
                return Ok(());
            }
            let (sh, ptxas) = (Shell::new()?, tools.cuda().join("bin/ptxas"));
            cmd!(
                sh,
                "{ptxas} -arch=sm_75 -maxrregcount=64 {image} -o /dev/null"
            )
            .run()?;
        }
        Target::Amd(_) => ensure!(fs::read(image)?.starts_with(b"\x7fELF"), "it is not ELF"),
        Target::AmdAssembly(_) => scope::check_gfx942(&fs::read_to_string(image)?, has_probes)?,
    }
    Ok(())
}
