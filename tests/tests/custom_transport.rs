//! The example transport conforms.

use std::process::Command;

use rushmem_tests::run;

#[test]
fn the_example_passes_the_suite() {
    let ended = run(Command::new(env!("CARGO_BIN_EXE_custom-transport")).args([
        "-n",
        "3",
        "--device",
        "host",
        "--quick",
        "--deadline",
        "120",
    ]));
    ended.assert(0, &[]);
    assert!(ended.output[0].contains("transport sockets"), "{ended:?}");
    assert!(ended.output.len() > 50, "{ended:?}");
}
