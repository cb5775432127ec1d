//! Every application gives its reference's result on the simulator.

use std::process::{Command, Output};

/// With the defaults, and then with sizes that do not divide and the other options.
const CASES: [&str; 8] = [
    "moe",
    "jacobi",
    "table",
    "histogram",
    "moe --tokens 1 --hidden 8 --experts 8 --workgroups 5 --threads 40 --trials 2",
    "jacobi --rows 2 --columns 9 --workgroups 1 --test-every 3 --tolerance 0.01 --rounds 999",
    "histogram --bins 7 --keys 333",
    "histogram --sorted --threads 50",
];

fn run(arguments: &str) -> Output {
    let mut command = Command::new("timeout");
    command.args(["120", env!("CARGO_BIN_EXE_applications"), "--device=sim"]);
    command.args(arguments.split(' ')).output().unwrap()
}

fn verify(job: &str) {
    let output = run(&format!("{job} --json {}", CASES.join(" + ")));
    assert!(output.status.success(), "{job}: {output:?}");
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let rows: Vec<serde_json::Value> = rows.map(Result::unwrap).collect();
    assert_eq!(rows.len(), CASES.len(), "{job}: {output:?}");
    assert!(rows.iter().all(|row| row["verified"] == true), "{rows:?}");
    assert!(rows[5]["rounds"].as_u64() < Some(999), "Jacobi converges");
}

#[test]
fn on_one_two_and_three_pes() {
    for job in ["-n 1", "-n 2 --seed 1", "-n 3 --wave 64 --lock-step"] {
        verify(job);
    }
}

#[test]
fn without_races() {
    verify("-n 3 --check --seed 1");
}

#[test]
#[cfg(feature = "ucx")]
fn over_a_network() {
    verify("-n 2 --transport ucx");
}

#[test]
fn sizes_that_cannot_work_are_refused() {
    for (arguments, reason) in [
        ("moe --hidden 12", "multiple of 8"),
        ("histogram --skew nan", "skew"),
        ("table + jacobi --rows 1", "--rows"),
    ] {
        let output = run(arguments);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && errors.contains(reason),
            "{output:?}"
        );
    }
}
