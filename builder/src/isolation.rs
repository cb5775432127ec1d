//! A workspace in which a kernel crate compiles without the program that uses it.
//!
//! Cargo gives a package outside the workspace, and all below it, the features that any member asks
//! for, such as `std`. This one asks for nothing else, and has the program's versions, patches and
//! profiles.

use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value, toml};

use crate::Error;
use crate::program::{LOCK, MANIFEST, Program, watch};

/// Writes it for a dependency of `program`, whose own workspace is in `root`. Returns its manifest.
pub(crate) fn isolate(
    program: &Program,
    root: &Path,
    package: &str,
    features: &str,
) -> Result<PathBuf, Error> {
    let mut manifest = read(&root.join(MANIFEST))?;
    let declared = declaration(package, &program.directory, root, &manifest)?;
    let mut kernels = declared.ok_or_else(|| Error::NotADependency(package.to_owned()))?;
    if let Some(Value::String(path)) = kernels.get("path") {
        watch(&Path::new(path).join(MANIFEST));
    }
    let features = Vec::from_iter(features.split_terminator(','));
    kernels.extend(toml! {
        package = package
        optional = false
        default-features = false
        features = features
    });

    manifest.retain(|key, _| matches!(key, "cargo-features" | "patch" | "profile"));
    let patches = manifest.get_mut("patch").into_iter();
    (patches.flat_map(values).flat_map(values)).for_each(|patch| anchor(patch, root));
    manifest.extend(toml! {
        package = { name = "rushmem-kernel-user", edition = "2024" }
        lib = { path = "empty.rs" }
        workspace = {}
        dependencies.kernels = kernels
    });

    let (directory, lock) = (program.out_dir.join(package), root.join(LOCK));
    let lock = fs::read_to_string(&lock).map_err(Error::file(&lock))?;
    fs::create_dir_all(&directory).map_err(Error::file(&directory))?;
    for (name, text) in [
        (MANIFEST, &*manifest.to_string()),
        (LOCK, &lock),
        ("empty.rs", ""),
    ] {
        fs::write(directory.join(name), text).map_err(Error::file(&directory))?;
    }
    Ok(directory.join(MANIFEST))
}

/// Where the package in `directory` gets `package` from, in a form that holds anywhere.
fn declaration(
    package: &str,
    directory: &Path,
    root: &Path,
    workspace: &Table,
) -> Result<Option<Table>, Error> {
    let own = Value::Table(read(&directory.join(MANIFEST))?);
    let for_targets = own.get("target").into_iter().flat_map(entries);
    let sections = for_targets.map(|(_, section)| section).chain([&own]);
    let lists = sections.filter_map(|section| section.get("dependencies"));
    Ok(lists.flat_map(entries).find_map(|(name, entry)| {
        let (mut entry, base) = match entry.get("workspace") {
            Some(_) => (
                workspace
                    .get("workspace")?
                    .get("dependencies")?
                    .get(name)?
                    .clone(),
                root,
            ),
            None => (entry.clone(), directory),
        };
        anchor(&mut entry, base);
        let real_name = entry.get("package").and_then(Value::as_str).unwrap_or(name);
        (real_name == package).then(|| match entry {
            Value::Table(details) => details,
            version => toml! { version = version },
        })
    }))
}

fn anchor(dependency: &mut Value, base: &Path) {
    if let Some(Value::String(path)) = dependency.get_mut("path") {
        *path = base.join(&path).display().to_string();
    }
}

fn read(manifest: &Path) -> Result<Table, Error> {
    let text = fs::read_to_string(manifest).map_err(Error::file(manifest))?;
    let what = format!("reading {}", manifest.display());
    text.parse().map_err(|error| Error::tool(&what, error))
}

fn entries(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table.as_table().into_iter().flatten()
}

fn values(table: &mut Value) -> impl Iterator<Item = &mut Value> {
    let entries = table.as_table_mut().into_iter().flatten();
    entries.map(|(_, value)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dependency_keeps_its_source_however_it_is_declared() {
        let workspace = toml! { workspace.dependencies.k = { package = "kernels", path = "k" } };
        let home = tempfile::tempdir().unwrap();
        let own = format!("path = '{}/k'", home.path().display());
        for (declared, source) in [
            ("dependencies.kernels = '1.2'", "version = '1.2'"),
            ("dependencies.kernels.path = 'k'", &own),
            (
                "target.'cfg(unix)'.dependencies.kernels = { git = 'g', tag = 't' }",
                "git = 'g'\ntag = 't'",
            ),
            (
                "dependencies.k.workspace = true",
                "package = 'kernels'\npath = '/all/k'",
            ),
        ] {
            fs::write(home.path().join(MANIFEST), declared).unwrap();
            let found = declaration("kernels", home.path(), "/all".as_ref(), &workspace);
            assert_eq!(found.unwrap(), source.parse().ok(), "{declared}");
        }
    }
}
