//! The host's part of NVSHMEM's interface, on the simulator, and the ways to build with it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use rushmem_tests::hosts::Hosts;
use rushmem_tests::{run, set};

use crate::mpi::MPIS;
use crate::tree::{PREFIX, SCRATCH, job, succeed};

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu");

const SIMULATED: &str = "RUSHMEM_DEVICE=sim,RUSHMEM_INTERFACE=lo,UCX_NET_DEVICES=lo";

/// Builds as for NVSHMEM itself, from a directory that stands for its own.
fn build(compiler: &str, source: &str, name: &str, libraries: &[&str]) -> PathBuf {
    let (home, program) = (PREFIX.join("nvshmem"), SCRATCH.join(name));
    let mut command = Command::new(compiler);
    command.args([
        "-Wall",
        "-Werror",
        "-pthread",
        "-DOMPI_SKIP_MPICXX",
        "-x",
        "c++",
    ]);
    command
        .arg(Path::new(SOURCES).join(source))
        .arg("-o")
        .arg(&program);
    command
        .arg("-I")
        .arg(home.join("include"))
        .arg("-L")
        .arg(home.join("lib"));
    succeed(
        command
            .args(["-Xlinker", "-rpath", "-Xlinker"])
            .arg(home.join("lib"))
            .args(libraries),
    );
    program
}

static HOST: LazyLock<PathBuf> = LazyLock::new(|| {
    build(
        "g++",
        "host.cpp",
        "nvshmem-host",
        &["-lnvshmem_host", "-lnvshmem_device"],
    )
});

#[track_caller]
fn passes(command: &mut Command, pes: usize) {
    assert_eq!(succeed(set(command, SIMULATED)).output, vec!["passed"; pes]);
}

#[test]
fn host_routines_work_on_mapped_heaps() {
    passes(job(3, &HOST).env("NVSHMEM_SYMMETRIC_SIZE", "3m"), 3);
}

/// Here no kernel waits for the courier to start, and those that wait for a peer stand in for it.
#[test]
fn host_routines_work_through_the_proxy() {
    passes(
        set(
            &mut job(2, &HOST),
            "RUSHMEM_TRANSPORT=ucx,RUSHMEM_SIM_STAGING=1",
        ),
        2,
    );
}

#[test]
fn misuse_is_named() {
    for (what, status, phrase) in [
        ("pe", 1, "nvshmem_int_p: PE 2 is out of range"),
        ("address", 1, "nvshmem_int_put: the 4 bytes at dest"),
        ("alignment", 1, "is not aligned to 8"),
        ("cmp", 1, "nvshmemx_int_wait_until_on_stream: cmp is 6"),
        ("stride", 1, "nvshmem_int_iput: a stride of -1"),
        ("team", 1, "nvshmem_barrier: 9 is not a team"),
        ("free", 1, "is not a block of the symmetric heap"),
        (
            "late",
            1,
            "nvshmem_malloc: the library has not been initialized",
        ),
        ("exit", 7, ""),
    ] {
        run(set(job(2, &HOST).arg(what), SIMULATED)).assert(status, &[phrase]);
    }
    let sized = run(set(&mut job(1, &HOST), SIMULATED).env("NVSHMEM_SYMMETRIC_SIZE", "much"));
    sized.assert(1, &["nvshmem_init", "NVSHMEM_SYMMETRIC_SIZE"]);
}

#[test]
fn either_mpi_starts_the_job() {
    let hosts = Hosts::start();
    for (index, mpi) in MPIS.into_iter().enumerate() {
        let program = build(
            &format!("mpicxx.{mpi}"),
            "with_mpi.cu",
            &format!("nvshmem-{mpi}"),
            &["-lnvshmem"],
        );
        for arguments in [&[][..], &["by id"]] {
            passes(
                hosts.launchers(&[2])[index].arg(&program).args(arguments),
                2,
            );
        }
    }
}

#[test]
fn cmake_finds_both_packages_for_c_and_cxx() {
    let (prefix, built) = (&*PREFIX, SCRATCH.join("cmake-gpu"));
    fs::create_dir_all(&built).unwrap();
    let paths = format!("-DCMAKE_PREFIX_PATH={0};{0}/nvshmem", prefix.display());
    succeed(
        Command::new("cmake")
            .args([&paths, "-S", SOURCES, "-B"])
            .arg(&built),
    );
    succeed(Command::new("cmake").arg("--build").arg(&built));
    for program in ["from_shmem", "roc"] {
        passes(&mut job(2, &built.join(program)), 2);
    }
}
