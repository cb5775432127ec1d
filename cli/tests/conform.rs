//! The whole conformance suite, on every configuration that needs no GPU.

use std::process::Command;
use std::sync::{Mutex, PoisonError};

use rushmem_tests::{Ended, run};
use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_rushmem");

fn rushmem(arguments: &str) -> Ended {
    run(Command::new(PROGRAM).args(arguments.split(' ')))
}

fn passes(options: &str) {
    // A job's PEs spin when they think that they have a core each.
    static ONE_JOB: Mutex<()> = Mutex::new(());
    let _alone = ONE_JOB.lock().unwrap_or_else(PoisonError::into_inner);
    let ended = rushmem(&format!("conform --json {options}"));
    let listed = rushmem(&format!("conform --list {options}")).output.len();
    assert!(
        listed > 60 && ended.output.len() == listed,
        "{options}: {ended:#?}"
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
            "{options}: {case:#}\n{}",
            ended.errors
        );
    }
    ended.assert(0, &[]);
}

macro_rules! at_every_size {
    ($($test:ident: $options:literal;)*) => {$(
        #[test]
        fn $test() {
            [1, 2, 3, 5, 8].into_iter().for_each(|pes| passes(&format!("-n {pes} {}", $options)));
        }
    )*};
}

at_every_size! {
    on_the_host: "--device host";
    on_the_simulator_with_32_lanes: "--device sim --wave 32";
    on_the_simulator_with_64_lanes: "--device sim --wave 64";
    on_the_host_over_the_scrambler: "--device host --scramble --seed 1";
}

#[test]
fn on_the_simulator_with_other_schedules() {
    passes("-n 3 --device sim --wave 32 --seed 2");
    passes("-n 2 --device sim --wave 64 --seed 3");
}

#[test]
fn on_the_simulator_over_the_scrambler() {
    passes("-n 2 --device sim --wave 32 --scramble --seed 4");
    passes("-n 5 --device sim --wave 64 --scramble --seed 5");
}

/// Past eight PEs, barriers take two rounds and small collectives have no mailboxes.
#[test]
fn with_more_pes_than_meet_in_one_hop() {
    passes("-n 11 --device host");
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
    rushmem("conform --scramble --device cuda").assert(1, &["needs the heap in host memory"]);
    rushmem("conform --junit /nonesuch/report.xml")
        .assert(1, &["cannot write /nonesuch/report.xml"]);
}
