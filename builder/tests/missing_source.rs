//! A toolchain without `rust-src`. The test has a process to itself, since it sets a variable.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use rushmem_build::{KernelCrate, Target};

#[test]
fn one_message_gives_the_command_that_fixes_it() {
    let sysroot = tempfile::tempdir().unwrap();
    let rustc = sysroot.path().join("rustc");
    fs::write(&rustc, "#!/bin/sh\ndirname \"$0\"\n").unwrap();
    fs::set_permissions(&rustc, Permissions::from_mode(0o755)).unwrap();
    // SAFETY: no other test runs in this process.
    unsafe { std::env::set_var("RUSTC", rustc) };

    let kernels = KernelCrate::new("Cargo.toml".as_ref(), "kernels");
    let message = kernels
        .compile(&Target::Ptx, sysroot.path())
        .unwrap_err()
        .to_string();
    assert!(
        message.ends_with("run `rustup component add rust-src`"),
        "{message}"
    );
    assert_eq!(message.lines().count(), 1);
}
