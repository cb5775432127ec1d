//! The `rushmem` program.

mod bench;
mod conform;
mod info;
mod run;
mod table;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rushmem::complain;

/// SHMEM for CPUs and GPU kernels
#[derive(Parser)]
#[command(name = "rushmem", version, after_help = run::settings_help())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program as a job on this machine
    Run(run::Args),
    /// Run, verify and time the reference kernels
    Bench(bench::Args),
    /// Check that a transport and a device keep the rules of SHMEM
    Conform(conform::Args),
    /// Show which devices and transports work here
    Info,
}

fn main() -> ExitCode {
    let result = match run::parse::<Cli>().command {
        Command::Run(args) => args.launch(args.launcher()).map_err(Into::into),
        Command::Bench(args) => bench::main(&args),
        Command::Conform(args) => conform::main(&args),
        Command::Info => info::main(),
    };
    result.unwrap_or_else(|error| {
        // The reader of a pipe, such as `head`, has had enough.
        if error
            .downcast_ref::<io::Error>()
            .is_none_or(|e| e.kind() != io::ErrorKind::BrokenPipe)
        {
            complain(&format!("{error:#}"));
        }
        ExitCode::FAILURE
    })
}
