//! `rushmem info`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use rushmem::{Config, DeviceKind, Error, TransportKind};

pub(crate) fn main() -> Result<ExitCode> {
    let (config, mut out) = (Config::from_env()?, io::stdout().lock());
    let refusal = |error| match error {
        Error::Unavailable { reason, .. } => format!("no: {reason}"),
        other => format!("no: {other}"),
    };
    writeln!(out, "rushmem {}\n\nDevices", env!("CARGO_PKG_VERSION"))?;
    for &device in DeviceKind::all() {
        let found = device
            .probe(&config)
            .map_or_else(refusal, |found| format!("yes: {}", found.model));
        writeln!(out, "  {device:6} {found}")?;
    }
    writeln!(out, "\nTransports")?;
    for &transport in TransportKind::all() {
        writeln!(
            out,
            "  {transport:6} {}",
            transport.probe().map_or_else(refusal, |_| "yes".to_owned())
        )?;
    }
    let (device, transport) = config.check()?;
    writeln!(
        out,
        "\nA job would use device {device} and transport {transport}."
    )?;
    Ok(ExitCode::SUCCESS)
}
