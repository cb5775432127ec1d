//! The conformance suite can fail: each defect is caught, by the case that is about it.

use std::fs;
use std::process::Command;

use rushmem_tests::{Ended, run};
use serde_json::Value;

fn suite(defect: &str, arguments: &[&str]) -> Ended {
    let mut command = Command::new(env!("CARGO_BIN_EXE_broken-transport"));
    run(command
        .env("DEFECT", defect)
        .args(["--device", "host"])
        .args(arguments))
}

fn result(defect: &str, case: &str, arguments: &[&str]) -> Value {
    let ended = suite(defect, &[&["--json", "--only", case], arguments].concat());
    assert_eq!(ended.output.len(), 1, "{ended:?}");
    let result: Value = serde_json::from_str(&ended.output[0]).unwrap();
    assert_eq!(
        ended.status,
        Some(i32::from(result["result"] == "fail")),
        "{ended:?}"
    );
    result
}

macro_rules! defects {
    ($($test:ident: $defect:literal, $case:literal;)*) => {$(
        #[test]
        fn $test() {
            assert_eq!(result("none", $case, &[])["result"], "pass");
            let caught = result($defect, $case, &["--deadline", "20"]);
            assert_eq!(caught["result"], "fail");
            let reason = caught["reason"].as_str().unwrap();
            assert!(reason.starts_with("PE ") && reason.contains(": expected ") && reason.contains(", got "), "{caught}");
        }
    )*};
}

defects! {
    a_quiet_that_returns_early: "quiet-returns-early", "order/quiet/thread";
    a_quiet_of_one_pe_that_returns_early: "pe-quiet-returns-early", "order/quiet/thread";
    a_quiet_of_the_wrong_context: "quiet-knows-one-context", "order/quiet/thread";
    a_fence_that_does_nothing: "fence-does-nothing", "order/reads";
    a_missing_fence_in_a_random_program: "fence-does-nothing", "random/programs/thread";
    a_signal_ahead_of_its_data: "signal-ahead-of-data", "order/signal/thread";
    an_add_that_is_not_atomic: "add-is-not-atomic", "atomic/threads";
    a_fetch_of_the_new_value: "fetch-returns-new-value", "atomic/contended";
    an_atomic_that_is_sent_twice: "xor-sent-twice", "atomic/every-type";
    a_compare_that_is_ignored: "compare-ignored", "atomic/contended";
    a_32_bit_add_that_carries: "add-carries-into-neighbour", "atomic/every-type";
    a_put_that_loses_its_last_byte: "lost-tail-byte", "transfer/tails/thread";
    a_put_that_writes_one_byte_more: "extra-tail-byte", "transfer/tails/thread";
    a_get_that_loses_its_last_byte: "get-loses-tail-byte", "transfer/tails/thread";
    a_put_that_reads_its_source_late: "source-read-late", "transfer/buffers/thread";
    a_get_that_returns_early: "get-returns-early", "transfer/buffers/thread";
    a_32_bit_offset: "32-bit-offset", "heap/beyond-4-gib";
}

#[test]
fn a_transport_that_needs_calls_misses_the_deadline() {
    let directory = tempfile::tempdir().unwrap();
    let report = directory.path().join("a <report> & more.xml");
    let ended = suite(
        "needs-calls",
        &[
            "transfer/s",
            "--deadline",
            "5",
            "--junit",
            report.to_str().unwrap(),
        ],
    );
    let text = ended.output.join("\n");
    ended.assert(1, &[]);
    assert!(
        text.contains("FAIL  transfer/sleeping-target\n      rule:   operations complete while"),
        "{text}"
    );
    assert!(
        text.contains("found:  it did not finish within 5 s"),
        "{text}"
    );
    assert!(
        text.contains("& more.xml' --only transfer/sleeping-target"),
        "{text}"
    );
    assert!(text.ends_with("8 passed, 1 failed, 0 skipped"), "{text}");

    let xml = fs::read_to_string(report).unwrap();
    assert!(
        xml.contains(r#"tests="9""#) && xml.contains(r#"failures="1""#),
        "{xml}"
    );
    assert!(xml.contains("a &lt;report&gt; &amp; more.xml"), "{xml}");
}

#[test]
fn the_cases_after_one_that_ends_its_job_still_run() {
    // Barriers never end when PE 2's messages go to PE 0.
    let ended = suite(
        "1-bit-pe",
        &["wait/", "-n", "3", "--deadline", "1", "--json"],
    );
    let results: Vec<Value> = ended
        .output
        .iter()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let names: Vec<_> = results
        .iter()
        .map(|result| result["name"].as_str().unwrap())
        .collect();
    assert_eq!(
        names,
        ["wait/comparisons", "wait/several/thread", "wait/branches"]
    );
    assert!(
        results
            .iter()
            .all(|result| result["reason"] == "it did not finish within 1 s")
    );
}
