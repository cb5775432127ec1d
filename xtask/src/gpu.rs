//! Compiles every kernel for NVIDIA and AMD, and checks what comes out.

use std::path::Path;
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use rushmem_build::{AMD_CHIPS, AMD_CHIPS_VARIABLE, DIRECTORY_VARIABLE, KernelCrate, Target};
use xshell::{Shell, cmd};

use crate::setup::Tools;
use crate::{amd, scope};

/// The crate that has a probe for each operation.
const PROBES: &str = "rushmem-test-kernels";

/// Assembling it takes minutes, and would show nothing that the other crates do not.
const SUITE: &str = "rushmem-conformance-kernels";

const SMALL_CRATES: [&str; 2] = [PROBES, "ping-pong-kernel"];

/// These take minutes, so only the PTX with the proxy and the [`MAIN_CHIPS`] get them.
const LARGE_CRATES: [&str; 3] = [
    "application-kernels",
    "rushmem-bench-kernels",
    "rushmem-stream-kernels",
];

/// One AMD chip of each wave size.
const MAIN_CHIPS: [&str; 2] = [CARRIED_CHIP, "gfx1201"];

/// The one that also gets the [`SUITE`].
const CARRIED_CHIP: &str = "gfx942";

const DIRECTORY: &str = "target/gpu";

/// Has the programs that the other checks build carry the very images that this one reads.
pub(crate) fn share_work(sh: &Shell) {
    sh.set_var(DIRECTORY_VARIABLE, sh.current_dir().join(DIRECTORY));
    sh.set_var(AMD_CHIPS_VARIABLE, CARRIED_CHIP);
}

pub(crate) fn check(root: &Path, tools: &Tools) -> Result<()> {
    let [a, b, c, d] = AMD_CHIPS.map(|chip| Target::Amd(chip.into()));
    let targets = [Target::Ptx, Target::PtxWithProxy, a, b, c, d];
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
    let directory = root.join(DIRECTORY);
    let is_one_of = |chips: &[&str]| *target == Target::PtxWithProxy || chips.contains(&&*format);
    let large = LARGE_CRATES.into_iter().filter(|_| is_one_of(&MAIN_CHIPS));
    let suite = is_one_of(&[CARRIED_CHIP]).then_some(SUITE);
    for package in SMALL_CRATES.into_iter().chain(large).chain(suite) {
        eprintln!("xtask: compiling {package} to {format}");
        let image = KernelCrate::new(&manifest, package).compile(target, &directory)?;
        check_image(&image.path, tools, target, package)
            .context(image.path.display().to_string())?;
    }
    if target.is_ptx() || format == CARRIED_CHIP {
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
        Target::Amd(chip) => amd::check(image, chip, has_probes)?,
    }
    Ok(())
}
