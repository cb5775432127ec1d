//! The checker on unchanged C programs.

use std::path::Path;

use rushmem_tests::{Ended, run};

use crate::tree::{build, job};

fn checked(program: &Path, arguments: &[&str]) -> Ended {
    run(job(2, program).env("RUSHMEM_CHECK", "1").args(arguments))
}

#[test]
fn mistakes_are_caught_with_their_lines() {
    let program = build("races", "oshcc", &["-g", "-O1", "races.c"]);
    for (case, status, phrases) in [
        ("delay", 9, ["with seed 0", "data[0] == round"]),
        (
            "get",
            1,
            ["races.c:29 (shmem_long_put)", "in static variables"],
        ),
        (
            "source",
            1,
            [
                "was changed or freed before",
                "races.c:34 (shmem_long_put_nbi)",
            ],
        ),
        ("dest", 9, ["with seed 0", "local[0] == 0"]),
        (
            "result",
            1,
            ["the result of a non-blocking atomic", "races.c:46"],
        ),
        ("end", 1, ["past the end", "races.c:13 (shmem_calloc)"]),
        ("count", 1, ["differ in the count", "races.c:49"]),
        (
            "wait",
            1,
            ["races.c:50 (shmem_long_wait_until)", "to be == 3; it is 0"],
        ),
        ("freed", 1, ["was changed or freed", "(shmem_getmem_nbi)"]),
        ("pointer", 1, ["races.c:53", "races.c:60"]),
    ] {
        checked(&program, &[case]).assert(status, &phrases);
        checked(&program, &[case, "mended"]).assert(0, &[]);
    }
    let linked = build(
        "static-races",
        "oshcc",
        &["-g", "races.c", "-static-rushmem"],
    );
    checked(&linked, &["get"]).assert(1, &["races.c:29 (shmem_long_put)"]);
}
