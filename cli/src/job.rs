//! The options that describe a job, and starting or joining one.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rushmem::{Config, DeviceKind, Error, Job, Launcher, Setting, TransportKind};

#[derive(clap::Args)]
pub(crate) struct JobArgs {
    /// The number of PEs
    #[arg(short = 'n', long, value_name = "N", default_value_t = 2)]
    pes: u32,
    /// Where kernels run and the heap lives: auto, host, sim or cuda
    #[arg(long, value_name = "D")]
    device: Option<DeviceKind>,
    /// How PEs reach each other: auto or ipc
    #[arg(long, value_name = "T")]
    transport: Option<TransportKind>,
    /// The simulator's wave size
    #[arg(long, value_parser = PossibleValuesParser::new(["32", "64"]).try_map(|s| s.parse::<u32>()))]
    wave: Option<u32>,
    /// The simulator's schedule: 0 is in order, and other seeds shuffle and split waves
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

/// One write, so that the lines of several PEs do not mix.
pub(crate) fn complain(reason: &str) {
    let _ = io::stderr().write_all(format!("rushmem: {reason}\n").as_bytes());
}

impl JobArgs {
    /// Starts a job with these options and waits for it.
    pub(crate) fn launch(
        &self,
        launcher: impl FnOnce(u32) -> Result<Launcher, Error>,
    ) -> Result<ExitCode> {
        let mut launcher = launcher(self.pes)?;
        for (setting, value) in self.settings() {
            launcher = launcher.setting(setting, value);
        }
        let outcome = launcher.run(|failure| complain(&format!("{failure}; ending the job")))?;
        Ok(outcome.status.into())
    }

    /// Runs `program` in each PE: of the job that this process is part of, or else of a new one.
    pub(crate) fn run_on_each_pe(
        &self,
        program: impl FnOnce(&Job) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let config = Config::from_env_with(&self.settings())?;
        if rushmem::launched() {
            return config.run(program);
        }
        // One message from here is better than one from each PE.
        config.check()?;
        self.launch(Launcher::this_program)
    }

    fn settings(&self) -> Vec<(Setting, String)> {
        let given = [
            (Setting::DEVICE, self.device.map(|value| value.to_string())),
            (
                Setting::TRANSPORT,
                self.transport.map(|value| value.to_string()),
            ),
            (Setting::SIM_WAVE, self.wave.map(|value| value.to_string())),
            (Setting::SIM_SEED, self.seed.map(|value| value.to_string())),
        ];
        given
            .into_iter()
            .filter_map(|(setting, value)| Some((setting, value?)))
            .collect()
    }
}

/// One line that says what a job runs on.
pub(crate) fn describe(job: &Job) -> String {
    let (device, model) = (job.device(), &job.properties().model);
    format!(
        "device {device} ({model}), transport {}, {} PEs",
        job.transport(),
        job.n_pes()
    )
}
