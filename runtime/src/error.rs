//! Why a call on the host failed.

use std::{fmt, io};

use rushmem_core::BackendError;

/// Why a call on the host failed. A call that all PEs make together fails on all of them.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An environment variable holds something that it cannot.
    #[error("{name}={value:?} is not valid: {reason}")]
    Setting {
        /// The variable.
        name: &'static str,
        /// What it holds.
        value: String,
        /// What is wrong with that.
        reason: String,
    },
    /// A device or transport cannot start.
    #[error("cannot use `{name}`: {reason}")]
    Unavailable {
        /// The backend.
        name: String,
        /// Why, and what would help.
        reason: String,
    },
    /// The heap cannot grow enough.
    #[error("cannot allocate {bytes} bytes of symmetric memory: {reason}")]
    OutOfMemory {
        /// The size asked for.
        bytes: usize,
        /// What ran out, and where.
        reason: String,
    },
    /// The PEs passed different arguments to a call that they make together.
    #[error("the PEs disagree on {what}: PE 0 has {first} and PE {pe} has {other}")]
    Mismatch {
        /// The argument.
        what: &'static str,
        /// PE 0's.
        first: String,
        /// The first PE that differs.
        pe: u32,
        /// That PE's.
        other: String,
    },
    /// An argument is outside what the call or the device allows.
    #[error("{0}")]
    Invalid(String),
    /// An operation was refused before it was queued.
    #[error(transparent)]
    Misuse(#[from] rushmem_core::fault::Fault),
    /// A team could not be made.
    #[error(transparent)]
    Team(#[from] rushmem_core::TeamError),
    /// This process could not find its job.
    #[error(transparent)]
    Start(#[from] rushmem_bootstrap::Error),
    /// The PEs could not meet.
    #[error(transparent)]
    Meeting(#[from] rushmem_ipc::Error),
    /// The device or transport failed.
    #[error(transparent)]
    Backend(Box<BackendError>),
    /// The operating system refused something.
    #[error("cannot {what}: {reason}")]
    System {
        /// What was tried.
        what: String,
        /// The refusal.
        reason: io::Error,
    },
}

impl Error {
    /// Turns the operating system's refusal to do `what` into an error.
    #[doc(hidden)]
    pub fn system(what: impl fmt::Display) -> impl FnOnce(io::Error) -> Self {
        move |reason| Self::System {
            what: what.to_string(),
            reason,
        }
    }

    /// Fails unless every PE's value, in PE order, equals the first.
    pub(crate) fn unless_equal<T: PartialEq + fmt::Display>(
        what: &'static str,
        values: impl IntoIterator<Item = T>,
    ) -> Result<(), Self> {
        let mut values = (0..).zip(values);
        let Some((_, first)) = values.next() else {
            return Ok(());
        };
        values
            .find(|(_, value)| *value != first)
            .map_or(Ok(()), |(pe, other)| {
                let (first, other) = (first.to_string(), other.to_string());
                Err(Self::Mismatch {
                    what,
                    first,
                    pe,
                    other,
                })
            })
    }
}

impl From<BackendError> for Error {
    fn from(error: BackendError) -> Self {
        Self::Backend(Box::new(error))
    }
}

/// `main` prints the errors that it returns with `Debug`, so that is the message too.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // In one piece, so that the messages of several PEs do not mix.
        f.write_str(&self.to_string())
    }
}
