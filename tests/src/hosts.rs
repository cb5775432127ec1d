//! Two hosts on one machine: network namespaces joined by a veth pair.
//!
//! They lie in a user namespace, so they need no privileges, and vanish with their last process.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{DEADLINE, Running, run, set};

/// An ordinary user's path lacks `ip` and `nft`.
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// Hosts 0 and 1. Each has its own name, `/sys`, loopback, and an `eth0` that leads to the other.
pub struct Hosts {
    /// Each keeps one host's namespaces alive until its input closes.
    keepers: [Running; 2],
    scratch: TempDir,
}

impl Hosts {
    /// The address of each host.
    pub const ADDRESSES: [&str; 2] = ["10.0.0.1", "10.0.0.2"];

    /// Makes the hosts.
    pub fn start() -> Self {
        let first = keep(Command::new("unshare").args(["--user", "--map-root-user"]));
        let second = keep(enter(&first).arg("unshare"));
        let hosts = Self {
            keepers: [first, second],
            scratch: TempDir::new().unwrap(),
        };
        let peer = hosts.keepers[1].id();
        hosts.administer(
            0,
            &format!("ip link add eth0 type veth peer name eth0 netns {peer}"),
        );
        for (host, address) in Self::ADDRESSES.iter().enumerate() {
            // UCX and libfabric look for interfaces in /sys, and launchers tell hosts by name.
            let steps = format!(
                "mount -t sysfs sysfs /sys; hostname host{host}; ip link set lo up
                 ip address add {address}/24 dev eth0; ip link set eth0 up"
            );
            hosts.administer(host, &steps);
        }
        for host in 0..2 {
            let is_up = "grep -q up /sys/class/net/eth0/operstate";
            hosts.administer(host, &format!("until {is_up}; do sleep 0.01; done"));
        }
        hosts.write_remote_shell();
        hosts
    }

    /// A command that runs `program` on `host`, under the process id that spawning it gives.
    pub fn command(&self, host: usize, program: impl AsRef<OsStr>) -> Command {
        let mut command = enter(&self.keepers[host]);
        command.arg(program).env("TMPDIR", self.scratch.path());
        command
    }

    /// Open MPI's and MPICH's launchers on host 0, each with `pes[h]` PEs on host `h`.
    pub fn launchers(&self, pes: &[u32]) -> [Command; 2] {
        let slots = Self::ADDRESSES.iter().zip(pes);
        let slots =
            Vec::from_iter(slots.map(|(address, pes)| format!("{address}:{pes}"))).join(",");
        let mut pmix = self.command(0, "mpirun.openmpi");
        pmix.args(["--allow-run-as-root", "--bind-to", "none", "-H", &slots]);
        pmix.args(["--mca", "plm_rsh_agent"]);
        let mut pmi = self.command(0, "mpiexec.hydra");
        pmi.args(["-iface", "eth0", "-hosts", &slots]);
        pmi.args(["-launcher", "rsh", "-launcher-exec"]);
        [pmix, pmi].map(|mut launcher| {
            let total = pes.iter().sum::<u32>().to_string();
            launcher
                .arg(self.scratch.path().join("rsh"))
                .args(["-n", &total]);
            launcher
        })
    }

    /// A PE as torchrun starts it, when `placement` gives the host of each. They meet on port 29501.
    pub fn under_torchrun(&self, placement: &[usize], pe: usize, program: &str) -> Command {
        let (host, pes, master) = (placement[pe], placement.len(), Self::ADDRESSES[0]);
        let local = placement.iter().filter(|&&other| other == host).count();
        let variables = format!(
            "RANK={pe},WORLD_SIZE={pes},LOCAL_WORLD_SIZE={local},MASTER_ADDR={master},\
             MASTER_PORT=29500,TORCHELASTIC_RUN_ID=none,TORCHELASTIC_RESTART_COUNT={host}"
        );
        let mut command = self.command(host, program);
        set(&mut command, &variables);
        command
    }

    /// Drops every packet between the hosts from now on, without telling the sender.
    pub fn cut(&self) {
        self.drop_packets("");
    }

    /// The same, but for the PEs' meeting under torchrun.
    pub fn cut_all_but_the_meeting(&self) {
        self.drop_packets("tcp sport != 29501 tcp dport != 29501");
    }

    fn drop_packets(&self, condition: &str) {
        let rules = format!(
            "table inet cut {{ chain input {{ \
             type filter hook input priority 0; iifname eth0 {condition} drop; }}; }}"
        );
        for host in 0..2 {
            self.administer(host, &format!("echo '{rules}' | nft -f -"));
        }
    }

    /// The TCP addresses that processes of `host` listen on.
    pub fn listeners(&self, host: usize) -> Vec<String> {
        let lines = self.administer(host, "ss --no-header --listening --tcp --numeric");
        let address = |line: &String| line.split_whitespace().nth(3).unwrap().to_owned();
        lines.iter().map(address).collect()
    }

    fn administer(&self, host: usize, script: &str) -> Vec<String> {
        let mut command = self.command(host, "sh");
        let ended = run(command.args(["-ec", script]).env("PATH", SYSTEM_PATH));
        ended.assert(0, &[]);
        ended.output
    }

    /// A stand-in for `rsh ADDRESS COMMAND`, for a launcher that runs on one of the hosts.
    fn write_remote_shell(&self) {
        let mut script = "#!/bin/sh\naddress=$1; shift\ncase $address in\n".to_owned();
        for (address, keeper) in Self::ADDRESSES.iter().zip(&self.keepers) {
            script += &format!("{address}) keeper={};;\n", keeper.id());
        }
        script += "esac\nexec nsenter --target $keeper --net --mount --uts --wd sh -c \"$*\"\n";
        // Not written by this process: a child that another test forks could keep it busy.
        let write = format!("cat >$TMPDIR/rsh <<'END'\n{script}END\nchmod +x $TMPDIR/rsh");
        self.administer(0, &write);
    }
}

fn keep(unshare: &mut Command) -> Running {
    unshare.args(["--net", "--mount", "--uts", "sh", "-c", "echo; exec cat"]);
    let keeper = Running::start(unshare.stdin(Stdio::piped()));
    if keeper.lines.recv_timeout(DEADLINE).is_err() {
        panic!("cannot make namespaces: {}", keeper.end().errors);
    }
    keeper
}

fn enter(keeper: &Running) -> Command {
    let mut command = Command::new("nsenter");
    command.args(["--target", &keeper.id().to_string(), "--wd"]);
    command.args([
        "--user",
        "--preserve-credentials",
        "--net",
        "--mount",
        "--uts",
    ]);
    command
}
