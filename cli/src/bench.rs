//! `rushmem bench`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use rushmem::{DeviceKind, Job, JobArgs, Launcher, complain};
use rushmem_bench::{Benchmark, KERNELS, Options, Row};
use serde_json::{Value, json};

use crate::table;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to run [default: the five reference kernels]
    #[arg(value_name = "NAME", ignore_case = true)]
    names: Vec<Benchmark>,
    #[command(flatten)]
    job: JobArgs,
    /// Print one JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    options: Options,
    /// Write the embedded kernels as PTX, for --module with the transport ipc, and run nothing
    #[arg(long, value_name = "FILE")]
    save_ptx: Option<PathBuf>,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode> {
    if let Some(path) = &args.save_ptx {
        let ptx = KERNELS
            .image("ptx")
            .context("there is no PTX: build with `--features cuda`")?;
        fs::write(path, ptx).with_context(|| format!("cannot write {}", path.display()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let config = args.job.config()?;
    if !rushmem::launched() {
        // One message from here is better than one from each PE.
        config.resolve()?;
        return Ok(args
            .job
            .launch(Launcher::this_program(args.job.pes())?)?
            .status
            .into());
    }
    config.run(|job| {
        let wrong = run(job, args)?;
        // One PE's status is enough, and must not cut PE 0's output short.
        Ok(ExitCode::from(u8::from(wrong > 0 && job.my_pe() == 0)))
    })
}

/// Returns the number of wrong rows.
fn run(job: &Job, args: &Args) -> Result<usize> {
    let speaks = job.my_pe() == 0;
    let mut out: Box<dyn Write> = if speaks {
        Box::new(io::stdout())
    } else {
        Box::new(io::sink())
    };
    if !args.json {
        writeln!(out, "{job}")?;
    }
    for (maker, feature, is_built, file) in [
        ("NVIDIA", "cuda", cfg!(feature = "cuda"), "/dev/nvidiactl"),
        ("AMD", "hip", cfg!(feature = "hip"), "/dev/kfd"),
    ] {
        if speaks && !is_built && job.device() == DeviceKind::Sim && Path::new(file).exists() {
            complain(&format!(
                "this machine has an {maker} GPU; build with `--features {feature}` to use it"
            ));
        }
    }
    let (mut total, mut wrong) = (0, 0);
    for &benchmark in if args.names.is_empty() {
        &Benchmark::ALL[..]
    } else {
        &args.names
    } {
        if let Some(obstacle) = benchmark.obstacle(job).filter(|_| args.names.is_empty()) {
            if speaks {
                complain(&format!("skipping {}: {obstacle}", benchmark.name()));
            }
            continue;
        }
        let rows = measure(job, benchmark, &args.options)?;
        match args.json {
            true => rows
                .iter()
                .try_for_each(|row| writeln!(out, "{}", to_json(job, row)))?,
            false => write!(out, "\n{}", table::render(benchmark, &rows))?,
        }
        total += rows.len();
        wrong += rows.iter().filter(|row| row.failure.is_some()).count();
    }
    if !args.json {
        writeln!(out, "\n{} of {total} results verified", total - wrong)?;
    }
    Ok(wrong)
}

fn measure(job: &Job, benchmark: Benchmark, options: &Options) -> Result<Vec<Row>> {
    // The spinner draws only on a terminal.
    let progress = if job.my_pe() == 0 {
        ProgressBar::new_spinner()
    } else {
        ProgressBar::hidden()
    };
    progress.set_message(benchmark.name());
    if !progress.is_hidden() {
        progress.enable_steady_tick(Duration::from_millis(250));
    }
    let mut rows = Vec::new();
    let outcome = benchmark.run(job, options, &mut |row| {
        rows.push(row);
        progress.set_message(format!("{}: {} results", benchmark.name(), rows.len()));
    });
    progress.finish_and_clear();
    outcome?;
    Ok(rows)
}

fn to_json(job: &Job, row: &Row) -> Value {
    let mut object = json!({
        "name": row.benchmark.name(),
        "device": job.device().to_string(),
        "transport": job.transport(),
        "pes": job.n_pes(),
        "value": row.value,
        "unit": row.unit,
        "verified": row.failure.is_none(),
        "model": job.properties().model.as_str(),
    });
    for (name, value) in &row.parameters {
        object[name] = value.clone();
    }
    if let Some(failure) = &row.failure {
        object["failure"] = json!(failure);
    }
    object
}
