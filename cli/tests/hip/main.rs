//! The device `hip` without a card: with no runtime, with the real one, and with a mock of it.

#![cfg(feature = "hip")]

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use rushmem_tests::{Ended, run, set};

/// `cargo xtask test` installs AMD's headers and runtime here.
const ROCM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/rocm");

/// A directory with the mock under the runtime's name.
static MOCK: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("hip");
    fs::create_dir_all(&directory).unwrap();
    let flags = "-std=c++17 -Wall -Wextra -Werror -shared -fPIC -D__HIP_PLATFORM_AMD__";
    run(Command::new("g++")
        .args(flags.split(' '))
        .args(["-isystem", &format!("{ROCM}/hip-7"), "tests/hip/mock.cpp"])
        .arg("-o")
        .arg(directory.join("libamdhip64.so.7")))
    .assert(0, &[]);
    directory
});

fn rushmem(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rushmem"));
    command
        .args(arguments.split(' '))
        // Whatever cards this machine has stay out of it.
        .envs(["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"].map(|name| (name, "")));
    command
}

fn on_mock(machine: &str, arguments: &str) -> Ended {
    run(set(&mut rushmem(arguments), machine).env("LD_LIBRARY_PATH", &*MOCK))
}

/// The mock runs no kernel, so this is a case that needs only the heap and copies.
const COPIES: &str = "conform -n 1 --device hip --only heap/contents";

#[track_caller]
fn assert_one_line(ended: &Ended, phrases: &[&str]) {
    ended.assert(1, phrases);
    assert_eq!(ended.errors.lines().count(), 1, "{ended:#?}");
}

#[test]
fn without_a_runtime_the_error_says_what_to_install() {
    let ended = run(rushmem("conform --device HIP").env("ROCM_PATH", "/nonesuch"));
    // The loader may know one all the same.
    if !ended.errors.contains("no AMD GPU is visible") {
        assert_one_line(&ended, &["cannot use `hip`: ", "install ROCm 6.3 or newer"]);
    }
    assert_one_line(&ended, &["choose the device `sim`"]);

    let broken = tempfile::tempdir().unwrap();
    fs::write(broken.path().join("libamdhip64.so.7"), "").unwrap();
    let ended = run(rushmem("bench --device hip").env("LD_LIBRARY_PATH", broken.path()));
    if !ended.errors.contains("no AMD GPU is visible") {
        assert_one_line(&ended, &["cannot load the HIP runtime", "file too short"]);
    }
}

#[test]
fn the_real_runtime_has_every_function_and_finds_no_card() {
    let root = Path::new(ROCM).join("runtime");
    if !root.exists() && env::var_os("CI").is_none() {
        return eprintln!("left out: `cargo xtask test` installs the runtime with micromamba");
    }
    let with_it = |arguments| run(rushmem(arguments).env("ROCM_PATH", &root));
    let no_card = ["cannot use `hip`: no AMD GPU is visible", "/dev/kfd"];
    assert_one_line(&with_it("conform --device hip"), &no_card);
    assert_one_line(&with_it("bench --device hip"), &no_card);
    let info = with_it("info").output.join("\n");
    assert!(info.contains("A job would use device sim"), "{info}");
}

#[test]
fn a_card_of_either_wave_size_gets_its_own_code() {
    for chip in ["gfx942", "gfx1201"] {
        let (machine, loaded) = (format!("MOCK_CHIP={chip}"), format!("code for {chip}"));
        let info = on_mock(&machine, "info").output.join("\n");
        assert!(info.contains(&format!("yes: Mock ({chip})")), "{info}");
        assert!(info.contains("A job would use device hip"), "{info}");
        if option_env!("RUSHMEM_AMD_CHIPS").is_some_and(|built| !built.contains(chip)) {
            on_mock(&machine, COPIES).assert(1, &[&format!("RUSHMEM_AMD_CHIPS={chip}")]);
            continue;
        }
        on_mock(&machine, COPIES).assert(0, &[&loaded]);
        let bench = on_mock(&machine, "bench -n 1 sync-count");
        assert_eq!(bench.errors.matches(&loaded).count(), 2, "{bench:#?}");
    }
}

#[test]
fn another_card_is_told_how_to_build_for_it() {
    on_mock("MOCK_CHIP=gfx900", "bench -n 1").assert(
        1,
        &["a gfx900, but for ", "gfx942", "RUSHMEM_AMD_CHIPS=gfx900"],
    );
}

#[test]
fn the_heap_is_fine_grained_under_either_version() {
    for (machine, flags) in [
        ("MOCK_VERSION=60342134,MOCK_POOLS=482", "flags 2"),
        ("MOCK_VERSION=70051831,MOCK_POOLS=48", "flags 8"),
        ("MOCK_VERSION=70125424,MOCK_POOLS=42", "flags 2"),
    ] {
        on_mock(machine, COPIES).assert(0, &[flags]);
    }
}

#[test]
fn pes_take_gpus_in_turn_and_map_each_others_heaps() {
    let ended = on_mock("MOCK_GPUS=2", "conform -n 3 --only order/barrier/grid");
    ended.assert(
        0,
        &[
            "PE 0 of 3 on GPU 0: cooperative launch of puts_across_barriers",
            "PE 1 of 3 on GPU 1: cooperative launch of puts_across_barriers",
            "PE 2 of 3 on GPU 0: plain launch of ",
        ],
    );
    let mut mapped = HashMap::<&str, u32>::new();
    for line in ended.errors.lines().filter(|it| it.contains("mapped")) {
        *mapped.entry(line).or_default() += 1;
    }
    assert!(mapped.len() >= 3 && mapped.values().all(|&pes| pes == 3));
}

#[test]
fn what_a_machine_lacks_is_named() {
    for (machine, cause) in [
        ("MOCK_VERSION=60241134", "HIP 6.2 is too old"),
        ("MOCK_GPUS=0", "no AMD GPU is visible"),
        ("MOCK_POOLS=4", "set HSA_FORCE_FINE_GRAIN_PCIE=1"),
        (
            "MOCK_GPUS=2,MOCK_PEER_ATOMICS=0",
            "set HIP_VISIBLE_DEVICES to one GPU",
        ),
        ("MOCK_BINDS=1", "give all PEs the same HIP_VISIBLE_DEVICES"),
        (
            "SHMEM_SYMMETRIC_SIZE=500m",
            "hsa_amd_vmem_handle_create: the mock is out of memory",
        ),
    ] {
        on_mock(machine, "bench --device hip").assert(1, &[cause]);
    }
    let ended = on_mock("MOCK_COOPERATES=0", "conform --only order/barrier/grid");
    let report = ended.output.join("\n");
    assert!(report.contains("no cooperative launch"), "{ended:#?}");
}

#[test]
fn pes_get_more_hardware_queues_unless_the_user_chooses() {
    let mut command = rushmem("run -n 1 --device hip printenv GPU_MAX_HW_QUEUES");
    assert_eq!(run(command.env_remove("GPU_MAX_HW_QUEUES")).output, ["8"]);
    assert_eq!(run(command.env("GPU_MAX_HW_QUEUES", "2")).output, ["2"]);
}
