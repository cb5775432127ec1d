//! Runs a second cargo, for a GPU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rushmem_core::__private::{AMDGPU_SUPPORT_IR, signature};

use crate::toolchain::{cargo, output, sysroot_with_source};
use crate::{Error, Target, amd, bitcode};

const PROFILE: &str = "rushmem-gpu";

/// The user's release profile may hold anything; GPUs need these.
const PROFILE_SETTINGS: [&str; 7] = [
    "inherits='release'",
    "opt-level=3",
    "lto='fat'",
    "codegen-units=1",
    "panic='abort'",
    "debug=false",
    "incremental=false",
];

/// A package of kernels, in the workspace and with the lock file of some manifest.
#[derive(Clone, Debug)]
pub struct KernelCrate {
    manifest: PathBuf,
    package: String,
    features: Option<String>,
}

/// Compiled kernels.
#[derive(Clone, Debug)]
pub struct Image {
    /// The file.
    pub path: PathBuf,
    /// The files that it was compiled from.
    pub sources: Vec<PathBuf>,
}

impl KernelCrate {
    /// `package` with its default features.
    pub fn new(manifest: &Path, package: &str) -> Self {
        Self {
            manifest: manifest.to_owned(),
            package: package.to_owned(),
            features: None,
        }
    }

    /// `package` with the features that the program at `manifest` gives it, so that the GPU runs
    /// the same code as the simulator.
    pub(crate) fn dependency(
        manifest: &Path,
        features: &str,
        package: &str,
    ) -> Result<Self, Error> {
        let mut kernels = Self::new(manifest, package);
        let dependencies = ["--depth=1", "--no-default-features", "--features", features];
        let features = kernels.features_in_tree(&dependencies)?;
        let features = features.ok_or_else(|| Error::NotADependency(package.to_owned()))?;
        // Cargo takes features only for members; it gives other packages their dependents' choice.
        let is_member = kernels
            .features_in_tree(&["--depth=0", "--workspace"])?
            .is_some();
        kernels.features = is_member.then_some(features);
        Ok(kernels)
    }

    fn features_in_tree(&self, selection: &[&str]) -> Result<Option<String>, Error> {
        let mut tree = cargo();
        tree.args([
            "tree",
            "--edges=normal",
            "--prefix=none",
            "--format={f} {p}",
        ]);
        tree.args(selection)
            .arg("--manifest-path")
            .arg(&self.manifest);
        Ok(output(&mut tree, "listing dependencies")?
            .lines()
            .find_map(|line| {
                let (features, package) = line.split_once(' ')?;
                (package.split(' ').next()? == self.package).then(|| features.to_owned())
            }))
    }

    /// A cargo `subcommand` such as `clippy`, set up for this crate on `target`.
    pub fn cargo(&self, subcommand: &str, target: &Target, directory: &Path) -> Command {
        let directory = directory.join(target.image_format());
        let flags = target.rustc_flags().join("\x1f");
        let mut cargo = cargo();
        cargo
            // The GPU targets' intrinsics and `build-std` are unstable.
            .env("RUSTC_BOOTSTRAP", "1")
            .env("CARGO_ENCODED_RUSTFLAGS", flags)
            .env("CARGO_TARGET_DIR", &directory)
            .env("CARGO_BUILD_BUILD_DIR", &directory)
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .args([subcommand, "--quiet", "--lib", "-Zbuild-std=core"])
            .args(["--package", &self.package, "--target", target.triple()])
            .args(["--profile", PROFILE, "--manifest-path"])
            .arg(&self.manifest);
        for setting in PROFILE_SETTINGS {
            cargo.arg(format!("--config=profile.{PROFILE}.{setting}"));
        }
        if let Some(features) = &self.features {
            cargo.args(["--no-default-features", "--features", features]);
        }
        cargo
    }

    /// Compiles the crate, keeping all that cargo makes under `directory`.
    pub fn compile(&self, target: &Target, directory: &Path) -> Result<Image, Error> {
        let sysroot = sysroot_with_source()?;
        let products = directory
            .join(target.image_format())
            .join(target.triple())
            .join(PROFILE);
        fs::create_dir_all(&products).map_err(Error::file(&products))?;
        let mut cargo = self.cargo("rustc", target, directory);
        cargo.arg("--message-format=json-render-diagnostics");
        let ptx = products.join(format!("{}.ptx", self.package));
        if target.is_ptx() {
            cargo.args(["--crate-type=staticlib", "--"]);
            cargo.arg(format!("--emit=asm={}", ptx.display()));
        } else {
            // Cargo does not track the file's contents, so they go into its name.
            let support = products.join(format!("support-{:x}.bc", signature(AMDGPU_SUPPORT_IR)));
            bitcode::assemble(&sysroot, AMDGPU_SUPPORT_IR, &support)?;
            cargo.args(["--crate-type=cdylib", "--", "-Clinker-plugin-lto"]);
            cargo.args([
                "-Clink-arg=--undefined-version",
                "-Clink-arg=--no-undefined",
            ]);
            cargo.arg(format!("-Clink-arg={}", support.display()));
            cargo.args(amd::LINK_TIME_OPTIONS.map(|it| format!("-Clink-arg=--mllvm={it}")));
        }
        let what = format!("compiling `{}` for {}", self.package, target.image_format());
        let messages = output(&mut cargo, &what)?;
        let name = library_name(&messages).ok_or_else(|| Error::tool(&what, "no output"))?;
        let (path, rule) = match target {
            Target::Ptx | Target::PtxWithProxy => (ptx, format!("lib{name}.d")),
            Target::Amd(_) => (products.join(format!("{name}.elf")), format!("{name}.d")),
        };
        let sources = sources(&products.join(rule))?;
        Ok(Image { path, sources })
    }
}

/// The name of the last library that cargo's messages speak of.
fn library_name(messages: &str) -> Option<String> {
    messages.lines().rev().find_map(|line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        Some(message.pointer("/target/name")?.as_str()?.to_owned())
    })
}

/// The prerequisites in a Makefile rule that cargo wrote.
fn sources(rule: &Path) -> Result<Vec<PathBuf>, Error> {
    let rule = fs::read_to_string(rule).map_err(Error::file(rule))?;
    let rule = rule.trim_end().replace("\\ ", "\0");
    Ok(rule
        .split(' ')
        .skip(1)
        .map(|path| path.replace('\0', " ").into())
        .collect())
}
