//! Global and static variables are symmetric, over every transport.

use std::process::Command;

use rushmem_tests::run;

#[test]
fn statics_are_symmetric_untouched_and_safe_from_children() {
    for (transport, operations) in [("ipc", "auto"), ("ucx", "auto"), ("libfabric", "library")] {
        // One of the children is meant to crash, and must leave no core file.
        let mut command = Command::new("sh");
        command.args([
            "-c",
            "ulimit -c 0; exec \"$0\"",
            env!("CARGO_BIN_EXE_statics"),
        ]);
        command.env("RUSHMEM_TRANSPORT", transport);
        run(command.env("RUSHMEM_OPERATIONS", operations)).assert(0, &[]);
    }
}
