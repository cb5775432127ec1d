//! Jobs on a network: what they choose, what they listen on, and how they end when it fails.

use rushmem_tests::hosts::Hosts;
use rushmem_tests::{Running, run, set};
use rustix::process::{Pid, Signal, kill_process};

const MEMBER: &str = env!("CARGO_BIN_EXE_member");
const LIBRARIES: [&str; 2] = ["ucx", "libfabric"];

/// PEs that have begun to pass a token round, over the transport `expected`.
fn chatter(hosts: &Hosts, placement: &[usize], variables: &str, expected: &str) -> Vec<Running> {
    let start = |pe| {
        let mut command = hosts.under_torchrun(placement, pe, MEMBER);
        Running::start(set(command.arg("chatter"), variables))
    };
    let pes = Vec::from_iter((0..placement.len()).map(start));
    for (pe, running) in pes.iter().enumerate() {
        assert_eq!(running.line(), format!("{pe} over {expected}"));
    }
    pes
}

#[test]
fn auto_mixes_ipc_with_the_first_library_that_starts() {
    let hosts = Hosts::start();
    drop(chatter(&hosts, &[0, 0, 1], "", "ipc+ucx"));
    let hosts = Hosts::start();
    // Neighbours by number are on different hosts here.
    chatter(
        &hosts,
        &[0, 1, 0, 1],
        "UCX_TLS=rc_verbs,UCX_LOG_FILE=stderr",
        "ipc+libfabric",
    );
}

#[test]
fn a_job_on_two_hosts_says_why_it_has_no_transport() {
    let hosts = Hosts::start();
    for (variables, reasons) in [
        (
            "RUSHMEM_TRANSPORT=ipc",
            ["cannot use `ipc`", "several machines"],
        ),
        (
            "UCX_TLS=rc_verbs,FI_PROVIDER=nonesuch",
            ["`ucx`", "`libfabric`"],
        ),
    ] {
        let [_, mut launcher] = hosts.launchers(&[1, 1]);
        run(set(launcher.args([MEMBER, "ring"]), variables)).assert(1, &reasons);
    }
}

#[test]
fn a_job_on_one_machine_listens_only_on_loopback() {
    for library in LIBRARIES {
        let hosts = Hosts::start();
        let variables = format!(
            "RUSHMEM_TRANSPORT={library},RUSHMEM_INTERFACE=eth0,\
             UCX_TLS=tcp,UCX_NET_DEVICES=eth0,FI_PROVIDER=tcp;ofi_rxm,FI_TCP_IFACE=eth0"
        );
        let _pes = chatter(&hosts, &[0, 0], &variables, library);
        let listeners = hosts.listeners(0);
        let is_loopback = |address: &String| address.starts_with("127.0.0.1:");
        assert!(
            !listeners.is_empty() && listeners.iter().all(is_loopback),
            "{listeners:?}"
        );
    }
}

#[test]
fn a_peer_that_dies_is_named_by_all_others() {
    for library in LIBRARIES {
        let (hosts, transport) = (Hosts::start(), format!("ipc+{library}"));
        let variables = format!("RUSHMEM_TRANSPORT={transport}");
        let mut pes = chatter(&hosts, &[0, 0, 1, 1], &variables, &transport);
        let victim = pes.remove(2);
        kill_process(Pid::from_raw(victim.id() as i32).unwrap(), Signal::KILL).unwrap();
        pes.into_iter()
            .for_each(|pe| pe.end().assert(1, &["PE 2 "]));
    }
}

/// The token is lost in a put that nobody waits for, so only the transport can notice.
#[test]
fn a_cut_that_spares_the_meeting_ends_the_job_and_names_a_peer() {
    for library in LIBRARIES {
        let hosts = Hosts::start();
        let variables = format!("RUSHMEM_TRANSPORT={library},RUSHMEM_TIMEOUT=8");
        let pes = chatter(&hosts, &[0, 1], &variables, library);
        hosts.cut_all_but_the_meeting();
        let ends = Vec::from_iter(pes.into_iter().map(Running::end));
        ends[0].assert(1, &["PE 1 "]);
        ends[1].assert(1, &["PE 0 "]);
        let names_the_limit = |errors: &str| errors.contains("RUSHMEM_TIMEOUT");
        assert!(
            ends.iter().any(|it| names_the_limit(&it.errors)),
            "{ends:?}"
        );
    }
}
