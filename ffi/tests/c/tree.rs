//! An installed tree, and the programs built with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rushmem_tests::{Ended, run};

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

pub const STRICT: [&str; 3] = ["-Wall", "-Wextra", "-Werror"];

/// Holds the tree and all that is built with it.
pub static SCRATCH: LazyLock<PathBuf> = LazyLock::new(|| {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR")).join("c");
    let _ = fs::remove_dir_all(&scratch);
    scratch
});

/// Every test uses the tree after it has moved to a path with a space.
pub static PREFIX: LazyLock<PathBuf> = LazyLock::new(|| {
    let (first, moved) = (SCRATCH.join("first"), SCRATCH.join("moved tree"));
    let mut install = Command::new("timeout");
    // Longer than other deadlines, since the build may start from nothing.
    install.args(["30m", env!("CARGO")]);
    install
        .args(["xtask", "install", "--dev", "--prefix"])
        .arg(&first);
    if cfg!(feature = "cuda") {
        install.arg("--workspace");
    }
    let installed = install.output().unwrap();
    assert!(
        installed.status.success(),
        "{}",
        String::from_utf8_lossy(&installed.stderr)
    );
    fs::rename(first, &moved).unwrap();
    moved
});

/// One of the tree's programs.
pub fn tool(name: &str) -> Command {
    let mut command = Command::new(PREFIX.join("bin").join(name));
    command.current_dir(SOURCES);
    command
}

/// Runs `command`, which must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> Ended {
    let ended = run(command);
    ended.assert(0, &[]);
    ended
}

/// Builds the program `name` with a compiler wrapper.
#[track_caller]
pub fn build(name: &str, wrapper: &str, arguments: &[&str]) -> PathBuf {
    let (mut compiler, program) = (tool(wrapper), SCRATCH.join(name));
    succeed(
        compiler
            .args(STRICT)
            .args(arguments)
            .arg("-o")
            .arg(&program),
    );
    program
}

/// A command that runs `program` on `pes` PEs.
pub fn job(pes: u32, program: &Path) -> Command {
    let mut command = tool("oshrun");
    command.args(["-n", &pes.to_string()]).arg(program);
    command
}
