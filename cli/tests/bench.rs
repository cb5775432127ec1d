//! `rushmem bench` runs and verifies the reference kernels.

use std::collections::BTreeSet;
use std::process::Command;

use rushmem_tests::{Ended, run};
use serde_json::Value;

fn bench(arguments: &str) -> Ended {
    run(Command::new(env!("CARGO_BIN_EXE_rushmem"))
        .arg("bench")
        .args(arguments.split_whitespace()))
}

fn verified_rows(arguments: &str) -> Vec<Value> {
    let ended = bench(&format!("--json {arguments}"));
    ended.assert(0, &[]);
    let rows: Vec<Value> = ended
        .output
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for row in &rows {
        assert_eq!(row["verified"], true, "{row}");
        assert!(row["value"].as_f64().unwrap() > 0.0, "{row}");
        assert!(
            row["unit"].is_string() && row["transport"] == "ipc",
            "{row}"
        );
    }
    rows
}

fn names(rows: &[Value]) -> Vec<&str> {
    Vec::from_iter(
        rows.iter()
            .map(|row| row["name"].as_str().unwrap())
            .collect::<BTreeSet<_>>(),
    )
}

#[test]
fn the_table_names_the_device_and_counts_the_results() {
    let ended = bench("--device sim");
    ended.assert(0, &[]);
    assert_eq!(
        ended.output[0],
        "device sim (simulator, wave size 32, seed 0), transport ipc, 2 PEs"
    );
    assert_eq!(ended.output.last().unwrap(), "246 of 246 results verified");
    assert_eq!(ended.errors, "", "no progress is drawn without a terminal");
}

#[test]
fn all_five_verify_at_wave_size_64() {
    let rows = verified_rows("--device sim --wave 64 --loop 3 --skip 1");
    assert_eq!(
        names(&rows),
        ["amo", "atomic-bw", "ping-pong", "sync-count", "wave"]
    );
    assert!(
        rows.iter()
            .all(|row| row["device"] == "sim" && row["pes"] == 2)
    );
}

#[test]
fn all_five_verify_under_other_schedules_and_odd_shapes() {
    for (seed, wave) in [(1, 32), (2, 64), (3, 32), (4, 64)] {
        let shape = "--workgroups 3 --threads 77 --loop 11 --skip 0 --max-size 4k";
        let rows = verified_rows(&format!(
            "--device sim -n 3 --seed {seed} --wave {wave} {shape}"
        ));
        assert_eq!(names(&rows).len(), 5);
    }
}

#[test]
fn the_host_runs_those_that_need_no_workgroup() {
    assert_eq!(
        names(&verified_rows("--device host")),
        ["amo", "atomic-bw", "ping-pong"]
    );
    bench("wave --device host").assert(1, &["the host has no waves"]);
}

#[test]
fn single_operations_verify_and_give_the_checker_nothing_to_say() {
    for (options, rows) in [
        ("operations --device host --max-size 16m", 53),
        ("operations --device host --max-size 1m -n 3", 20),
        ("operations --device sim --check", 85),
        ("operations --device sim --wave 64 --lock-step -n 3", 35),
        ("network --device host --check", 25),
    ] {
        let verified = verified_rows(&format!("{options} --loop 5 --skip 0 --trials 2"));
        assert_eq!(verified.len(), rows, "{options}");
    }
}

#[test]
fn bad_requests_name_their_cause() {
    bench("ping-pong -n 1").assert(1, &["it needs two PEs"]);
    bench("-n 0").assert(1, &["1 to 1024 PEs, not 0"]);
    bench("pingpong").assert(2, &["ping-pong"]);
    bench("--device gpu").assert(2, &["expected one of auto, cuda, hip, sim, host"]);
    bench("--max-size 65m").assert(2, &["8 bytes to 64m"]);
    bench("atomic-bw --device sim --workgroups 17")
        .assert(1, &["does not fit: this PE can run 16 at once"]);
    bench("amo --device sim --module absent.ptx").assert(1, &["cannot load absent.ptx"]);
    bench("amo --device sim --loop 1000000000").assert(1, &["cannot allocate"]);
}
