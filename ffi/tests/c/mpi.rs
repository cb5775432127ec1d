//! Programs that also use MPI, under that MPI's launcher.

use rushmem_tests::hosts::Hosts;
use rushmem_tests::run;

use crate::tree::{SCRATCH, STRICT, succeed, tool};

/// In the order of [`Hosts::launchers`].
pub const MPIS: [&str; 2] = ["openmpi", "mpich"];

/// Builds `with_mpi.c`, whose comment explains the steps, and runs it in every way.
fn works_with(mpi: usize) {
    let (hosts, program) = (Hosts::start(), SCRATCH.join(MPIS[mpi]));
    let mut compiler = tool("oshcc");
    compiler.env("RUSHMEM_CC", format!("mpicc.{}", MPIS[mpi]));
    succeed(
        compiler
            .args(STRICT)
            .args(["with_mpi.c", "-o"])
            .arg(&program),
    );
    let job = |steps: &str| run(hosts.launchers(&[2])[mpi].arg(&program).arg(steps));

    for steps in ["MSsm", "MSms", "SMsm", "SMms", "SsMm", "SMm"] {
        let ended = job(steps);
        ended.assert(0, &[]);
        let said = (ended.output.concat(), &*ended.errors);
        assert_eq!(said, ("done".repeat(2), ""), "{steps}");
    }
    for (steps, status) in [("MS0", 0), ("SM0", 0), ("MS7", 7)] {
        let ended = job(steps);
        ended.assert(status, &[]);
        let output = ended.output.concat();
        assert_eq!(output.matches("unflushed").count(), 2, "{ended:?}");
        // Open MPI remarks on any status but 0.
        assert!(status != 0 || ended.errors.is_empty(), "{ended:?}");
    }
}

#[test]
fn open_mpi_may_start_and_end_before_or_after() {
    works_with(0);
}

#[test]
fn mpich_may_start_and_end_before_or_after() {
    works_with(1);
}
