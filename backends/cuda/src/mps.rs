//! A private server of NVIDIA's Multi-Process Service.
//!
//! Without one, processes that share a GPU take turns of milliseconds, and a round trip between two
//! of them is thousands of times slower.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

const PIPES: &str = "CUDA_MPS_PIPE_DIRECTORY";

/// Runs the server until standard input closes. It is a process of its own so that the server and
/// its directory go away even when the launcher is killed.
const KEEPER: &str = r#"
trap '' PIPE
if nvidia-cuda-mps-control -d </dev/null >/dev/null 2>&1; then
    echo started
    read -r _
    echo quit -t 1 | nvidia-cuda-mps-control >/dev/null 2>&1
fi
rm -rf -- "$CUDA_MPS_PIPE_DIRECTORY"
"#;

/// A running server. Dropping it stops the server and removes its files.
pub struct Mps {
    keeper: Child,
    directory: PathBuf,
    pes_per_gpu: u32,
}

impl Mps {
    /// Starts a server if `pes` processes would otherwise share a GPU without one.
    pub fn start_if_needed(pes: u32) -> io::Result<Option<Self>> {
        if pes == 1 || std::env::var_os(PIPES).is_some() {
            return Ok(None);
        }
        match crate::driver::gpu_count() {
            Ok(gpus) if gpus < pes => Self::start(pes.div_ceil(gpus)).map(Some),
            _ => Ok(None),
        }
    }

    fn start(pes_per_gpu: u32) -> io::Result<Self> {
        let directory = tempfile::Builder::new().prefix("rushmem-mps-").tempdir()?;
        let keeper = Command::new("sh")
            .args(["-c", KEEPER])
            .env(PIPES, directory.path())
            .env("CUDA_MPS_LOG_DIRECTORY", directory.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            // Out of reach of the terminal's Ctrl-C.
            .process_group(0)
            .spawn()?;
        let mut mps = Self {
            keeper,
            directory: directory.keep(),
            pes_per_gpu,
        };
        let greeting = mps
            .keeper
            .stdout
            .take()
            .and_then(|out| BufReader::new(out).lines().next());
        match greeting {
            Some(_) => Ok(mps),
            None => Err(io::Error::other(
                "`nvidia-cuda-mps-control -d` is missing or failed",
            )),
        }
    }

    /// Makes `command` a client with an equal share of its GPU, so that one PE's grid cannot keep
    /// another's from starting.
    pub fn enrol(&self, command: &mut Command) {
        let percentage = (100 / self.pes_per_gpu).max(1);
        command
            .env(PIPES, &self.directory)
            .env("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE", percentage.to_string())
            // The server has applied it, and numbers the GPUs afresh.
            .env_remove("CUDA_VISIBLE_DEVICES");
    }
}

impl Drop for Mps {
    fn drop(&mut self) {
        // Waiting closes the keeper's standard input first.
        let _ = self.keeper.wait();
    }
}
