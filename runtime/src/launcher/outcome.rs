//! How a job ended, as a status and in words.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use signal_hook::low_level::signal_name;

/// How a job ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    /// 0, or the status of the first failing PE or of a global exit, or 128 plus a signal's number.
    pub status: u8,
    /// What ended the job, if it failed.
    pub failure: Option<String>,
    /// Whether that was a signal to the launcher, such as Ctrl-C.
    pub interrupted: bool,
}

impl Outcome {
    pub(super) fn failed(status: u8, failure: String) -> Self {
        Self {
            status,
            failure: Some(failure),
            interrupted: false,
        }
    }

    pub(super) fn of_interruption(number: i32) -> Self {
        Self {
            interrupted: true,
            ..Self::of_signal("the launcher got", number)
        }
    }

    pub(super) fn of_lost_output(error: &io::Error) -> Self {
        Self::failed(1, format!("cannot write the job's output: {error}"))
    }

    fn of_signal(subject: &str, number: i32) -> Self {
        let name = signal_name(number).map_or_else(|| format!("signal {number}"), str::to_owned);
        Self::failed(128 + number as u8, format!("{subject} {name}"))
    }

    pub(super) fn of_exit(pe: u32, status: ExitStatus, active: bool) -> Option<Self> {
        match (status.signal(), status.code().unwrap_or(1)) {
            (Some(number), _) => Some(Self::of_signal(&format!("PE {pe} was killed by"), number)),
            (None, 0) => {
                active.then(|| Self::failed(1, format!("PE {pe} exited without finalizing")))
            }
            (None, code) => Some(Self::failed(
                code as u8,
                format!("PE {pe} exited with status {code}"),
            )),
        }
    }
}
