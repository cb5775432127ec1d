//! Runs a second cargo, for a GPU.

use std::fs::{self, File};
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

    /// The same with only these features. Cargo takes them for members of the workspace alone.
    pub(crate) fn with_features(self, features: String) -> Self {
        let features = Some(features);
        Self { features, ..self }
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
        // Cargo names its products after the library alone, and other builds may share them.
        let guard = products.join("rushmem.lock");
        let guard = File::create(&guard).and_then(|file| file.lock().map(|()| file));
        let _guard = guard.map_err(Error::file(&products))?;
        let image = products.join(self.image_name(target));
        let mut cargo = self.cargo("rustc", target, directory);
        cargo.arg("--message-format=json-render-diagnostics");
        if target.is_ptx() {
            cargo.args(["--crate-type=staticlib", "--"]);
            cargo.arg(format!("--emit=asm={}", image.display()));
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
        let rule = if target.is_ptx() {
            format!("lib{name}.d")
        } else {
            fs::copy(products.join(format!("{name}.elf")), &image).map_err(Error::file(&image))?;
            format!("{name}.d")
        };
        Ok(Image {
            path: image,
            sources: sources(&products.join(rule))?,
        })
    }

    /// Differs for each workspace and choice of features, since cargo does not track this file.
    fn image_name(&self, target: &Target) -> String {
        let features = self.features.as_deref().unwrap_or_default();
        let origin = signature(&format!("{} {features}", self.manifest.display()));
        format!("{}-{origin:x}.{}", self.package, target.image_format())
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
