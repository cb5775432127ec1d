//! The checker catches each wrong program, and has nothing to say once it is mended.

use std::fs;
use std::process::Command;

use rushmem_tests::{Ended, run, set};
use serde_json::Value;

const UNORDERED: &str = "nothing orders two accesses";
const IN_USE: &str = "a non-blocking operation's buffer is used before it is complete";
const DEADLOCK: &str = "deadlock: all PEs wait";
const PARTIAL: &str = "only a part of a workgroup reaches a barrier";

fn play(arguments: &[&str], settings: &str) -> Ended {
    let mut command = Command::new(env!("CARGO_BIN_EXE_mistake"));
    run(set(command.args(arguments), settings))
}

/// The place of the first line of the wrong programs that holds `text`.
fn place_of(text: &str) -> String {
    let mut lines = include_str!("../src/bin/mistake.rs").lines();
    let index = lines.position(|line| line.contains(text)).unwrap();
    format!("at tests/src/bin/mistake.rs:{}", index + 1)
}

fn is_caught(name: &str, phrases: &[&str]) {
    let name = name.replace('_', "-");
    play(&[&name], "RUSHMEM_CHECK=1").assert(1, &[&["rushmem: check: "], phrases].concat());
    let mended = play(&[&name, "mended"], "RUSHMEM_CHECK=1,RUSHMEM_SEED=5");
    mended.assert(0, &[]);
    assert_eq!(
        mended.errors,
        "rushmem: checking, with seed 5 for the delays\n"
    );
}

macro_rules! mistakes {
    ($($name:ident: $($phrase:expr),+;)*) => {$(
        #[test]
        fn $name() {
            is_caught(stringify!($name), &[$($phrase),+]);
        }
    )*};
}

mistakes! {
    no_fence: UNORDERED, &format!("first:   a put, by PE 0 {}", place_of("let put =")),
        &format!("second:  a load, by PE 1 {}", place_of("let load =")),
        &format!("from byte 16 of the 32 allocated {}", place_of("let (data, flags)")),
        "missing: a fence on PE 0 between the first and the flag for PE 1";
    other_context: UNORDERED, "or a quiet, if that PE is told on another context";
    beside_a_signal: UNORDERED, &place_of("shmem.p(data.at(2)"), "missing: a fence";
    last_word: UNORDERED, "a put, by PE 0", "a load, by PE 1";
    second_signal: UNORDERED, &place_of("shmem.p(data.at(0), 2, 1)");
    after_realloc: "was freed by PE", &place_of("job.realloc(");
    none_of_several: DEADLOCK, "wait_any or wait_some", "to be == 4; it is -1";
    third_pe: UNORDERED, "a get, by PE 1", "a quiet on PE 0", "a fence is not enough";
    unfenced_store: UNORDERED, "a store, by PE 0", "a get, by PE 1", "a fence on PE 0";
    two_puts: UNORDERED, "a fence between the two";
    put_then_get: UNORDERED, "a quiet between the two";
    two_writers: UNORDERED, "a put, by PE 0", "a put, by PE 1", "do not synchronise";
    no_barrier: UNORDERED, "a put", "a load", "use a barrier";
    sync_for_barrier: UNORDERED, "a put", "a load", "or a quiet";
    late_reset: UNORDERED, "a store", "an atomic";
    no_lock: UNORDERED, "a put";
    on_a_stream: UNORDERED, &place_of(".put(data.slice(..2)"), &place_of("job.read(data");
    source_changed: IN_USE, "the source of a non-blocking put", "a store", "a quiet between";
    dest_read: IN_USE, "the destination of a non-blocking get", "a load";
    dest_sent: IN_USE, "the destination of a non-blocking get", "the source of a put";
    kind: "differ in the kind", "barrier on the world", "fcollect of 8 bytes on the world";
    root: "differ in the root", "from PE 0", "from PE 1";
    count: "differ in the count", "of 4 bytes", "of 8 bytes";
    operation: "differ in the operation or type", "(Max of U32)", "(Sum of U32)";
    team: DEADLOCK, "barrier on the world; not called by PE 2", "not called by PE 0, 1";
    source_not_ready: UNORDERED, "a put", "the source of a collective";
    past_the_end: "reaches past the end of its allocation", "from byte 128 of the 128";
    after_free: "was freed by PE", &place_of("job.free(first)");
    wrong_value: DEADLOCK, &format!("PE 2 {}: wait_until", place_of("Cmp::Ge, 7")),
        "to be >= 7; it is -6";
    early_finalize: DEADLOCK, "barrier on the world; not called by PE 1", "not called by PE 0, 2";
    lock_order: DEADLOCK, &place_of("shmem.lock(other)"), "with ticket 1; ticket 0 holds it";
    kernel_no_fence: UNORDERED, "workgroup 1, thread 37 at tests/kernels/src/races.rs:";
    kernel_skips_barrier: PARTIAL, "workgroup 1, thread 37 has left the kernel";
    kernel_two_barriers: PARTIAL, "workgroup 1, thread 37 waits at tests/kernels/src/races.rs:";
    kernel_deadlock: DEADLOCK, "PE 2, workgroup 1, thread 37 at tests/", "to be == 5; it is 0";
}

#[test]
fn a_slow_pe_is_no_deadlock_and_each_wait_for_it_is_told_once() {
    for (settings, lines) in [("RUSHMEM_CHECK=no", 2), ("RUSHMEM_CHECK=yes", 3)] {
        let ended = play(&["slow"], &format!("RUSHMEM_LONG_WAIT=0.8s,{settings}"));
        let wait = format!(
            "to be == 1; it is -1 ({}); it goes on",
            place_of("flag, Cmp::Eq, 1")
        );
        let phrases = [
            "PE 1: has waited 0.8 s in wait_until",
            &wait,
            "PE 2: has waited 0.8 s",
        ];
        ended.assert(0, &phrases);
        assert!(ended.errors.lines().count() >= lines, "{ended:?}");
        assert_eq!(ended.errors.matches("wait_until").count(), 1, "{ended:?}");
    }
}

#[test]
fn a_long_wait_can_be_fatal() {
    let fatal = "RUSHMEM_LONG_WAIT=1.5,RUSHMEM_LONG_WAIT_FATAL=on";
    let in_kernel = [
        "workgroup 1, thread 37: has waited 1.5 s in wait_until",
        "races.rs:",
    ];
    play(&["kernel-deadlock"], fatal).assert(1, &in_kernel);
    play(&["early-finalize"], &format!("{fatal},RUSHMEM_DEVICE=host")).assert(
        1,
        &[
            "in a barrier or collective",
            "since RUSHMEM_LONG_WAIT_FATAL is set",
        ],
    );
}

#[test]
fn a_trace_has_each_operation_of_each_pe_once() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a \"Trace\".json");
    for transport in ["ipc", "ucx"] {
        let settings = format!(
            "RUSHMEM_TRACE={},RUSHMEM_TRANSPORT={transport}",
            file.display()
        );
        play(
            &["kernel-no-fence", "mended"],
            &format!("{settings},RUSHMEM_DEVICE=sim"),
        )
        .assert(0, &[]);
        let text = fs::read_to_string(&file).unwrap();
        let closed = format!("{}]", text.trim_end().trim_end_matches(','));
        let events: Vec<Value> = serde_json::from_str(&closed).unwrap();
        for pe in 0..3 {
            let own = || events.iter().filter(|event| event["pid"] == pe + 1);
            let count = |key: &str, value: &str| own().filter(|event| event[key] == value).count();
            assert_eq!(count("ph", "B"), count("ph", "E"));
            let counts = ["race", "put", "fence", "wait", "finalize"].map(|it| count("name", it));
            assert_eq!(counts, [1, 40, 1, 1, 1]);
            let put = &own().find(|event| event["name"] == "put").unwrap()["args"];
            assert_eq!(
                (&put["pe"], &put["bytes"]),
                (&((pe + 1) % 3).into(), &8.into())
            );
        }
    }
    play(&["none"], "RUSHMEM_TRACE=/nonesuch/trace").assert(1, &["/nonesuch/trace"]);
    play(&["none"], "RUSHMEM_TRACE=1").assert(1, &["expected the name of a file"]);
    play(&["none"], "RUSHMEM_TRACE=/dev/full").assert(1, &["No space left"]);
}
