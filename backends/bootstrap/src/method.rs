//! The ways in which a job starts, and which of them applies.

use std::fmt;
use std::time::Duration;

use rushmem_ipc::{Invitation, Link, Meeting, Role, Ticket};

use crate::pmi::Pmi;
use crate::pmix::Pmix;
use crate::variable::Variable;
use crate::{Error, exchange, machine, pmi, torchrun};

const TICKET: Variable = Variable(Ticket::VARIABLE);

/// The user's choices for start-up.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// How long a PE may take to join, and how long it may then be out of reach.
    pub timeout: Option<Duration>,
    /// Where PE 0 listens if the job spans machines.
    pub interface: Option<String>,
    /// The port for a job that torchrun spreads over machines.
    pub meeting_port: Option<u16>,
}

impl Options {
    /// Meets the other holders of `invitation`.
    pub fn meet(&self, role: Role, pes: u32, invitation: Invitation) -> Result<Link, Error> {
        let meeting = Meeting {
            role,
            pes,
            invitation,
            machine: machine::identity()?,
            timeout: self.timeout,
        };
        Ok(meeting.attend()?)
    }
}

/// How this process finds the other PEs of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Method {
    /// There are none.
    Alone,
    /// Through `rushmem run`.
    Launcher,
    /// From the variables that torchrun sets.
    Torchrun,
    /// Through PMIx, as under Open MPI's `mpirun` and `srun --mpi=pmix`.
    Pmix,
    /// Through PMI-1, as under MPICH's `mpiexec` and `srun --mpi=pmi2`.
    Pmi,
    /// It cannot: a launcher started several processes and offers them none of the above.
    Unsupported {
        /// What to do instead.
        remedy: &'static str,
    },
}

impl Method {
    /// Reads the environment. Where launchers are nested, the one that is usually innermost wins.
    pub fn detect() -> Self {
        let is_set = |name| Variable(name).is_set();
        let several = |name| Variable(name).number(2..=u32::MAX).is_ok();
        // Open MPI's daemons pass on the PMI_FD that srun gave them.
        let has_pmi = pmi::DESCRIPTOR.is_set() && !is_set("OMPI_COMM_WORLD_RANK");
        if TICKET.is_set() {
            Self::Launcher
        } else if torchrun::started_this_process() {
            Self::Torchrun
        } else if has_pmi {
            Self::Pmi
        } else if is_set("PMIX_NAMESPACE") {
            Self::Pmix
        } else if torchrun::is_imitated() {
            Self::Torchrun
        } else if is_set("PMI_PORT") || several("PMI_SIZE") {
            let remedy = "the launcher sets no PMI_FD: have it use PMIx or a PMI descriptor";
            Self::Unsupported { remedy }
        } else if several("SLURM_STEP_NUM_TASKS") && !is_set("SLURM_PTY_PORT") {
            // A batch script has no step, and `srun --pty` is an interactive shell.
            let remedy = "srun gave its tasks no way to meet: add --mpi=pmi2 or --mpi=pmix";
            Self::Unsupported { remedy }
        } else {
            Self::Alone
        }
    }

    /// The number that this process would get, for a message from one that has not joined.
    pub fn expected_pe(self) -> u32 {
        let number = |name| Variable(name).number(0..=u32::MAX).ok();
        let pe = match self {
            Self::Launcher => {
                (TICKET.text()).and_then(|text| Some(text.parse::<Ticket>().ok()?.pe()))
            }
            Self::Torchrun => number("RANK"),
            Self::Pmix => number("PMIX_RANK"),
            Self::Pmi => number("PMI_RANK"),
            Self::Alone | Self::Unsupported { .. } => None,
        };
        pe.unwrap_or(0)
    }

    /// Joins the job, as all its PEs must. A process does so once.
    pub fn connect(self, options: &Options) -> Result<Link, Error> {
        match self {
            Self::Alone => Ok(Link::alone()),
            Self::Launcher => Ok(Link::connect(TICKET.text().unwrap_or_default().parse()?)?),
            Self::Torchrun => torchrun::connect(options),
            Self::Pmix => exchange::connect::<Pmix>(options),
            Self::Pmi => exchange::connect::<Pmi>(options),
            Self::Unsupported { remedy } => Err(Error::failed("join the job", remedy)),
        }
    }
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Alone => f.write_str("no launcher, so a job of one PE"),
            Self::Launcher => f.write_str("rushmem run"),
            Self::Torchrun => f.write_str("torchrun's variables"),
            Self::Pmix => f.write_str("PMIx"),
            Self::Pmi => f.write_str("PMI-1"),
            Self::Unsupported { remedy } => write!(f, "none, because {remedy}"),
        }
    }
}
