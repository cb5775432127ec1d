//! The standard's environment variables.

use std::env;
use std::fmt::Display;
use std::io::{self, Write};

use rushmem::{Config, DeviceKind, Error, Job, SETTINGS, Setting, parse_size};

use crate::constants::{MAJOR_VERSION, MINOR_VERSION, VENDOR_STRING};

const SWITCHES: [(&str, &str); 3] = [
    (
        "SHMEM_VERSION",
        "If set, prints the library's version at the start",
    ),
    ("SHMEM_INFO", "If set, prints this list at the start"),
    (
        "SHMEM_DEBUG",
        "If set, each PE says how it started, and why an allocation failed",
    ),
];

/// The name and value of a variable, or else of its deprecated form.
fn read(name: &str) -> Option<(String, String)> {
    [name.to_owned(), name.replace("SHMEM_", "SMA_")]
        .into_iter()
        .find_map(|name| {
            Some((
                name.clone(),
                env::var_os(name)?.to_string_lossy().into_owned(),
            ))
        })
}

pub fn config() -> Result<Config, Error> {
    let config = Config::from_env()?.device(DeviceKind::Host);
    match read(Setting::SYMMETRIC_SIZE.name) {
        Some((name, value)) if name.starts_with("SMA_") && !value.trim().is_empty() => {
            let invalid = |reason: &str| Error::Setting {
                name: "SMA_SYMMETRIC_SIZE",
                value: value.clone(),
                reason: reason.to_owned(),
            };
            Ok(config.initial_heap(parse_size(&value).map_err(invalid)?))
        }
        _ => Ok(config),
    }
}

/// Prints what the variables ask for at the start.
pub fn announce(job: &Job) {
    let (wants_info, mut text) = (read("SHMEM_INFO").is_some(), String::new());
    if wants_info || read("SHMEM_VERSION").is_some() {
        text += &format!("{VENDOR_STRING}, OpenSHMEM {MAJOR_VERSION}.{MINOR_VERSION}\n");
    }
    if wants_info {
        let settings = SETTINGS.iter().map(|setting| (setting.name, setting.help));
        for (name, help) in SWITCHES.into_iter().chain(settings) {
            let value = env::var(name).map(|value| format!(" (now {value:?})"));
            text += &format!("  {name:<22}{help}{}\n", value.unwrap_or_default());
        }
    }
    if job.my_pe() == 0 {
        let _ = io::stdout().write_all(text.as_bytes());
    }
    let statics: usize = job.statics().iter().map(|segment| segment.bytes).sum();
    debug(job, &format_args!("{job}, {statics} bytes of variables"));
}

pub fn debug(job: &Job, message: &dyn Display) {
    if read("SHMEM_DEBUG").is_some() {
        let line = format!("rushmem: PE {}: {message}\n", job.my_pe());
        let _ = io::stderr().write_all(line.as_bytes());
    }
}
