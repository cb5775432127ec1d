//! Why the PEs could not meet or share memory.

use std::io::{self, ErrorKind};

/// Why the PEs could not meet or share memory.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused something, or a peer's data has the wrong form.
    #[error("cannot exchange set-up data: {0}")]
    Io(#[from] io::Error),
    /// The process that holds the hub does not answer.
    #[error("cannot reach {host}: {reason}")]
    Unreachable {
        /// That process.
        host: String,
        /// What the last attempt met with.
        reason: io::Error,
    },
    /// The variable that names the job is damaged.
    #[error(
        "{} does not hold what `rushmem run` puts there: unset it",
        crate::Ticket::VARIABLE
    )]
    BadTicket,
    /// The hub would not do what was asked.
    #[error("{0}")]
    Refused(String),
    /// The hub is gone, for this reason.
    #[error("{0}")]
    Ended(String),
    /// A step that all PEs take together failed on one of them.
    #[error("PE {pe}: {reason}")]
    OnPe {
        /// The first PE that failed.
        pe: u32,
        /// Its reason.
        reason: String,
    },
}

/// Names PEs, given in rising order, within one line.
///
/// ```
/// assert_eq!(rushmem_ipc::name_pes(&[3]), "PE 3");
/// assert_eq!(rushmem_ipc::name_pes(&[1, 4, 5, 6]), "PEs 1, 4-6");
/// ```
pub fn name_pes(pes: &[u32]) -> String {
    const MOST_RUNS: usize = 16;
    let mut runs = pes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let list = Vec::from_iter(runs.by_ref().take(MOST_RUNS)).join(", ");
    let plural = if pes.len() == 1 { "" } else { "s" };
    let more = runs.next().map_or("", |_| " and more");
    format!("PE{plural} {list}{more}")
}

pub(crate) fn describe_exit(who: &str, active: bool) -> String {
    match active {
        true => format!("{who} ended without finalizing"),
        false => format!("{who} has exited, and this step needs every PE"),
    }
}

/// Says what became of `who`, whose connection failed with `error`.
pub(crate) fn describe_loss(who: &str, active: bool, error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            describe_exit(who, active)
        }
        ErrorKind::TimedOut | ErrorKind::HostUnreachable | ErrorKind::NetworkUnreachable => {
            format!("{who} has been out of reach for longer than RUSHMEM_TIMEOUT allows")
        }
        _ => format!("the connection to {who} failed: {error}"),
    }
}
