//! What users can vary.

use std::path::PathBuf;

use clap::value_parser;

use crate::operations::MOST_BYTES;

/// Overrides of each benchmark's defaults, which depend on the device.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// Workgroups (blocks) in the grid
    #[arg(long, visible_alias = "blocks", value_name = "N", value_parser = value_parser!(u32).range(1..=1 << 20))]
    pub workgroups: Option<u32>,
    /// Threads in a workgroup
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    pub threads: Option<u32>,
    /// Timed rounds
    #[arg(long = "loop", value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    pub timed: Option<u32>,
    /// Warm-up rounds
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=1_000_000_000))]
    pub skip: Option<u32>,
    /// Launches for each row, which reports their median [default: 5 on a GPU, else 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=10_000))]
    pub trials: Option<u32>,
    /// The largest buffer, up to 64m [default: 64k for atomic-bw and for operations on the
    /// simulator, else 64m]
    #[arg(long, value_name = "SIZE", value_parser = buffer_size)]
    pub max_size: Option<usize>,
    /// atomic-bw: complete each fetching atomic before the next, which NVSHMEM does not
    #[arg(long)]
    pub ordered: bool,
    /// Launch the kernels by name from this PTX or cubin, not from the program
    #[arg(long, value_name = "FILE")]
    pub module: Option<PathBuf>,
}

fn buffer_size(text: &str) -> Result<usize, &'static str> {
    let bytes = rushmem::parse_size(text)?;
    (8..=MOST_BYTES)
        .contains(&bytes)
        .then_some(bytes)
        .ok_or("expected 8 bytes to 64m")
}
