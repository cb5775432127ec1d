//! The environment variables that users can set.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::num::NonZeroU16;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

use crate::Error;

/// An environment variable. Surrounding spaces in its value do not matter, nor does case except in
/// a name, and an empty value counts as none.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// The variable's name.
    pub name: &'static str,
    /// The value when it is not set.
    pub default: &'static str,
    /// What it does.
    pub help: &'static str,
}

macro_rules! settings {
    ($($constant:ident: $name:literal = $default:literal, $help:literal;)*) => {
        impl Setting {$(
            #[doc = concat!("`", $name, "`")]
            pub const $constant: Self = Self { name: $name, default: $default, help: $help };
        )*}

        /// Every setting.
        pub const SETTINGS: &[Setting] = &[$(Setting::$constant),*];
    };
}

settings! {
    DEVICE: "RUSHMEM_DEVICE" = "auto", "Where kernels run and the heap lives: auto, host, sim, cuda or hip";
    TRANSPORT: "RUSHMEM_TRANSPORT" = "auto", "How PEs reach each other: auto, ipc, ucx, libfabric, ipc+ucx or ipc+libfabric";
    OPERATIONS: "RUSHMEM_OPERATIONS" = "auto", "What carries operations over a network: auto, the library's RMA and atomics (library), or batched messages (messages)";
    TIMEOUT: "RUSHMEM_TIMEOUT" = "60", "Seconds that a PE may take to join, or be out of reach on a network, before the job ends; 0 waits for ever";
    INTERFACE: "RUSHMEM_INTERFACE" = "auto", "The network interface, such as eth0, on which PEs of several machines meet";
    MEETING_PORT: "RUSHMEM_MEETING_PORT" = "auto", "The port on which PEs meet when torchrun spans machines; auto is the one after MASTER_PORT";
    LONG_WAIT: "RUSHMEM_LONG_WAIT" = "60", "Seconds after which a wait says what it waits for; with 0 it never does";
    LONG_WAIT_FATAL: "RUSHMEM_LONG_WAIT_FATAL" = "0", "With 1, such a wait ends the job";
    CHECK: "RUSHMEM_CHECK" = "0", "With 1, races, mismatched collectives and deadlocks are reported and end the job";
    TRACE: "RUSHMEM_TRACE" = "", "A file for a timeline of all operations, which Perfetto opens";
    SIM_WAVE: "RUSHMEM_SIM_WAVE" = "32", "The simulator's wave size: 32 or 64";
    SEED: "RUSHMEM_SEED" = "0", "The simulator's schedule: 0 is in order, and other seeds shuffle and split waves. It also seeds the checker's delays and the conformance suite";
    SIM_LOCK_STEP: "RUSHMEM_SIM_LOCK_STEP" = "0", "With 1, a simulated lane that spins holds up the rest of its wave, as on AMD GPUs";
    SIM_STAGING: "RUSHMEM_SIM_STAGING" = "0", "With 1, the network reaches the simulator's heap only through a kernel, as it does a GPU's";
    SYMMETRIC_SIZE: "SHMEM_SYMMETRIC_SIZE" = "0", "Heap to set up at the start, such as 512m or 1.5G; it grows on demand from there";
}

impl Setting {
    /// Its value in the environment without surrounding spaces, if it has one.
    #[doc(hidden)]
    pub fn given(self) -> Option<String> {
        let value = self.value(&[]).to_string_lossy().trim().to_owned();
        Some(value).filter(|text| !text.is_empty())
    }

    fn value(self, overrides: &[(Setting, String)]) -> OsString {
        match overrides.iter().rfind(|(it, _)| it.name == self.name) {
            Some((_, value)) => value.into(),
            None => env::var_os(self.name).unwrap_or_default(),
        }
    }

    /// A file's name need not be text, and its case matters.
    pub(crate) fn path(self, overrides: &[(Setting, String)]) -> Result<Option<PathBuf>, Error> {
        let value = self.value(overrides);
        let name = OsStr::from_bytes(value.as_bytes().trim_ascii());
        self.read(overrides, |text| match parse_switch(text) {
            Ok(true) => Err("expected the name of a file"),
            Ok(false) => Ok(None),
            Err(_) => Ok((!name.is_empty()).then(|| name.into())),
        })
    }

    pub(crate) fn read<T, E: Display>(
        self,
        overrides: &[(Setting, String)],
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, Error> {
        let value = self.value(overrides).to_string_lossy().into_owned();
        let text = Some(value.trim())
            .filter(|text| !text.is_empty())
            .unwrap_or(self.default);
        parse(text).map_err(|reason| Error::Setting {
            name: self.name,
            reason: reason.to_string(),
            value,
        })
    }
}

pub(crate) fn parse_switch(text: &str) -> Result<bool, &'static str> {
    match &*text.to_ascii_lowercase() {
        "0" | "no" | "off" | "false" => Ok(false),
        "1" | "yes" | "on" | "true" => Ok(true),
        _ => Err("expected 0 or 1"),
    }
}

pub(crate) fn parse_port(text: &str) -> Result<Option<u16>, &'static str> {
    let port = (!text.eq_ignore_ascii_case("auto")).then(|| text.parse().map(NonZeroU16::get));
    port.transpose()
        .map_err(|_| "expected auto or a port from 1 to 65535")
}

/// Reads a number of seconds, where 0 means no limit.
pub(crate) fn parse_timeout(text: &str) -> Result<Option<Duration>, &'static str> {
    let seconds = text.trim_end_matches(['s', 'S']).trim().parse().ok();
    seconds
        .and_then(|seconds| Duration::try_from_secs_f32(seconds).ok())
        .filter(|timeout| timeout.as_secs() <= u32::MAX.into())
        .map(|timeout| Some(timeout).filter(|timeout| !timeout.is_zero()))
        .ok_or("expected a number of seconds, such as 60 or 2.5")
}

/// Reads a number of bytes as OpenSHMEM writes it: a number, then perhaps `k`, `m`, `g` or `t` for
/// a power of 1024. Whatever follows that letter is ignored, and a fraction is rounded up.
///
/// ```
/// assert_eq!(rushmem::parse_size("64KiB"), Ok(65536));
/// ```
pub fn parse_size(text: &str) -> Result<usize, &'static str> {
    const UNITS: [char; 4] = ['k', 'm', 'g', 't'];
    let text = text.to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(UNITS).unwrap_or(text.len()));
    let power = UNITS
        .iter()
        .position(|&u| unit.starts_with(u))
        .map_or(0, |index| index + 1);
    match number
        .trim()
        .parse::<f64>()
        .map(|number| number * 1024_f64.powi(power as i32))
    {
        Ok(bytes) if bytes >= isize::MAX as f64 => Err("the size is too large"),
        Ok(bytes) if bytes >= 0.0 => Ok(bytes.ceil() as usize),
        _ => Err("expected a size such as 4096, 20m or 1.5G"),
    }
}

#[cfg(test)]
mod tests {
    use super::{Setting, parse_size};
    use crate::Config;

    #[test]
    fn a_file_and_a_port_can_be_overridden() {
        let given = [(Setting::TRACE, " T.json"), (Setting::MEETING_PORT, "7")];
        let config = Config::from_env_with(&given.map(|(it, value)| (it, value.into()))).unwrap();
        assert_eq!(
            (config.trace, config.meeting_port),
            (Some("T.json".into()), Some(7))
        );
    }

    #[test]
    fn sizes_as_people_type_them() {
        for (text, bytes) in [
            ("20m", 20_971_520),
            ("3.1M", 3_250_586),
            (".5m", 524_288),
            ("20kk", 20_480),
            ("0", 0),
            ("1e6", 1_000_000),
            (" 2 GiB\r", 2 << 30),
            ("1T", 1 << 40),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text:?}");
        }
        for text in ["abc", "-1", "", "m", "1,5G", "nan", "inf", "9e9t", "0x10"] {
            assert!(parse_size(text).is_err(), "{text:?}");
        }
    }
}
