//! Command-line options for programs that start their own job, as `rushmem bench` does.

use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::{Config, DeviceKind, Error, Launcher, Outcome, Setting, TransportKind};

/// The options that describe a job.
#[derive(Clone, Debug, clap::Args)]
pub struct JobArgs {
    /// The number of PEs
    #[arg(short = 'n', long, aliases = ["np", "n"], value_name = "N", default_value_t = 2)]
    pes: u32,
    /// With core, each PE gets its own share of the CPUs if there are enough
    #[arg(long, value_name = "B", default_value = "core", ignore_case = true)]
    bind_to: Binding,
    #[arg(long, value_name = "D", help = Setting::DEVICE.help)]
    device: Option<DeviceKind>,
    #[arg(long, value_name = "T", help = Setting::TRANSPORT.help)]
    transport: Option<TransportKind>,
    #[arg(long, help = Setting::SIM_WAVE.help)]
    #[arg(value_parser = PossibleValuesParser::new(["32", "64"]).try_map(|s| s.parse::<u32>()))]
    wave: Option<u32>,
    #[arg(long, value_name = "N", help = Setting::SEED.help)]
    seed: Option<u64>,
    /// A simulated lane that spins holds up the rest of its wave, as on AMD GPUs
    #[arg(long, alias = "lockstep")]
    lock_step: bool,
    /// Report races, mismatched collectives and deadlocks, and delay deliveries; --seed picks how
    #[arg(long)]
    check: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Binding {
    Core,
    None,
}

/// Prints a line about a failure in one write, so that the lines of several PEs do not mix.
#[doc(hidden)]
pub fn complain(reason: &str) {
    crate::fatal::say(reason);
}

impl JobArgs {
    /// The number of PEs asked for.
    pub fn pes(&self) -> u32 {
        self.pes
    }

    /// The environment's settings, with these options in their place.
    pub fn config(&self) -> Result<Config, Error> {
        Config::from_env_with(&self.settings())
    }

    /// Runs a job with these options, and prints what ends it if it fails.
    pub fn launch(&self, mut launcher: Launcher) -> Result<Outcome, Error> {
        for (setting, value) in self.settings() {
            launcher = launcher.setting(setting, value);
        }
        let launcher = launcher.bind(self.bind_to == Binding::Core);
        launcher.run(|failure| complain(&format!("{failure}; ending the job")))
    }

    fn settings(&self) -> Vec<(Setting, String)> {
        let given = [
            (Setting::DEVICE, self.device.map(|value| value.to_string())),
            (
                Setting::TRANSPORT,
                self.transport.map(|value| value.to_string()),
            ),
            (Setting::SIM_WAVE, self.wave.map(|value| value.to_string())),
            (Setting::SEED, self.seed.map(|value| value.to_string())),
            (Setting::CHECK, self.check.then(|| "1".into())),
            (Setting::SIM_LOCK_STEP, self.lock_step.then(|| "1".into())),
        ];
        given
            .into_iter()
            .filter_map(|(setting, value)| Some((setting, value?)))
            .collect()
    }
}
