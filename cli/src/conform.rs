//! `rushmem conform`.

use std::process::ExitCode;

use anyhow::Result;
use rushmem_conformance::Scrambler;

#[derive(clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    #[command(flatten)]
    suite: rushmem_conformance::Args,
    /// Hide the mapped heaps, and delay and reorder whatever may be; --seed picks the order
    #[arg(long)]
    scramble: bool,
}

pub(crate) fn main(args: &Args) -> Result<ExitCode> {
    Ok(rushmem_conformance::run(&args.suite, |config| {
        if !args.scramble {
            return config;
        }
        let seed = config.seed();
        config.custom_transport("scrambled ipc", move |site| {
            Ok(Scrambler::new(
                site.ipc(),
                seed << 16 ^ u64::from(site.my_pe()),
            ))
        })
    })?)
}
