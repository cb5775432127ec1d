//! What the processes of a job hold, and how they end.

use std::fs;
use std::process::Command;

use rushmem_tests::{Running, wait_for};
use rustix::process::{Pid, Signal, kill_process};

/// A job whose PEs wait for good, and their process ids.
fn stuck_job() -> (Running, [u32; 2]) {
    let job = Running::start(Command::new(env!("CARGO_BIN_EXE_scenario")).arg("wait-for-good"));
    let mut lines = [job.line(), job.line()];
    lines.sort();
    (job, lines.map(|line| line[2..].parse().unwrap()))
}

fn kill(process: u32, signal: Signal) {
    kill_process(Pid::from_raw(process as i32).unwrap(), signal).unwrap();
}

fn is_gone(process: u32) -> bool {
    !fs::read_to_string(format!("/proc/{process}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

#[test]
fn a_killed_pe_is_named() {
    let (job, pes) = stuck_job();
    kill(pes[1], Signal::KILL);
    let ended = job.end();
    ended.assert(137, &["PE 1 was killed by SIGKILL"]);
    assert!(
        ended
            .errors
            .lines()
            .all(|line| line.starts_with("launcher: PE 1 ")),
        "{ended:?}"
    );
    assert!(is_gone(pes[0]));
}

#[test]
fn a_signal_to_the_launcher_ends_the_pes() {
    let (job, pes) = stuck_job();
    kill(job.id(), Signal::TERM);
    job.end().assert(143, &["the launcher got SIGTERM"]);
    assert!(pes.into_iter().all(is_gone));
}

#[test]
fn a_killed_launcher_takes_the_pes_with_it() {
    let (job, pes) = stuck_job();
    kill(job.id(), Signal::KILL);
    wait_for("the PEs to end", || pes.into_iter().all(is_gone));
}

#[test]
fn a_job_has_no_network_socket_and_no_named_file() {
    let (job, pes) = stuck_job();
    let tables = ["tcp", "tcp6", "udp", "udp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")));
    let network: Vec<&str> = tables
        .iter()
        .flatten()
        .flat_map(|t| t.lines().filter_map(|l| l.split_whitespace().nth(9)))
        .collect();
    let mut sockets = 0;
    for process in [job.id(), pes[0], pes[1]] {
        for descriptor in fs::read_dir(format!("/proc/{process}/fd")).unwrap() {
            let Ok(target) = fs::read_link(descriptor.unwrap().path()) else {
                continue;
            };
            if let Some(inode) = target.to_str().unwrap().strip_prefix("socket:[") {
                assert!(
                    !network.contains(&inode.trim_end_matches(']')),
                    "{target:?}"
                );
                sockets += 1;
            }
        }
        let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
        let named = |line: &&str| line.contains("/dev/shm/") && line.contains("rushmem");
        assert_eq!(maps.lines().find(named), None);
    }
    assert!(sockets >= 5, "the hub's socket and both ends of two links");
}

#[test]
fn an_idle_pe_stays_under_20_mib() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scenario"));
    let job = Running::start(command.arg("idle").env("RUSHMEM_DEVICE", "host"));
    let status = fs::read_to_string(format!("/proc/{}/status", &job.line()[2..])).unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmRSS"))
        .unwrap();
    let kib: u32 = line.split_whitespace().nth(1).unwrap().parse().unwrap();
    assert!(kib < 20 << 10, "{line}");
}

#[test]
fn a_hundred_jobs_with_a_pe_that_is_a_second_late_exit_cleanly() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_scenario"));
    command.arg("late-finalize").env("RUSHMEM_DEVICE", "host");
    for _ in 0..2 {
        let jobs: Vec<Running> = (0..50).map(|_| Running::start(&mut command)).collect();
        jobs.into_iter().for_each(|job| job.end().assert(0, &[]));
    }
}
