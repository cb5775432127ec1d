//! Why a process could not join its job.

use std::fmt::Display;

/// Why a process could not join its job.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An environment variable holds something that it cannot.
    #[error("{name}={value:?} is not valid: {reason}")]
    Variable {
        /// The variable.
        name: &'static str,
        /// What it holds.
        value: String,
        /// What is wrong with that.
        reason: String,
    },
    /// The launcher or the operating system did not do its part.
    #[error("cannot {what}: {reason}")]
    Failed {
        /// What was tried.
        what: String,
        /// Why that failed, and what would help.
        reason: String,
    },
    /// The PEs knew where to meet, but could not.
    #[error(transparent)]
    Meeting(#[from] rushmem_ipc::Error),
}

impl Error {
    pub(crate) fn failed(what: impl Display, reason: impl Display) -> Self {
        Self::Failed {
            what: what.to_string(),
            reason: reason.to_string(),
        }
    }
}
