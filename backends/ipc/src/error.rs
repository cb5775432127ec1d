//! Why the PEs could not meet or share memory.

use std::io;

/// Why the PEs could not meet or share memory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The socket to the launcher failed.
    #[error("cannot reach the job's launcher: {0}")]
    Socket(#[from] io::Error),
    /// The variable that names the job is damaged.
    #[error(
        "{} does not hold what `rushmem run` puts there: unset it",
        crate::Ticket::VARIABLE
    )]
    BadTicket,
    /// The launcher would not do what was asked.
    #[error("{0}")]
    Refused(String),
    /// A step that all PEs take together failed on one of them.
    #[error("PE {pe}: {reason}")]
    OnPe {
        /// The first PE that failed.
        pe: u32,
        /// Its reason.
        reason: String,
    },
}
