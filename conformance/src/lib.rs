//! Checks that a transport and a device give SHMEM's semantics.
//!
//! `rushmem conform` runs the suite on the built-in backends. For a transport of your own, make
//! this the whole of a program, which then takes the same options:
//!
//! ```no_run
//! # fn connect(site: &rushmem::Site) -> Result<impl rushmem::transport::Transport + use<>, rushmem::ConnectError> { Ok(site.ipc()) }
//! fn main() -> std::process::ExitCode {
//!     rushmem_conformance::main(|config| config.custom_transport("mine", connect))
//! }
//! ```

mod case;
mod cases;
mod reporter;
mod runner;
mod script;
mod supervisor;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use rushmem::{Config, Error, JobArgs, complain};

pub use rushmem_check::Scrambler;

/// Run the conformance suite
#[derive(Debug, Parser)]
#[command(args_override_self = true)]
pub struct Args {
    /// Run only the cases whose names contain this
    filter: Option<String>,
    #[command(flatten)]
    job: JobArgs,
    /// Run only the case of exactly this name
    #[arg(long, value_name = "NAME")]
    only: Option<String>,
    /// Make a tenth of the rounds in the cases that repeat one pattern many times
    #[arg(long)]
    quick: bool,
    /// Print the cases and their rules, and run none
    #[arg(long)]
    list: bool,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    /// Also write a JUnit XML report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Fail a case that takes longer
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    deadline: u32,
}

/// Runs the suite as the program's arguments say, on what `configure` makes of their settings.
pub fn main(configure: impl FnOnce(Config) -> Config) -> ExitCode {
    run(&Args::parse(), configure).unwrap_or_else(|error| {
        complain(&error.to_string());
        ExitCode::FAILURE
    })
}

/// Runs the suite, and succeeds if no case fails.
///
/// It starts the PEs as copies of this program, which must make the same call. In a process that a
/// launcher started, it joins that job instead, and then stops at the first case that ends the job.
pub fn run(args: &Args, configure: impl FnOnce(Config) -> Config) -> Result<ExitCode, Error> {
    let config = configure(args.job.config()?);
    let mut cases = cases::all(config.resolve()?.0, args.quick);
    let filter = args
        .filter
        .as_deref()
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    cases.retain(|case| {
        args.only
            .as_ref()
            .map_or(case.name.contains(&filter), |only| case.name == *only)
    });
    if cases.is_empty() {
        let wanted = args.only.as_ref().unwrap_or(&filter);
        return Err(Error::Invalid(format!(
            "no case on this device matches {wanted:?}; --list shows them"
        )));
    }
    let passed = if args.list {
        reporter::list(&cases).map(|()| true)?
    } else if rushmem::launched() {
        supervisor::run_as_pe(args, &config, &cases)?
    } else {
        supervisor::run_jobs(args, &cases)?
    };
    Ok(if passed {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
