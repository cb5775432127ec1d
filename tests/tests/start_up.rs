//! Jobs that `rushmem run` did not start. Whatever opens a port runs on hosts of its own.

use std::process::Command;
use std::time::{Duration, Instant};

use rushmem_tests::hosts::Hosts;
use rushmem_tests::{Ended, Running, run, set, wait_for};

const MEMBER: &str = env!("CARGO_BIN_EXE_member");

/// A PE as torchrun starts it, when `placement` gives the host of each.
fn under_torchrun(hosts: &Hosts, placement: &[usize], pe: usize, part: &str) -> Command {
    let mut command = hosts.under_torchrun(placement, pe, MEMBER);
    command.arg(part);
    command
}

/// Starts PE 0 last, as may happen.
fn torchrun(hosts: &Hosts, placement: &[usize], part: &str, variables: &str) -> Vec<Running> {
    let command = |pe| under_torchrun(hosts, placement, pe, part);
    let pes = (0..placement.len()).rev();
    let mut pes = Vec::from_iter(pes.map(|pe| Running::start(set(&mut command(pe), variables))));
    pes.reverse();
    pes
}

#[track_caller]
fn assert_lines(ends: impl IntoIterator<Item = Ended>, expected: &[impl AsRef<str>]) {
    let mut lines = Vec::new();
    for ended in ends {
        ended.assert(0, &[]);
        lines.extend(ended.output);
    }
    lines.sort();
    assert_eq!(lines, Vec::from_iter(expected.iter().map(AsRef::as_ref)));
}

fn ring_of(pes: u32) -> Vec<String> {
    Vec::from_iter((0..pes).map(|pe| format!("{pe} of {pes}, launched: true")))
}

#[track_caller]
fn assert_one_line(pe: Running, phrases: &[&str]) {
    let ended = pe.end();
    ended.assert(1, phrases);
    assert_eq!(ended.errors.lines().count(), 1, "{ended:?}");
}

#[test]
fn mpi_launchers_start_a_job_on_one_machine_without_an_interface() {
    let hosts = Hosts::start();
    for mut launcher in hosts.launchers(&[3]) {
        // Opening a port would fail on this.
        launcher.env("RUSHMEM_INTERFACE", "missing0");
        assert_lines([run(launcher.args([MEMBER, "ring"]))], &ring_of(3));
    }
}

#[test]
fn mpi_launchers_start_a_job_on_two_hosts() {
    let hosts = Hosts::start();
    for mut launcher in hosts.launchers(&[2, 2]) {
        let expected = [
            "0 among 0..2 at (0, 2)",
            "1 among 0..2 at (1, 2)",
            "2 among 2..4 at (0, 2)",
            "3 among 2..4 at (1, 2)",
        ];
        assert_lines([run(launcher.args([MEMBER, "link"]))], &expected);
    }
}

#[test]
fn a_global_exit_flushes_every_pe_and_gives_the_job_its_status() {
    let hosts = Hosts::start();
    for status in [0, 7] {
        let mut ours = Command::new(MEMBER);
        ours.arg("launch-global-exit");
        let mut launchers = vec![ours];
        for mut launcher in hosts.launchers(&[3]) {
            launcher.args([MEMBER, "global-exit"]);
            launchers.push(launcher);
        }
        for mut launcher in launchers {
            let ended = run(launcher.arg(status.to_string()));
            ended.assert(status, &[]);
            let output = ended.output.concat();
            assert_eq!(output.matches("unflushed").count(), 3, "{ended:?}");
            // Open MPI remarks on any status but 0.
            let is_open_mpi = ended.errors.contains("non-zero exit code");
            assert!(ended.errors.is_empty() || is_open_mpi, "{ended:?}");
        }
    }
}

#[test]
fn a_wrong_interface_is_named_with_the_right_ones() {
    let hosts = Hosts::start();
    let [_, mut launcher] = hosts.launchers(&[1, 1]);
    launcher.env("RUSHMEM_INTERFACE", "ib7");
    let reason =
        "PE 0: RUSHMEM_INTERFACE=\"ib7\" is not valid: the interfaces with an address are eth0, lo";
    run(launcher.args([MEMBER, "link"])).assert(1, &[reason]);
}

#[test]
fn a_pe_that_exits_before_init_is_named_under_pmi() {
    let hosts = Hosts::start();
    let [_, mut launcher] = hosts.launchers(&[3]);
    set(&mut launcher, "MEMBER_ABSENT=1,RUSHMEM_TIMEOUT=5");
    let ended = run(launcher.args([MEMBER, "ring"]));
    assert_ne!(ended.status, Some(0));
    assert!(ended.errors.contains("has not seen PE 1\n"), "{ended:?}");
}

#[test]
fn torchrun_on_one_machine_opens_no_port() {
    let hosts = Hosts::start();
    let start = |pe| Running::start(&mut under_torchrun(&hosts, &[0, 0], pe, "ring"));
    let first = start(0);
    let sockets = format!("/proc/{}/net/unix", first.id());
    wait_for("PE 0 to listen", || {
        std::fs::read_to_string(&sockets).is_ok_and(|all| all.contains("torchrun-0-29501"))
    });
    assert_eq!(hosts.listeners(0), [""; 0]);
    assert_lines([start(1).end(), first.end()], &ring_of(2));
}

#[test]
fn torchrun_on_two_hosts_opens_one_port_for_holders_of_the_secret_until_all_are_in() {
    let hosts = Hosts::start();
    let start = |pe, secret| {
        let mut command = under_torchrun(&hosts, &[0, 1, 0], pe, "idle-link");
        Running::start(command.env("RUSHMEM_SECRET", secret))
    };
    let first = start(0, "sesame");
    assert_one_line(start(1, "Sesame"), &["not part of the job"]);
    assert_eq!(hosts.listeners(0), ["10.0.0.1:29501"]);
    let pes = [first, start(1, " sesame\r\n"), start(2, "sesame")];
    let expected = [
        "0 among 0..1 at (0, 2)",
        "1 among 1..2 at (0, 1)",
        "2 among 2..3 at (1, 2)",
    ];
    assert_eq!(pes.each_ref().map(Running::line), expected);
    assert_eq!([hosts.listeners(0), hosts.listeners(1)], [[""; 0]; 2]);
}

#[test]
fn a_killed_pe_is_named_by_every_other() {
    let hosts = Hosts::start();
    for (placement, part) in [([0, 0, 0, 0], "idle"), ([0, 0, 1, 1], "idle-link")] {
        for victim in [0, 2] {
            let mut pes = torchrun(&hosts, &placement, part, "");
            pes.iter().for_each(|pe| drop(pe.line()));
            pes.remove(victim);
            for pe in pes {
                assert_one_line(pe, &[&format!(": PE {victim} "), "without finalizing"]);
            }
        }
    }
}

#[test]
fn a_cut_link_ends_both_sides_and_an_idle_one_does_not() {
    const TIMEOUT: Duration = Duration::from_secs(5);
    let hosts = Hosts::start();
    let timeout = format!("RUSHMEM_TIMEOUT={}", TIMEOUT.as_secs());
    let pes = torchrun(&hosts, &[0, 0, 1], "idle-link", &timeout);
    pes.iter().for_each(|pe| drop(pe.line()));
    std::thread::sleep(TIMEOUT + Duration::from_secs(2));
    let cut = Instant::now();
    hosts.cut();
    let peers = ["PE 2 at 10.0.0.2", "PE 2 at 10.0.0.2", "PE 0 at 10.0.0.1"];
    for (pe, peer) in pes.into_iter().zip(peers) {
        assert_one_line(pe, &[peer, "out of reach", "RUSHMEM_TIMEOUT"]);
    }
    // The last answer to a probe came up to a second before the cut.
    let waited = cut.elapsed();
    assert!((TIMEOUT / 2..TIMEOUT * 4).contains(&waited), "{waited:?}");
}

#[test]
fn a_unique_id_admits_only_its_holders() {
    let hosts = Hosts::start();
    let start =
        |variables: &str| Running::start(set(hosts.command(0, MEMBER).arg("ring"), variables));
    let first = start("MEMBER=0 3");
    let id = first.line();
    assert!(id.contains("@10.0.0.1:"), "{id}");

    let forged = id.replacen(':', ":0", 1);
    for (place, id, reason) in [
        ("1 3", &*forged, "not part of the job"),
        ("1 3", &id[..30], "not a unique id"),
        ("1 4", &id, "PE 1 counts 4 PEs but PE 0 counts 3"),
        ("3 3", &id, "a job of 3 PEs has no PE 3"),
        ("0 3", &id, "PE 0 must be the process that made"),
    ] {
        assert_one_line(start(&format!("MEMBER={place},MEMBER_ID={id}")), &[reason]);
    }
    let others = [1, 2].map(|pe| start(&format!("MEMBER={pe} 3,MEMBER_ID= {id}\r\n")));
    let pes = others.into_iter().chain([first]);
    assert_lines(pes.map(Running::end), &ring_of(3));
}

#[test]
fn a_batch_script_or_a_shell_is_a_job_of_one() {
    for variables in [
        "SLURM_JOB_ID=7,SLURM_NTASKS=4,SLURM_PROCID=0",
        "SLURM_STEP_NUM_TASKS=1,SLURM_PROCID=0",
        "SLURM_STEP_NUM_TASKS=4,SLURM_PROCID=0,SLURM_PTY_PORT=4000",
        "WORLD_SIZE=8,MASTER_ADDR=localhost,MASTER_PORT=29500",
        "RANK=3",
        "RUSHMEM_JOB=,PMI_FD= ,PMIX_NAMESPACE=",
    ] {
        let ended = run(set(Command::new(MEMBER).arg("ring"), variables));
        assert_lines([ended], &["0 of 1, launched: false"]);
    }
}

#[test]
fn rushmem_run_wins_inside_another_launchers_job() {
    let variables = "PMI_FD=9,PMIX_NAMESPACE=job,SLURM_STEP_NUM_TASKS=4,RANK=5,WORLD_SIZE=8,\
                     TORCHELASTIC_RUN_ID=none,RUSHMEM_DEVICE=host";
    let ended = run(set(Command::new(MEMBER).arg("launch-ring"), variables));
    assert_lines([ended], &ring_of(2));
}

#[test]
fn variables_are_read_as_people_type_them() {
    let hosts = Hosts::start();
    let variables = "WORLD_SIZE= 2\r\n,MASTER_ADDR=LocalHost ,MASTER_PORT=\t65535\r";
    let pes = ["00", " +1\n"].map(|rank| {
        let mut command = hosts.command(0, MEMBER);
        Running::start(set(command.arg("ring").env("RANK", rank), variables))
    });
    assert_lines(pes.map(Running::end), &ring_of(2));
}

#[test]
fn a_start_that_cannot_work_names_the_cause() {
    let hosts = Hosts::start();
    let check = |command: &mut Command, variables, cause| {
        assert_one_line(Running::start(set(command, variables)), &[cause]);
    };
    for (variables, cause) in [
        ("SLURM_STEP_NUM_TASKS=4", "add --mpi=pmi2 or --mpi=pmix"),
        ("PMI_RANK=0,PMI_SIZE=2", "sets no PMI_FD"),
        ("PMI_FD=seven", "PMI_FD=\"seven\" is not valid"),
        ("PMI_FD=1", "not an open socket"),
        ("PMI_FD=777", "not an open socket"),
        ("PMIX_NAMESPACE=gone,PMIX_RANK=0", "PMIx_Init failed"),
    ] {
        check(hosts.command(0, MEMBER).arg("ring"), variables, cause);
    }
    let too_long = format!("RUSHMEM_SECRET={}", "x".repeat(2000));
    for (variables, cause) in [
        (
            "RANK=2",
            "RANK=\"2\" is not valid: expected a number from 0",
        ),
        ("WORLD_SIZE=0", "WORLD_SIZE=\"0\""),
        ("WORLD_SIZE=4000000000", "WORLD_SIZE=\"4000000000\""),
        ("LOCAL_WORLD_SIZE=3", "LOCAL_WORLD_SIZE=\"3\""),
        ("MASTER_PORT=70000", "MASTER_PORT=\"70000\""),
        ("MASTER_ADDR=", "MASTER_ADDR=\"\""),
        ("MASTER_ADDR=0.0.0.0", "MASTER_ADDR=\"0.0.0.0\""),
        ("RUSHMEM_MEETING_PORT=0", "RUSHMEM_MEETING_PORT=\"0\""),
        (&too_long, "RUSHMEM_SECRET: it must be shorter"),
        (
            "RUSHMEM_TIMEOUT=0.2,RUSHMEM_MEETING_PORT=4000",
            "cannot reach PE 0 at 10.0.0.1:4000: no answer within 0.2 s",
        ),
    ] {
        let mut command = under_torchrun(&hosts, &[0, 1], 1, "ring");
        check(&mut command, variables, cause);
    }
}
