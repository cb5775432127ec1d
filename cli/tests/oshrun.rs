//! `oshrun`, and the output and binding that it shares with `rushmem run`.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use rushmem_tests::{Ended, Running, run, wait_for};
use rustix::process::{Pid, Signal, kill_process};

const OSHRUN: &str = env!("CARGO_BIN_EXE_oshrun");

fn job(pes: u32, script: &str) -> Command {
    let mut command = Command::new(OSHRUN);
    command.args(["-np", &pes.to_string(), "sh", "-c", script]);
    command
}

/// Runs `line` in a shell, where `job` stands for two PEs of `script`.
fn in_shell(line: &str, script: &str) -> Ended {
    let line = line.replace("job", r#""$OSHRUN" -n 2 sh -c "$SCRIPT""#);
    let directory = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    shell.args(["-c", &line]).current_dir(&directory);
    run(shell.envs([("OSHRUN", OSHRUN), ("SCRIPT", script), ("SHELL", "sh")]))
}

fn sorted(mut ended: Ended) -> Vec<String> {
    ended.assert(0, &[]);
    ended.output.sort();
    ended.output
}

#[test]
fn options_end_at_the_program() {
    let theirs = ["--", "-np", "5", "--help", "", "-n"];
    for ours in [
        "-n 1",
        "-np 1",
        "--np 1",
        "--oversubscribe --bind-to none -np 1",
    ] {
        let mut command = Command::new(OSHRUN);
        command.args(ours.split(' ')).arg("echo").args(theirs);
        assert_eq!(sorted(run(&mut command)), [theirs.join(" ")]);
    }
}

#[test]
fn lines_stay_whole_and_in_order_when_written_in_blocks() {
    let script = r#"seq -f "$RUSHMEM_PE %g" 50000; seq -f "$RUSHMEM_PE %g" 50000 >&2"#;
    let ended = run(&mut job(4, script));
    assert_eq!(ended.status, Some(0));
    for stream in [ended.output.join("\n"), ended.errors] {
        let mut counts = [0; 4];
        for line in stream.lines() {
            let pe: usize = line[..1].parse().unwrap();
            counts[pe] += 1;
            assert_eq!(line, format!("{pe} {}", counts[pe]));
        }
        assert_eq!(counts, [50000; 4]);
    }
}

#[test]
fn huge_lines_without_an_end_stay_apart() {
    let script = r"head -c 5000000 /dev/zero | tr '\0' $RUSHMEM_PE";
    let lines = sorted(run(&mut job(3, script)));
    assert!(lines == ["0", "1", "2"].map(|pe| pe.repeat(5_000_000)));
}

#[test]
fn binary_output_is_unchanged() {
    let script = r#"[ $RUSHMEM_PE = 0 ] || cat "$OSHRUN""#;
    in_shell(r#"job | cmp - "$OSHRUN""#, script).assert(0, &[]);
}

#[test]
fn last_words_keep_their_order_and_come_before_the_report() {
    let script = "[ $RUSHMEM_PE = 0 ] && exec sleep 600
                  echo a; echo b >&2; echo c; printf d >&2; kill -KILL $$";
    let ended = in_shell("job 2>&1", script);
    ended.assert(137, &[]);
    let report = "rushmem: PE 1 was killed by SIGKILL; ending the job";
    assert_eq!(ended.output, ["a", "b", "c", "d", report]);
}

#[test]
fn a_prompt_appears_before_its_answer_is_read() {
    let script = r#"[ $RUSHMEM_PE = 1 ] || { printf 'n? '; read n; echo "got $n"; }"#;
    let line = "mkfifo answer; job 0<>answer | { head -c 3; echo 7 >answer; cat; }";
    assert_eq!(sorted(in_shell(line, script)), ["n? got 7"]);
}

#[test]
fn pes_see_a_terminal_only_if_there_is_one() {
    let script = "[ -t 1 ] && [ -t 2 ] && stty size <&2 || echo none";
    assert_eq!(sorted(in_shell("job", script)), ["none"; 2]);
    let line = "script -qec 'stty rows 11 cols 77; job' /dev/null </dev/null";
    assert_eq!(sorted(in_shell(line, script)), ["11 77"; 2]);
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let ended = in_shell("{ job; echo $? >&2; } | head -1", "exec yes");
    assert_eq!((&*ended.output.concat(), &*ended.errors), ("y", "141\n"));
}

#[test]
fn output_that_cannot_be_written_fails_the_job() {
    in_shell("job >/dev/full", "echo a").assert(1, &["output: No space left"]);
}

#[test]
fn a_process_that_a_pe_leaves_behind_does_not_keep_the_job_alive() {
    let script = "while echo more >&2; do sleep 0.01; done & echo done";
    assert_eq!(sorted(run(&mut job(2, script))), ["done"; 2]);
}

#[test]
fn ctrl_c_reaches_the_pes_and_their_answer_is_passed_on() {
    let script = "trap 'printf bye; exit' INT; echo ready; while :; do sleep 0.01; done";
    // A shell that started the tests in the background has them ignore the signal.
    let mut command = Command::new("env");
    command.args(["--default-signal=INT", OSHRUN, "sh", "-c", script]);
    let job = Running::start(&mut command);
    assert_eq!([job.line(), job.line()], ["ready"; 2]);
    kill_process(Pid::from_raw(job.id() as i32).unwrap(), Signal::INT).unwrap();
    let ended = job.end();
    ended.assert(130, &["the launcher got SIGINT"]);
    assert_eq!(ended.output, ["bye"; 2]);
}

#[test]
fn a_stalled_reader_stalls_the_pes_and_not_a_signal() {
    let directory = tempfile::tempdir().unwrap();
    let line = r#"mkfifo unread; exec "$0" sh -c 'echo $$ >&2; exec yes' 2>&1 1<>unread"#;
    let mut shell = Command::new("sh");
    let job = Running::start(shell.args(["-c", line, OSHRUN]).current_dir(&directory));
    for pe in [job.line(), job.line()] {
        let stat = || fs::read_to_string(format!("/proc/{pe}/stat")).unwrap();
        wait_for("a PE to block", || stat().contains("(yes) S"));
    }
    kill_process(Pid::from_raw(job.id() as i32).unwrap(), Signal::TERM).unwrap();
    job.end().assert(143, &[]);
}

#[test]
fn pes_get_cpus_of_their_own_if_there_are_enough() {
    let masks = |options: &str| {
        let mut command = Command::new(OSHRUN);
        command.args(options.split(' '));
        let ended = run(command.args(["grep", "Cpus_allowed:", "/proc/self/status"]));
        BTreeSet::from_iter(sorted(ended))
    };
    let (all, cpus) = (masks("-n 1"), std::thread::available_parallelism().unwrap());
    assert_eq!(masks(&format!("-n {cpus}")).len(), cpus.get());
    assert_eq!(masks(&format!("-n {cpus} --bind-to none")), all);
    assert_eq!(masks(&format!("-n {}", cpus.get() + 1)), all);
}
