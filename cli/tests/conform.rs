//! The whole conformance suite, on every configuration that needs no GPU.

use std::process::Command;
use std::sync::{Mutex, PoisonError};

use rushmem_tests::hosts::Hosts;
use rushmem_tests::{Ended, run, set};
use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_rushmem");

fn rushmem(arguments: &str) -> Ended {
    run(Command::new(PROGRAM).args(arguments.split(' ')))
}

fn passes(options: &str) {
    passes_under(&mut Command::new(PROGRAM), options);
}

/// `command` ends in the program's name.
fn passes_under(command: &mut Command, options: &str) {
    // A job's PEs spin when they think that they have a core each.
    static ONE_JOB: Mutex<()> = Mutex::new(());
    let _alone = ONE_JOB.lock().unwrap_or_else(PoisonError::into_inner);
    command.args(["conform", "--json", "--deadline", "120"]);
    let ended = run(command.args(options.split(' ')));
    let listed = rushmem(&format!("conform --list {options}")).output.len();
    assert!(
        listed > 3 && ended.output.len() == listed,
        "{command:?}: {ended:#?}"
    );
    for line in &ended.output {
        let case: Value = serde_json::from_str(line).unwrap();
        // These need two PEs, waves, or 5 GiB for each PE.
        let may_skip = [
            "reference/ping-pong",
            "reference/wave",
            "reference/sync-count",
            "heap/beyond-4-gib",
        ];
        let skipped =
            case["result"] == "skip" && may_skip.contains(&case["name"].as_str().unwrap());
        assert!(
            case["result"] == "pass" || skipped,
            "{command:?}: {case:#}\n{}",
            ended.errors
        );
    }
    ended.assert(0, &[]);
}

macro_rules! at_every_size {
    ($($test:ident: $options:literal;)*) => {$(
        #[test]
        fn $test() {
            for pes in ["1", "2", "3 --quick", "5 --quick", "8 --quick"] {
                passes(&format!("-n {pes} {}", $options));
            }
        }
    )*};
}

at_every_size! {
    on_the_host: "--device host";
    on_the_simulator_with_32_lanes: "--device sim --wave 32";
    on_the_simulator_with_64_lanes_in_lock_step: "--device sim --wave 64 --lock-step";
}

#[test]
fn on_the_host_over_the_scrambler() {
    for pes in ["2", "5 --quick"] {
        passes(&format!("-n {pes} --device host --scramble --seed 1"));
    }
}

#[test]
fn on_the_simulator_with_another_schedule() {
    passes("-n 2 --device sim --wave 64 --seed 3 --quick");
}

#[test]
fn on_the_simulator_over_the_scrambler() {
    passes("-n 2 --device sim --wave 32 --scramble --seed 4 --quick");
    passes("-n 5 --device sim --wave 64 --scramble --seed 5 collective/");
}

#[test]
fn under_the_checker_which_finds_nothing() {
    passes("-n 2 --device host --check --quick");
    passes("-n 2 --device sim --check --seed 7 --quick order/");
    passes("-n 2 --device sim --check wait/");
}

/// Past eight PEs, barriers take two rounds and small collectives have no mailboxes.
#[test]
fn with_more_pes_than_meet_in_one_hop() {
    passes("-n 11 --device host collective/");
    passes("-n 11 --device host --scramble collective/");
}

fn passes_with(variables: &str, options: &str) {
    passes_under(set(&mut Command::new(PROGRAM), variables), options);
}

/// Each library's other mode and wire get the cases that differ most between them.
#[test]
fn over_ucx() {
    let host = "-n 2 --device host --transport ucx";
    passes_with("UCX_TLS=tcp", host);
    for cases in ["atomic/", "random/"] {
        passes_with("RUSHMEM_OPERATIONS=library", &format!("{host} {cases}"));
    }
}

#[test]
fn over_libfabric() {
    let host = "-n 2 --device host --transport libfabric";
    passes_with("FI_PROVIDER=tcp;ofi_rxm,RUSHMEM_OPERATIONS=library", host);
    passes_with(
        "FI_PROVIDER=shm",
        "-n 2 --device sim --wave 64 --lock-step --transport libfabric --quick",
    );
}

/// The simulator's heap is treated as a GPU's, so that a kernel applies all that arrives.
#[test]
fn over_ucx_through_the_courier() {
    let staged = "RUSHMEM_SIM_STAGING=1";
    passes_with(staged, "-n 2 --device sim --transport ucx --quick");
    passes("-n 2 --device sim --transport ucx order/");
    passes_with(
        staged,
        "-n 2 --device sim --lock-step --scramble --seed 6 random/",
    );
}

/// Each cell gets atomics from a mapped neighbour and over the network.
#[test]
fn on_two_hosts_with_two_pes_each() {
    let hosts = Hosts::start();
    let [mut pmix, _] = hosts.launchers(&[2, 2]);
    passes_under(pmix.arg(PROGRAM), "--device host --quick");
    for cases in ["atomic/", "random/"] {
        let [_, mut pmi] = hosts.launchers(&[2, 2]);
        let options = format!("--device sim --transport ipc+libfabric {cases}");
        passes_under(pmi.arg(PROGRAM), &options);
    }
}

#[test]
fn under_another_launcher_pe_0_reports() {
    let ended = rushmem(&format!("run -n 3 --device host {PROGRAM} conform LOCK/"));
    ended.assert(0, &[]);
    assert_eq!(
        ended.output[0],
        "device host (host threads), transport ipc, 3 PEs"
    );
    assert_eq!(ended.output[3], "2 passed, 0 failed, 0 skipped");
}

#[test]
fn bad_requests_name_their_cause() {
    rushmem("conform nonesuch").assert(1, &["no case on this device matches \"nonesuch\""]);
    let no_provider = run(
        set(&mut Command::new(PROGRAM), "FI_PROVIDER=nonesuch").args([
            "conform",
            "--transport",
            "libfabric",
        ]),
    );
    no_provider.assert(1, &["cannot use `libfabric`: "]);
    assert_eq!(no_provider.errors.lines().count(), 1, "{no_provider:?}");
    rushmem("conform --junit /nonesuch/report.xml")
        .assert(1, &["cannot write /nonesuch/report.xml"]);
}
