//! Four programs on rushmem, each checked against a reference that needs no communication.

mod histogram;
mod jacobi;
mod moe;
mod table;
mod trials;

use std::env;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use rushmem::{Job, JobArgs, Launcher};
use serde_json::json;

/// Runs, verifies and times applications. One job runs several if `+` stands between them.
#[derive(Parser)]
struct Cli {
    #[command(flatten)]
    job: JobArgs,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    first: Application,
}

/// What follows a `+`.
#[derive(Parser)]
#[command(name = "+", no_binary_name = true)]
struct Next {
    #[command(subcommand)]
    application: Application,
}

#[derive(Subcommand)]
enum Application {
    /// Dispatch tokens to a mixture of experts, and combine the answers
    Moe(moe::Options),
    /// Solve Laplace's equation, exchanging halos inside the kernel
    Jacobi(jacobi::Options),
    /// Add to random words of a distributed table
    Table(table::Options),
    /// Count skewed keys in a distributed histogram
    Histogram(histogram::Options),
}

fn main() -> ExitCode {
    start().unwrap_or_else(|error| {
        rushmem::complain(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn start() -> Result<ExitCode> {
    let words = Vec::from_iter(env::args_os());
    let mut parts = words.split(|word| word == "+");
    let cli = Cli::parse_from(parts.next().unwrap_or_default());
    let mut applications = vec![cli.first];
    applications.extend(parts.map(|part| Next::parse_from(part).application));

    if !rushmem::launched() {
        let launcher = Launcher::this_program(cli.job.pes())?;
        return Ok(cli.job.launch(launcher)?.status.into());
    }
    cli.job.config()?.run(|job| {
        let mut all_right = true;
        for application in &applications {
            all_right &= run(job, application, cli.json)?;
        }
        // One PE's status is enough, and must not cut PE 0's output short.
        Ok(ExitCode::from(u8::from(!all_right && job.my_pe() == 0)))
    })
}

/// Prints the application's row, and returns whether its results were right.
fn run(job: &Job, application: &Application, as_json: bool) -> Result<bool> {
    let kernels = &job.load(rushmem::kernels!("application-kernels"))?;
    let (name, outcome) = match application {
        Application::Moe(options) => ("moe", moe::run(job, kernels, options)?),
        Application::Jacobi(options) => ("jacobi", jacobi::run(job, kernels, options)?),
        Application::Table(options) => ("table", table::run(job, kernels, options)?),
        Application::Histogram(options) => ("histogram", histogram::run(job, kernels, options)?),
    };
    let (micros, rounds, verified) = (outcome.micros, outcome.rounds, outcome.verified);
    let row = if as_json {
        json!({"name": name, "value": micros, "unit": "us", "rounds": rounds, "verified": verified})
            .to_string()
    } else {
        let verdict = if verified { "verified" } else { "WRONG" };
        format!("{name}: {rounds} rounds of {micros:.2} us, {verdict}")
    };
    if job.my_pe() == 0 {
        writeln!(io::stdout(), "{row}")?;
    }
    Ok(verified)
}
