//! The `rushmem` program.

mod bench;
mod conform;
mod info;
mod table;

use std::ffi::OsString;
use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use rushmem::{JobArgs, Launcher, SETTINGS, complain};

/// SHMEM for CPUs and GPU kernels
#[derive(Parser)]
#[command(name = "rushmem", version, after_help = settings_help())]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a program as a job on this machine
    Run {
        #[command(flatten)]
        job: JobArgs,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Run, verify and time the reference kernels
    Bench(bench::Args),
    /// Check that a transport and a device keep the rules of SHMEM
    Conform(conform::Args),
    /// Show which devices and transports work here
    Info,
}

fn settings_help() -> String {
    let lines = SETTINGS
        .iter()
        .map(|s| format!("\n  {:21} {} [default: {}]", s.name, s.help, s.default));
    format!("Environment:{}", lines.collect::<String>())
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Run { job, command } => {
            let outcome = job.launch(Launcher::new(job.pes(), &command[0], &command[1..]));
            outcome
                .map(|outcome| outcome.status.into())
                .map_err(Into::into)
        }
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
