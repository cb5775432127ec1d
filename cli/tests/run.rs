//! `rushmem run` and `rushmem info`.

use std::fs::{self, File};
use std::process::Command;

use rushmem_tests::hosts::Hosts;
use rushmem_tests::run;

fn rushmem(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rushmem"));
    command.args(arguments);
    command
}

#[test]
fn each_pe_gets_its_number_and_the_arguments_untouched() {
    let script = r#"echo "$RUSHMEM_PE/$RUSHMEM_PES $1 $2 $RUSHMEM_DEVICE""#;
    let mut ended = run(&mut rushmem(&[
        "run", "-n", "3", "--device", "Sim", "sh", "-c", script, "sh", "-n", "$(x) *",
    ]));
    ended.assert(0, &[]);
    ended.output.sort();
    assert_eq!(
        ended.output,
        [
            "0/3 -n $(x) * sim",
            "1/3 -n $(x) * sim",
            "2/3 -n $(x) * sim"
        ]
    );
}

#[test]
fn only_pe_0_reads_standard_input() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("input");
    fs::write(&path, "hello\n").unwrap();
    let mut job = rushmem(&["run", "sh", "-c", r#"echo "$RUSHMEM_PE:$(cat)""#]);
    let mut ended = run(job.stdin(File::open(path).unwrap()));
    ended.output.sort();
    assert_eq!(ended.output, ["0:hello", "1:"]);
}

#[test]
fn a_failing_pe_gives_the_job_its_status() {
    let script = r#"[ "$RUSHMEM_PE" = 1 ] && exit 9; exec sleep 600"#;
    run(&mut rushmem(&["run", "sh", "-c", script])).assert(9, &["PE 1 exited with status 9"]);
}

#[test]
fn a_missing_program_is_named() {
    run(&mut rushmem(&["run", "./no such program"]))
        .assert(1, &["cannot start ./no such program: No such file"]);
}

#[test]
fn bench_joins_the_job_that_started_it() {
    let program = env!("CARGO_BIN_EXE_rushmem");
    let ended = run(&mut rushmem(&[
        "run",
        "-n",
        "3",
        "--device",
        "host",
        program,
        "bench",
        "ping-pong",
    ]));
    ended.assert(0, &[]);
    assert_eq!(
        ended.output[0],
        "device host (host threads), transport ipc, 3 PEs"
    );
}

#[test]
fn info_says_what_works_and_what_would_be_used() {
    let hosts = Hosts::start();
    let info = |variables: &[(&str, &str)]| {
        let mut command = hosts.command(0, env!("CARGO_BIN_EXE_rushmem"));
        command.arg("info").env("RUSHMEM_DEVICE", "host");
        let ended = run(command.envs(variables.iter().copied()));
        ended.assert(0, &[]);
        ended.output.join("\n")
    };
    let text = info(&[]);
    for found in [
        "sim       yes",
        "ucx       yes",
        "libfabric yes",
        "pmix      yes",
    ] {
        assert!(text.contains(found), "{text}");
    }
    let choices = "A job would use device host and transport ipc.\n\
                   On several machines, `auto` would choose ipc+ucx.";
    assert!(text.ends_with(choices), "{text}");
    let text = info(&[("UCX_TLS", "rc_verbs")]);
    assert!(text.contains("ucx       no: "), "{text}");
    assert!(text.ends_with("would choose ipc+libfabric."), "{text}");
}

#[test]
fn a_gpu_that_was_asked_for_is_never_replaced_by_the_simulator() {
    let ended = run(rushmem(&["bench", "--device", "cuda"]).env("CUDA_VISIBLE_DEVICES", ""));
    ended.assert(1, &["cannot use `cuda`: "]);
    assert_eq!(
        (ended.errors.lines().count(), ended.output.len()),
        (1, 0),
        "{ended:?}"
    );
}

#[test]
fn an_ignored_hangup_stays_ignored() {
    let script = "kill -HUP $PPID $$; sleep 0.1; echo alive";
    let ended = run(Command::new("nohup")
        .arg(env!("CARGO_BIN_EXE_rushmem"))
        .args(["run", "sh", "-c", script]));
    ended.assert(0, &[]);
    assert_eq!(ended.output, ["alive", "alive"]);
}

#[test]
fn a_low_soft_limit_on_files_does_not_limit_the_pes() {
    let script = r#"ulimit -Sn 24; exec "$0" conform --only heap/refusals -n 30 --device host"#;
    // Only an ordinary user's descriptors count while they are on their way to another process.
    let mut user = Command::new("unshare");
    user.args(["--user", "--map-user=1000", "--map-group=1000", "sh", "-c"]);
    run(user.args([script, env!("CARGO_BIN_EXE_rushmem")])).assert(0, &[]);
}
