//! What programs see when they run.

use std::path::Path;
use std::process::Command;

use rushmem_tests::{run, set};

use crate::tree::{build, job, succeed};

/// The checker stands in for a transport, and must have nothing to say.
const TRANSPORTS: [&str; 4] = [
    "RUSHMEM_CHECK=1",
    "RUSHMEM_TRANSPORT=ipc",
    "RUSHMEM_TRANSPORT=ucx",
    "RUSHMEM_TRANSPORT=libfabric",
];

fn passes_on_every_transport(pes: u32, program: &Path) {
    for transport in TRANSPORTS {
        succeed(set(&mut job(pes, program), transport));
    }
}

#[test]
fn generic_routines_work_on_every_type() {
    passes_on_every_transport(3, &build("types", "oshcc", &["-std=c11", "types.c"]));
}

#[test]
fn overloads_work_on_every_type() {
    succeed(&mut job(
        3,
        &build("overloads", "oshc++", &["-xc++", "types.c"]),
    ));
}

#[test]
fn teams_contexts_and_the_heap_work_in_each_of_several_starts() {
    passes_on_every_transport(3, &build("objects", "oshcc", &["objects.c"]));
}

#[test]
fn active_sets_work_whether_or_not_their_teams_are_kept() {
    let program = build("active-sets", "oshcc", &["active_sets.c"]);
    passes_on_every_transport(3, &program);
    // Enough for a second level in the tree through `pSync`.
    succeed(&mut job(11, &program));
}

#[test]
fn variables_are_symmetric_with_either_library() {
    // x86-64 needs this for more than 2 GiB of data, and other processors for more than 4.
    let model = if cfg!(target_arch = "x86_64") {
        "-mcmodel=medium"
    } else {
        "-mcmodel=small"
    };
    let arguments = ["statics.c", "-fPIE", "-pie", model, "-static-rushmem"];
    succeed(&mut job(2, &build("statics", "oshcc", &arguments[..4])));
    succeed(&mut job(2, &build("static-statics", "oshcc", &arguments)));
}

#[test]
fn a_mistake_ends_the_job_with_one_line() {
    let program = build("misuse", "oshcc", &["misuse.c"]);
    for (case, routine, reason) in [
        ("early", "long_p", "called before shmem_init"),
        ("late", "quiet", "called after shmem_finalize"),
        ("pe", "long_p", "PE 2 is out of range"),
        ("negative", "getmem", "PE -1 is out of range"),
        ("stack", "long_atomic_inc", "are not symmetric"),
        ("long", "long_put", "are not symmetric"),
        ("constant", "long_p", "are constant"),
        ("misaligned", "long_atomic_fetch", "needs a multiple of 8"),
        ("null", "putmem", "source is a null pointer"),
        ("stride", "long_iput", "dst is -2"),
        ("cmp", "long_wait_until", "cmp is 77"),
        ("signal", "putmem_signal", "sig_op is 77"),
        ("team", "team_sync", "has been destroyed"),
        ("context", "ctx_long_p", "its team has been destroyed"),
        ("invalid", "ctx_long_g", "SHMEM_CTX_INVALID"),
        ("root", "broadcastmem", "PE_root 5 is out of range"),
        ("overlap", "long_sum_reduce", "overlaps"),
        ("source", "broadcastmem", "source is a null pointer"),
        ("set", "barrier", "PE_size 1"),
        ("free", "free", "was not allocated"),
        ("unlock", "clear_lock", "not held"),
    ] {
        let ended = run(job(2, &program).arg(case));
        // Before the start a program cannot ask for its PE, so both make that mistake.
        let pe = if case == "early" { "" } else { "PE 1" };
        let start = format!("{pe}: shmem_{routine}: ");
        ended.assert(1, &[&start]);
        let mut reports = ended.errors.lines().filter(|line| line.contains(&start));
        assert!(reports.all(|line| line.contains(reason)), "{ended:#?}");
    }
    let mut unlaunched = Command::new(program);
    let early = set(unlaunched.arg("early"), "TORCHELASTIC_RUN_ID=x,RANK=5");
    run(early).assert(1, &["PE 5: shmem_long_p: "]);
}

#[test]
fn a_program_ends_well_without_finalizing() {
    let program = build("endings", "oshcc", &["endings.c"]);
    passes_on_every_transport(2, &program);
    for (way, status) in [("handler", 0), ("fail", 3), ("global", 4)] {
        run(job(2, &program).arg(way)).assert(status, &[]);
    }
    let stranded = ["PE 1 ", "without finalizing", "waits in a barrier"];
    run(job(2, &program).arg("early")).assert(1, &stranded);
}

#[test]
fn the_standard_variables_work_under_both_names() {
    let program = build("variables", "oshcc", &["endings.c"]);
    let with = |variables: &str| run(set(&mut job(2, &program), variables));
    for prefix in ["SHMEM", "SMA"] {
        let version = with(&format!("{prefix}_VERSION=1")).output;
        assert!(
            version.len() == 2 && version[0].ends_with("OpenSHMEM 1.6"),
            "{version:?}"
        );
        let info = with(&format!("{prefix}_INFO=")).output.concat();
        assert!(info.contains("SHMEM_SYMMETRIC_SIZE"), "{info}");
        with(&format!("{prefix}_DEBUG=1")).assert(0, &["PE 1: device host"]);
        let size = format!("{prefix}_SYMMETRIC_SIZE");
        with(&format!("{size}=abc")).assert(1, &[&size]);
    }
    with("SHMEM_SYMMETRIC_SIZE=3.1M,SMA_SYMMETRIC_SIZE=abc").assert(0, &[]);
}

#[test]
fn a_crash_loses_no_line_that_any_pe_has_printed() {
    let mut ended = run(&mut job(2, &build("crash", "oshcc", &["crash.c"])));
    ended.assert(137, &["PE 1 was killed by SIGKILL"]);
    ended.output.sort();
    assert_eq!(ended.output, ["after 0", "after 1", "before", "before"]);
}
