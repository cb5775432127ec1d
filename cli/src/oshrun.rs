//! `oshrun`: `rushmem run` under the name that OpenSHMEM's users know.

mod run;

use std::process::ExitCode;

use clap::Parser;
use rushmem::{DeviceKind, Setting, complain};

/// Run an OpenSHMEM program as a job on this machine. -np is the same as -n
#[derive(Parser)]
#[command(name = "oshrun", version, after_help = run::settings_help())]
#[command(arg_required_else_help = true)]
struct Cli {
    #[command(flatten)]
    run: run::Args,
}

fn main() -> ExitCode {
    let Cli { run } = run::parse();
    let mut launcher = run.launcher();
    // Looking for GPUs to share would take far longer than the rest of the start.
    if Setting::DEVICE.given().is_none() {
        launcher = launcher.setting(Setting::DEVICE, DeviceKind::Host);
    }
    run.launch(launcher).unwrap_or_else(|error| {
        complain(&error.to_string());
        ExitCode::FAILURE
    })
}
