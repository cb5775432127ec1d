//! The real libraries, over loopback and shared memory. They read their settings from the
//! environment, so each test runs in a process of its own, which must print nothing.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use rushmem_core::BackendError;
use rushmem_core::transport::{Amo, AmoOp};
use rushmem_libfabric::Libfabric;
use rushmem_net::{Fabric, Inbox, Needed, Offer, Operation, Operations, Place, Reach, Work};
use rushmem_ucx::Ucx;

use crate::job::{Job, MODES, at, within_deadline};
use crate::workloads;

const IS_CHILD: &str = "RUSHMEM_NET_TEST_CHILD";

const ONE_MACHINE: Reach = Reach {
    one_machine: true,
    interface: None,
};

type Open = fn(&Reach) -> Result<Box<dyn Fabric>, BackendError>;

const UCX: Open = |reach| Ok(Box::new(Ucx::open(reach)?));
const LIBFABRIC: Open = |reach| Ok(Box::new(Libfabric::open(reach)?));

/// Runs the calling test again with `variables` set, and there runs `body`. Returns what it printed.
fn in_own_process(variables: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    if env::var_os(IS_CHILD).is_some() {
        print!("<<");
        std::io::Write::flush(&mut std::io::stdout()).unwrap();
        within_deadline(body);
        println!(">>");
        return None;
    }
    let name = thread::current().name().unwrap().to_owned();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", &name, "--nocapture"])
        .env(IS_CHILD, "1")
        // Else new threads map new arenas, which would look like a leak.
        .env("MALLOC_ARENA_MAX", "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
    assert!(
        output.status.success(),
        "{}\n{out}\n{errors}",
        output.status
    );
    let inside = out.split_once("<<").unwrap().1.rsplit_once(">>").unwrap().0;
    Some(format!("{inside}{errors}"))
}

fn silently(variables: &[(&str, &str)], body: impl FnOnce()) {
    assert_eq!(in_own_process(variables, body).unwrap_or_default(), "");
}

macro_rules! over {
    ($($name:ident: $open:ident, $described:literal, $variables:expr;)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn conforms_in_every_mode() {
                silently(&$variables, || conforms($open, $described));
            }

            #[test]
            fn leaves_the_process_as_it_was() {
                silently(&$variables, || leaves_nothing_behind($open));
            }

            #[test]
            fn idles_on_loopback_alone() {
                silently(&$variables, || idles($open));
            }

            #[test]
            fn names_a_peer_that_has_gone() {
                in_own_process(&$variables, || loses_a_peer($open));
            }
        }
    )*};
}

over! {
    ucx_tcp: UCX, "tcp/lo", [("UCX_TLS", "tcp,self"), ("UCX_NET_DEVICES", "all")];
    ucx_shared_memory: UCX, "posix/memory", [("UCX_TLS", "sm,self")];
    libfabric_tcp: LIBFABRIC, "tcp", [("FI_PROVIDER", "tcp")];
    libfabric_rxm: LIBFABRIC, "tcp;ofi_rxm", [("FI_PROVIDER", "tcp;ofi_rxm"), ("FI_TCP_IFACE", "absent0")];
    libfabric_sockets: LIBFABRIC, "sockets", [("FI_PROVIDER", "sockets"), ("FI_SOCKETS_IFACE", "absent0")];
    libfabric_shm: LIBFABRIC, "shm", [("FI_PROVIDER", "shm")];
}

fn conforms(open: Open, described: &str) {
    let description = open(&ONE_MACHINE).unwrap().describe();
    assert!(description.contains(described), "{description}");
    for (seed, mode) in (0..).zip(MODES) {
        Job::new(3, mode).run_raw(
            |_| open(&ONE_MACHINE).unwrap(),
            |pe| workloads::all(pe.unwrap(), seed),
        );
    }
}

fn signal_handlers() -> Vec<usize> {
    // SAFETY: all zeros is a `sigaction`, and the call only fills it in.
    let handler = |signal| unsafe {
        let mut action = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    (1..32).map(handler).collect()
}

fn entries(directory: &str) -> Vec<std::path::PathBuf> {
    fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn leaves_nothing_behind(open: Open) {
    let cycle = |mode| {
        Job::new(2, mode).run(
            |_| open(&ONE_MACHINE).unwrap(),
            |pe| {
                pe.put(at(pe.next(), 64), &[1; 100_000]);
                assert_eq!(pe.fetch(at(pe.next(), 0), Amo::new(AmoOp::Add, 1_u64)), 0);
            },
        );
    };
    let held = || {
        // The allocator keeps anonymous mappings as it likes.
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        let mappings = maps.lines().filter(|line| line.contains('/')).count();
        [
            entries("/proc/self/fd").len(),
            entries("/proc/self/task").len(),
            mappings,
        ]
    };
    let handlers = signal_handlers();
    cycle(Operations::Library);
    let before = held();
    MODES.into_iter().cycle().take(20).for_each(cycle);
    // A thread that has been joined may still be listed for a moment.
    while held()[1] > before[1] {
        thread::sleep(Duration::from_millis(10));
    }
    assert!(
        held()
            .iter()
            .zip(before)
            .all(|(now, before)| *now <= before),
        "{before:?} {:?}",
        held()
    );
    assert_eq!(signal_handlers(), handlers);
}

/// The local addresses of this process's sockets, as the kernel prints them.
fn bound_addresses() -> Vec<String> {
    let links = entries("/proc/self/fd").into_iter().flat_map(fs::read_link);
    let links: Vec<_> = links.map(|link| link.display().to_string()).collect();
    let read = |table| fs::read_to_string(format!("/proc/self/net/{table}")).unwrap_or_default();
    let tables = ["tcp", "tcp6", "udp", "udp6"].map(read).concat();
    let rows = tables
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>());
    let ours = rows.filter(|row| links.contains(&format!("socket:[{}]", row[9])));
    ours.map(|row| row[1].to_owned()).collect()
}

/// How long this process's progress threads have run.
fn progress_threads_time() -> Duration {
    let is_ours = |task: &std::path::PathBuf| {
        fs::read_to_string(task.join("comm")).is_ok_and(|name| name.trim() == "rushmem network")
    };
    let ticks = |task: std::path::PathBuf| -> u64 {
        let status = fs::read_to_string(task.join("stat")).unwrap();
        let times = status.split_whitespace().skip(13).take(2);
        times.map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    };
    let tasks: Vec<_> = entries("/proc/self/task")
        .into_iter()
        .filter(is_ours)
        .collect();
    assert_eq!(tasks.len(), 2);
    Duration::from_millis(10 * tasks.into_iter().map(ticks).sum::<u64>())
}

fn idles(open: Open) {
    Job::new(2, Operations::Auto).run(
        |_| open(&ONE_MACHINE).unwrap(),
        |pe| {
            pe.put(at(pe.next(), 0), &[1; 100_000]);
            pe.quiet();
            pe.meet();
            for address in bound_addresses() {
                let loopbacks = ["0100007F:", "00000000000000000000000001000000:"];
                assert!(
                    loopbacks.iter().any(|l| address.starts_with(l)),
                    "{address}"
                );
            }
            let (start, before) = (Instant::now(), progress_threads_time());
            thread::sleep(Duration::from_secs(1));
            let used = progress_threads_time() - before;
            assert!(used < start.elapsed() / 8, "two idle threads used {used:?}");
        },
    );
}

fn loses_a_peer(open: Open) {
    for mode in [Operations::Library, Operations::Messages] {
        let job = Job {
            timeout: Some(Duration::from_secs(2)),
            // A self-test could run into that limit on a busy machine.
            processor_atomics: Some(0),
            ..Job::new(2, mode)
        };
        job.run_raw(
            |_| open(&ONE_MACHINE).unwrap(),
            |pe| {
                let pe = pe.unwrap();
                pe.grow(4096);
                if pe.me == 1 {
                    pe.network.stop();
                }
                pe.meet();
                if pe.me == 0 {
                    pe.put(at(1, 0), &[1; 8]);
                    let error = pe.try_quiet().unwrap_err().to_string();
                    assert!(error.contains("PE 1"), "{error}");
                }
                pe.meet();
            },
        );
    }
}

#[test]
fn libfabric_gives_right_atomics_where_its_provider_lacks_them() {
    // Version 2 knows this provider as `tcp`.
    silently(
        &[("FI_PROVIDER", "net,tcp"), ("FI_TCP_IFACE", "lo")],
        || {
            Job::new(2, Operations::Library).run_raw(
                |_| LIBFABRIC(&ONE_MACHINE).unwrap(),
                |pe| workloads::all(pe.unwrap(), 9),
            );
        },
    );
}

#[test]
fn errors_say_what_to_check() {
    in_own_process(&[("FI_PROVIDER", "none"), ("UCX_TLS", "none")], || {
        for (open, remedy) in [(UCX, "UCX_TLS"), (LIBFABRIC, "FI_PROVIDER")] {
            let error = open(&ONE_MACHINE).err().unwrap().to_string();
            assert!(error.contains(remedy), "{error}");
        }
    });
}

#[test]
fn the_interface_is_the_one_asked_for() {
    silently(&[("FI_PROVIDER", "tcp"), ("UCX_TLS", "tcp,self")], || {
        let by = |interface: &str| Reach {
            one_machine: false,
            interface: Some(interface.into()),
        };
        for open in [UCX, LIBFABRIC] {
            let description = open(&by("lo")).unwrap().describe();
            assert!(
                description.ends_with("lo") && description.matches("tcp").count() == 1,
                "{description}"
            );
            let error = open(&by("absent0")).err().unwrap().to_string();
            assert!(error.contains("absent0"), "{error}");
            Job::new(2, Operations::Library).run_raw(
                |_| open(&by("lo")).unwrap(),
                |pe| workloads::all(pe.unwrap(), 5),
            );
        }
    });
}

#[test]
fn a_missing_or_old_library_is_an_error_with_a_remedy() {
    let load = |file| {
        let needed = Needed {
            name: "Wire",
            file,
            package: "libwire1",
            oldest: (1, 13),
        };
        // SAFETY: nothing in it is called.
        let loaded = unsafe { needed.load(|_| Ok((1, 9)), |_| Ok(())) };
        loaded.unwrap_err().to_string()
    };
    for (file, reason) in [
        ("libabsent.so.0", "libabsent.so.0"),
        ("libc.so.6", "Wire 1.9 is too old"),
    ] {
        let error = load(file);
        assert!(
            error.contains(reason) && error.contains("Wire 1.13 or newer (libwire1"),
            "{error}"
        );
    }
}

#[test]
fn ucx_refuses_a_large_write_past_what_is_registered() {
    in_own_process(&[("UCX_TLS", "tcp,self")], || {
        const BYTES: usize = 1 << 20;
        let (source, mut memory) = (vec![1_u8; BYTES], vec![0_u8; 2 * BYTES]);
        let [mut origin, mut target] = [0, 1].map(|_| UCX(&ONE_MACHINE).unwrap());
        // SAFETY: the memory outlives the fabric.
        let key = unsafe { target.register(memory.as_mut_ptr() as usize, BYTES, Place::Host) };
        let endpoint = origin.connect(&target.address().unwrap()).unwrap();
        let write = Operation {
            endpoint,
            key: origin.import(endpoint, &key.unwrap()).unwrap(),
            offset: 1,
            work: Work::Write {
                source: source.as_ptr(),
                bytes: BYTES,
            },
            token: Default::default(),
        };
        // SAFETY: the source outlives the fabric, and the byte too many is still in `memory`.
        assert_eq!(unsafe { origin.start(&write) }, Ok(Offer::Taken));
        let failure = loop {
            origin.poll(&mut Inbox::default()).unwrap();
            if let Err(failure) = target.poll(&mut Inbox::default()) {
                break failure;
            }
        };
        assert!(failure.reason.to_string().contains("outside the heap"));
        assert!(memory.iter().all(|&byte| byte == 0));
    });
}
