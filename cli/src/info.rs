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
        writeln!(out, "  {device:9} {found}")?;
    }
    writeln!(out, "\nTransports")?;
    let mut network = None;
    for transport in TransportKind::BACKENDS {
        let found = transport.probe(&config);
        if found.is_ok() && transport != TransportKind::Ipc {
            network.get_or_insert(transport);
        }
        let found = found.map_or_else(refusal, |found| format!("yes: {found}"));
        writeln!(out, "  {transport:9} {found}")?;
    }
    writeln!(out, "\nStart-up")?;
    for (name, found) in rushmem::describe_start_up() {
        writeln!(out, "  {name:9} {found}")?;
    }
    let (device, transport) = config.resolve()?;
    writeln!(
        out,
        "\nA job would use device {device} and transport {transport}."
    )?;
    match network {
        Some(network) => writeln!(
            out,
            "On several machines, `auto` would choose ipc+{network}."
        ),
        None => writeln!(
            out,
            "A job on several machines would find no network transport."
        ),
    }?;
    Ok(ExitCode::SUCCESS)
}
