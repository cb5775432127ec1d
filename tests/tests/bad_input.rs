//! Each mistake ends the whole job with a message that names its cause. With the feature `cuda` and
//! a GPU, the kernels run there.

use std::process::Command;

use rushmem_tests::{Ended, run};

fn scenario(name: &str, settings: &[(&str, &str)]) -> Ended {
    run(Command::new(env!("CARGO_BIN_EXE_scenario"))
        .arg(name)
        .envs(settings.iter().copied()))
}

const FAULTS: [(&str, &str); 13] = [
    ("dead-team", "the team has been destroyed"),
    ("zeroed-team", "was not made on this PE"),
    ("not-locked", "the lock to release is not held"),
    ("overlap", "overlaps the source"),
    ("no-such-root", "PE 2 is out of range"),
    (
        "destroy-world",
        "only a team that was split can be destroyed",
    ),
    ("stride", "a stride of 0 is less than its block"),
    ("indivisible", "a length of 1 is not a multiple of 2"),
    ("no-such-pe", "PE 7 is out of range: PEs are 0 to 1"),
    ("outside-heap", "are outside the symmetric heap"),
    ("past-the-end", "index 4 is out of range for 4 elements"),
    ("misaligned", "is misaligned: atomics"),
    (
        "short-buffer",
        "a buffer of 1 elements is too short: 4 are needed",
    ),
];

#[test]
fn a_fault_in_a_kernel_names_its_cause_thread_and_line() {
    let only_in_kernels = [
        ("inactive-lane", "lane 3 is not among the active lanes"),
        ("grid-barrier", "a grid barrier needs a cooperative launch"),
    ];
    for (name, cause) in FAULTS.into_iter().chain(only_in_kernels) {
        let (thread, end) = (
            "PE 0, workgroup 2, thread 39: ",
            "launcher: PE 0 exited with status 1",
        );
        scenario(name, &[]).assert(1, &[thread, cause, "src/misuse.rs:", end]);
    }
}

#[test]
fn a_fault_on_the_host_names_its_cause_and_line() {
    for (name, cause) in FAULTS {
        scenario(name, &[("RUSHMEM_DEVICE", "host")])
            .assert(1, &["rushmem: PE 0: ", cause, "src/misuse.rs:"]);
    }
}

#[test]
fn a_panic_in_a_kernel_ends_the_job() {
    let ended = scenario("panic", &[]);
    let phrases = [
        "workgroup 2, thread 39: the kernel panicked",
        "on purpose",
        "src/misuse.rs:",
    ];
    ended.assert(
        ended.status.filter(|&status| status != 0).unwrap_or(1),
        &phrases,
    );
}

#[test]
fn a_shape_that_does_not_fit_is_refused() {
    scenario("too-large-a-grid", &[]).assert(
        1,
        &["a cooperative grid of 5000 workgroups of 1024 threads does not fit"],
    );
    scenario("too-large-a-workgroup", &[]).assert(1, &["1025 threads in a workgroup", "1 to 1024"]);
}

#[test]
#[cfg(feature = "cuda")]
fn a_stale_module_is_refused_on_a_gpu_and_without_one_the_driver_is_named() {
    let config = rushmem::Config::from_env()
        .unwrap()
        .device(rushmem::DeviceKind::Cuda);
    let ended = scenario("stale-module", &[("RUSHMEM_DEVICE", "cuda")]);
    match config.resolve() {
        Ok(_) => ended.assert(1, &["the module was built for other kernel parameters"]),
        Err(_) => ended.assert(
            1,
            &[
                "cannot use `cuda`: no NVIDIA driver",
                "choose the device `sim`",
            ],
        ),
    }
}

#[test]
fn what_would_hang_on_an_amd_gpu_is_named_in_lock_step() {
    let free = [("RUSHMEM_DEVICE", "sim")];
    let in_step = [free[0], ("RUSHMEM_SIM_LOCK_STEP", "1")];
    scenario("lock-each", &free).assert(0, &[]);
    scenario("lock-each", &in_step).assert(1, &["of a wave ask for one lock at once", "with_lock"]);
    assert_eq!(scenario("starve", &free).errors, "");
    scenario("starve", &in_step).assert(
        0,
        &[
            "thread 1 has stood still for seconds before tests/kernels/src/misuse.rs:",
            "because lane 0 of its wave spins",
        ],
    );
}

#[test]
fn pes_that_disagree_are_named() {
    scenario("unequal-sizes", &[]).assert(1, &["the size in bytes: PE 0 has 100 and PE 1 has 200"]);
    scenario("unequal-steps", &[]).assert(1, &["PE 0 is at \"allocate\" and PE 1 at \"finalize\""]);
}

#[test]
fn a_pe_that_leaves_early_is_named() {
    scenario("no-finalize", &[]).assert(1, &["PE 1 exited without finalizing"]);
    scenario("status-7", &[]).assert(7, &["PE 1 exited with status 7"]);
    scenario("leave-before-init", &[]).assert(1, &["PE 1 has exited"]);
}

#[test]
fn settings_are_read_as_people_type_them() {
    let untidy = [
        ("RUSHMEM_DEVICE", " SIM\r"),
        ("RUSHMEM_TRANSPORT", ""),
        ("SHMEM_SYMMETRIC_SIZE", "1.5 MB"),
    ];
    scenario("nothing", &untidy).assert(0, &[]);
    for (name, value) in [
        ("RUSHMEM_DEVICE", "gpu"),
        ("RUSHMEM_TRANSPORT", "tcp"),
        ("RUSHMEM_SIM_WAVE", "48"),
        ("RUSHMEM_SEED", "x"),
        ("RUSHMEM_SIM_LOCK_STEP", "amd"),
        ("SHMEM_SYMMETRIC_SIZE", "abc"),
        ("SHMEM_SYMMETRIC_SIZE", "-1"),
    ] {
        scenario("nothing", &[(name, value)])
            .assert(1, &[&format!("{name}={value:?} is not valid")]);
    }
    scenario("nothing", &[("SHMEM_SYMMETRIC_SIZE", "900t")]).assert(1, &["cannot allocate"]);
}
