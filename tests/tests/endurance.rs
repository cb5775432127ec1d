//! Jobs under signals, shortages and long load. `RUSHMEM_TEST_JOBS` and `RUSHMEM_TEST_SECONDS` make
//! these tests longer, and `RUSHMEM_TEST_GPU=cuda` moves the jobs that get signals to a GPU.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs, thread};

use fastrand::Rng;
use rushmem_tests::{Ended, Running, run, set, wait_for};
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

const LOAD: &str = env!("CARGO_BIN_EXE_load");
const TRANSPORTS: [&str; 3] = ["ipc", "ucx", "libfabric"];

fn number(variable: &str, default: u64) -> u64 {
    env::var(variable).map_or(default, |text| text.parse().unwrap())
}

fn on<'a>(command: &'a mut Command, transport: &str, device: &str) -> &'a mut Command {
    set(
        command,
        &format!("RUSHMEM_TRANSPORT={transport},RUSHMEM_DEVICE={device}"),
    )
}

#[track_caller]
fn assert_verified(ended: &Ended) {
    ended.assert(0, &[]);
    let verified = ended.output.iter().filter(|it| it.starts_with("verified "));
    assert_eq!(verified.count(), 3, "{ended:#?}");
}

/// The living processes that have `mark` in their environment.
fn marked(mark: &str) -> Vec<i32> {
    let ids = fs::read_dir("/proc").unwrap().flatten();
    let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    ids.filter(|id| has_mark(*id, mark)).collect()
}

fn has_mark(id: i32, mark: &str) -> bool {
    let variables = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
    let mut variables = variables.split(|&byte| byte == 0);
    variables.any(|variable| variable.strip_prefix(b"MARK=") == Some(mark.as_bytes()))
}

fn shared_files() -> BTreeSet<OsString> {
    let files = fs::read_dir("/dev/shm").unwrap().flatten();
    files.map(|file| file.file_name()).collect()
}

#[test]
fn a_signal_at_any_moment_leaves_no_hang_no_false_success_and_no_remains() {
    let (files, mut disturbed) = (shared_files(), 0);
    let jobs = number("RUSHMEM_TEST_JOBS", 18);
    let gpu = env::var("RUSHMEM_TEST_GPU").ok();
    let (devices, seconds, doublings) = match gpu.as_deref() {
        Some(gpu) => ([gpu; 2], 4.0, 4.0),
        None => (["host", "sim"], 0.6, 9.0),
    };
    for seed in 0..jobs {
        let (mut rng, mark) = (Rng::with_seed(seed), format!("{}-{seed}", process::id()));
        let (transport, device) = (TRANSPORTS[seed as usize % 3], devices[rng.usize(..2)]);
        let mut command = Command::new(LOAD);
        command
            .arg((seconds / 2.0_f32).to_string())
            .env("MARK", &mark);
        let job = Running::start(on(&mut command, transport, device));
        // As likely in each doubling of time, so that start-up gets its share.
        thread::sleep(Duration::from_secs_f32(
            seconds / 2_f32.powf(doublings * rng.f32()),
        ));
        let signals: &[Signal] = match rng.u8(..5) {
            0 => &[Signal::STOP, Signal::CONT],
            1 => &[Signal::STOP, Signal::KILL],
            2 => &[Signal::TERM],
            _ => &[Signal::KILL],
        };
        // MPS has the mark too, and must end by itself.
        let mut candidates = marked(&mark);
        candidates.retain(|id| {
            fs::read_link(format!("/proc/{id}/exe")).is_ok_and(|it| it.ends_with("load"))
        });
        // The descriptor keeps naming the process that had the mark, even if its id is used again.
        let victim = rng.choice(candidates).and_then(|id| {
            let handle = pidfd_open(Pid::from_raw(id)?, PidfdFlags::empty()).ok()?;
            has_mark(id, &mark).then_some((id as u32, handle))
        });
        for (&signal, (_, handle)) in signals.iter().zip(victim.iter().cycle()) {
            let _ = pidfd_send_signal(handle, signal);
            if signal == Signal::STOP {
                thread::sleep(Duration::from_millis(rng.u64(..200)));
            }
        }
        let hits_launcher = victim.is_some_and(|(id, _)| id == job.id());
        let ended = job.end();
        println!("job {seed} on {device} over {transport}, {signals:?}: {ended:?}");
        if ended.status == Some(0) || signals.contains(&Signal::CONT) {
            assert_verified(&ended);
        } else {
            disturbed += 1;
            assert!(hits_launcher || ended.errors.contains("launcher: PE "));
            assert!(!ended.errors.contains("panicked"));
        }
        wait_for("its processes to end", || marked(&mark).is_empty());
    }
    println!("{disturbed} of {jobs} jobs were ended");
    assert!(disturbed > jobs / 3);
    wait_for("new shared files to go", || {
        shared_files().is_subset(&files)
    });
}

#[test]
fn jobs_side_by_side_keep_their_results_right_and_their_memory_flat() {
    let seconds = number("RUSHMEM_TEST_SECONDS", 4);
    let start = |transport, settings| {
        let mut command = Command::new(LOAD);
        on(command.arg(seconds.to_string()), transport, "sim");
        (transport, Running::start(set(&mut command, settings)))
    };
    let plain = TRANSPORTS.map(|transport| start(transport, ""));
    let jobs = Vec::from_iter(plain.into_iter().chain([start("ipc", "RUSHMEM_CHECK=1")]));
    thread::sleep(Duration::from_secs(seconds));
    for (transport, job) in jobs {
        let ended = job.end();
        println!("{transport}: {ended:?}");
        assert_verified(&ended);
        for line in &ended.output {
            let kib = Vec::from_iter(line.split(' ').skip(2).map(|it| it.parse::<i64>().unwrap()));
            // libfabric's pools grow by 16 MiB at a time, and a short run may first need one late.
            assert!(kib[1] - kib[0] < 20 << 10, "{line}");
        }
    }
}

#[test]
fn a_shortage_is_named_or_does_not_matter() {
    let descriptors = (4..=40).step_by(2).map(|count| format!("--nofile={count}"));
    let memory = [32, 64, 128, 256, 512, 1024].map(|mib| format!("--as={}", mib << 20));
    let files = [0, 20].map(|mib| format!("--fsize={}", mib << 20));
    let (mut refused, mut passed) = (0, 0);
    for limit in descriptors.chain(memory).chain(files) {
        for transport in ["ipc", "ucx"] {
            let ended = run(on(
                Command::new("prlimit").args([&limit, LOAD, "0"]),
                transport,
                "host",
            ));
            println!("{limit} over {transport}: {ended:?}");
            if ended.status == Some(0) {
                assert_verified(&ended);
                passed += 1;
                continue;
            }
            let causes = [
                "open files",
                "ulimit",
                "allocate",
                "memory",
                "temporarily unavailable",
            ];
            // UCX logs to standard output.
            let said = ended.output.concat() + &ended.errors;
            assert!(causes.iter().any(|cause| said.contains(cause)));
            assert!(!ended.errors.contains("panicked"));
            refused += 1;
        }
    }
    assert!(refused > 4 && passed > 0);
}

#[test]
fn a_job_needs_no_privilege() {
    for transport in TRANSPORTS {
        let mut command = Command::new("unshare");
        command.args(["--user", "--map-user=1000", "--map-group=1000", LOAD, "0"]);
        assert_verified(&run(on(&mut command, transport, "sim")));
    }
}
