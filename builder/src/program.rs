//! Finds the kernel crate of the package whose build script is running.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::isolation::isolate;
use crate::toolchain::{cargo, output};
use crate::{Error, KernelCrate};

pub(crate) const MANIFEST: &str = "Cargo.toml";
pub(crate) const LOCK: &str = "Cargo.lock";
const LISTING: &str = "listing dependencies";

/// That package, as cargo describes it to the script.
pub(crate) struct Program {
    pub(crate) directory: PathBuf,
    pub(crate) features: String,
    pub(crate) out_dir: PathBuf,
}

impl Program {
    /// `package` with the features that the program gives it, so that the GPU runs the same code as
    /// the simulator.
    pub(crate) fn kernel_crate(&self, package: &str) -> Result<KernelCrate, Error> {
        let features = self.features_of(package)?;
        let features = features.ok_or_else(|| Error::NotADependency(package.to_owned()))?;
        let workspace = self.ask(&["metadata", "--format-version=1", "--no-deps"])?;
        let workspace: Value =
            serde_json::from_str(&workspace).map_err(|error| Error::tool(LISTING, error))?;
        let root = Path::new(workspace["workspace_root"].as_str().unwrap_or_default());
        for file in [
            self.directory.join(MANIFEST),
            root.join(MANIFEST),
            root.join(LOCK),
        ] {
            watch(&file);
        }
        let mut members = workspace["packages"].as_array().into_iter().flatten();
        let member = members.find(|member| member["name"] == package);
        Ok(match member.and_then(|it| it["manifest_path"].as_str()) {
            Some(own) => {
                watch(own.as_ref());
                KernelCrate::new(&root.join(MANIFEST), package).with_features(features)
            }
            None => KernelCrate::new(&isolate(self, root, package, &features)?, package),
        })
    }

    fn features_of(&self, package: &str) -> Result<Option<String>, Error> {
        let format = "--format={f} {p}";
        let tree = self.ask(&[
            "tree",
            "--depth=1",
            "--edges=normal",
            "--prefix=none",
            format,
        ])?;
        Ok(tree.lines().find_map(|line| {
            let (features, name) = line.split_once(' ')?;
            (name.split(' ').next()? == package).then(|| features.to_owned())
        }))
    }

    fn ask(&self, question: &[&str]) -> Result<String, Error> {
        let mut cargo = cargo();
        cargo.args(question);
        cargo.args(["--no-default-features", "--features", &self.features]);
        cargo
            .arg("--manifest-path")
            .arg(self.directory.join(MANIFEST));
        output(&mut cargo, LISTING)
    }
}

/// Has the script run again when `file` changes.
pub(crate) fn watch(file: &Path) {
    println!("cargo::rerun-if-changed={}", file.display());
}
