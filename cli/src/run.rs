//! The command line that `rushmem run` and `oshrun` share.

use std::env;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::Parser;
use clap::error::ErrorKind;
use rushmem::{Error, JobArgs, Launcher, SETTINGS};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArgs,
    /// Open MPI needs this for what is always allowed here
    #[arg(long, hide = true)]
    oversubscribe: bool,
    /// The same
    #[arg(long, hide = true)]
    allow_run_as_root: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Args {
    pub(crate) fn launcher(&self) -> Launcher {
        Launcher::new(self.job.pes(), &self.command[0], &self.command[1..])
    }

    pub(crate) fn launch(&self, launcher: Launcher) -> Result<ExitCode, Error> {
        Ok(self.job.launch(launcher)?.status.into())
    }
}

/// Parses the command line. Before the program it reads `-np` as `-n`, which clap cannot express.
pub(crate) fn parse<Cli: Parser>() -> Cli {
    let mut words = Vec::from_iter(env::args_os());
    let lacks_program = |start: &[OsString]| {
        Cli::try_parse_from(start).is_err_and(|error| {
            use ErrorKind::{DisplayHelpOnMissingArgumentOrSubcommand, MissingRequiredArgument};
            matches!(
                error.kind(),
                MissingRequiredArgument | DisplayHelpOnMissingArgumentOrSubcommand
            )
        })
    };
    if let Some(at) = words.iter().position(|word| word == "-np")
        && lacks_program(&words[..at])
    {
        words[at] = "-n".into();
    }
    Cli::parse_from(words)
}

pub(crate) fn settings_help() -> String {
    let lines = SETTINGS
        .iter()
        .map(|s| format!("\n  {:21} {} [default: {}]", s.name, s.help, s.default));
    format!("Environment:{}", lines.collect::<String>())
}
