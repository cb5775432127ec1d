//! Results over a fabric that reorders, and how many messages and operations they take.

use std::sync::atomic::Ordering::SeqCst;

use rushmem_core::transport::*;
use rushmem_net::{Operations, Place};

use crate::job::{Job, MODES, Pe, at};
use crate::mock::{Atomics, CONSTANT, Port, Switch};
use crate::workloads;

const ADD: Amo = Amo {
    op: AmoOp::Add,
    bytes: 8,
    operand: 1,
    compare: 0,
};

fn conforms(job: Job, seed: u64, port: impl Fn(u32) -> Port) -> Switch {
    let switch = Switch::new(job.n_pes, |pe| Port {
        scrambles: true,
        ..port(pe)
    });
    job.run_raw(|pe| switch.open(pe), |pe| workloads::all(pe.unwrap(), seed));
    switch
}

fn hardware(_: u32) -> Port {
    Port {
        hardware: true,
        ..Port::default()
    }
}

#[test]
fn order_holds_across_both_paths() {
    for (seed, mode) in (0..).zip(MODES) {
        for port in [hardware, |_| Port::default()] {
            let switch = conforms(Job::new(3, mode), seed, port);
            assert_eq!(switch.port(0).operations == 0, mode == Operations::Messages);
        }
    }
}

#[test]
fn a_gpus_heap_is_registered_only_where_hardware_reaches_it() {
    for (hardware, gpu_memory) in [(false, true), (true, false), (true, true)] {
        let job = Job {
            place: Place::Cuda { gpu: 0 },
            ..Job::new(2, Operations::Library)
        };
        let port = |_| Port {
            hardware,
            gpu_memory,
            ..Port::default()
        };
        let switch = conforms(job, 3, port);
        assert_eq!(switch.port(0).registrations > 0, hardware && gpu_memory);
    }
}

#[test]
fn a_staged_heap_is_reached_only_by_messages() {
    for port in [hardware, |_| Port::default()] {
        let job = Job {
            place: Place::Staged,
            ..Job::new(2, Operations::Auto)
        };
        let switch = conforms(job, 3, port);
        // The self-test has cells of its own.
        let port = switch.port(0);
        assert!(port.registrations <= port.hardware.into());
    }
}

#[test]
fn hardware_gets_a_copy_of_a_constant() {
    let switch = Switch::new(2, hardware);
    Job::new(2, Operations::Library).run(
        |pe| switch.open(pe),
        |pe| {
            pe.put(at(pe.next(), 0), &CONSTANT);
            pe.quiet();
            pe.meet();
            assert_eq!(pe.heap.read(0, CONSTANT.len()), CONSTANT);
        },
    );
}

#[test]
fn messages_stand_in_for_memory_that_cannot_be_registered() {
    let port = |pe| Port {
        registration_limit: Some(1 << 20),
        ..hardware(pe)
    };
    let switch = conforms(Job::new(2, Operations::Library), 4, port);
    // The self-test's cells, and the first two steps of the heap's growth.
    assert_eq!(switch.port(0).registrations, 3);
}

#[test]
fn one_pes_bad_atomics_make_all_use_messages() {
    let changing = [
        AmoOp::Swap,
        AmoOp::CompareSwap,
        AmoOp::Add,
        AmoOp::And,
        AmoOp::Or,
        AmoOp::Xor,
    ];
    let wrong = changing
        .into_iter()
        .flat_map(|op| [4, 8].map(|bytes| Atomics::Wrong(op, bytes)));
    let faults = wrong
        .chain([Atomics::Missing])
        .map(|atomics| (atomics, None));
    for (atomics, processor_atomics) in
        faults.chain([(Atomics::Right, Some(1)), (Atomics::Right, None)])
    {
        let switch = Switch::new(3, hardware);
        switch.port(1).atomics = atomics;
        let job = Job {
            processor_atomics,
            ..Job::new(3, Operations::Auto)
        };
        job.run(
            |pe| switch.open(pe),
            |pe| {
                let are_usable = atomics == Atomics::Right && processor_atomics.is_none();
                assert_eq!(pe.network.uses_library_atomics(), are_usable, "{atomics:?}");
                assert_eq!([0, 1].map(|_| pe.fetch(at(pe.next(), 0), ADD)), [0, 1]);
            },
        );
    }
}

/// Runs `body` on PE 0 of two, with a way to count the messages and operations that a step takes.
fn counting(port: fn(u32) -> Port, body: impl Fn(&Pe, &dyn Fn(&dyn Fn()) -> [usize; 2]) + Sync) {
    let switch = Switch::new(2, port);
    let job = Job {
        // The watchdog's questions would be counted too.
        timeout: None,
        ..Job::new(2, Operations::Auto)
    };
    let counts = || {
        let port = switch.port(0);
        [port.messages, port.operations]
    };
    let count = |step: &dyn Fn()| {
        let before = counts();
        step();
        [0, 1].map(|kind| counts()[kind] - before[kind])
    };
    job.run(
        |pe| switch.open(pe),
        |pe| {
            if pe.me == 0 {
                body(pe, &count);
            }
        },
    );
}

#[test]
fn quiet_sends_nothing_unless_it_must() {
    counting(
        |_| Port::default(),
        |pe, count| {
            assert_eq!(count(&|| pe.quiet()), [0, 0]);

            pe.put(at(1, 8), &[1; 8]);
            pe.fetch(at(1, 0), ADD);
            assert_eq!(
                count(&|| pe.quiet()),
                [0, 0],
                "an answer proves all before it"
            );

            let collective = Target {
                context: ContextId::COLLECTIVES,
                ..at(1, 0)
            };
            assert_eq!(count(&|| pe.update(collective, ADD)), [1, 0]);
            assert_eq!(count(&|| pe.quiet()), [0, 0]);
            assert_eq!(count(&|| pe.network.quiet(Pending::All).unwrap()), [1, 0]);

            pe.put(at(1, 8), &[1; 8]);
            pe.network
                .quiet(Pending::Peer(ContextId::DEFAULT, 1))
                .unwrap();
            assert_eq!(count(&|| (0..100).for_each(|_| pe.fence())), [0, 0]);
        },
    );
}

#[test]
fn messages_accompany_operations_that_a_peer_would_not_notice() {
    counting(
        |_| Port::default(),
        |pe, count| {
            let read = |_| drop(pe.get(at(1, 0), 30_000));
            read(0);
            assert_eq!(count(&|| (0..16).for_each(read)), [4, 16]);
        },
    );
}

#[test]
fn a_put_and_its_signal_share_a_message() {
    counting(
        |_| Port::default(),
        |pe, count| {
            for _ in 0..100 {
                pe.quiet();
                pe.network.progress().unwrap();
                let step = || {
                    pe.put_signal(at(1, 64), &[1; 100], 0, ADD);
                    pe.network.progress().unwrap();
                };
                assert_eq!(count(&step), [1, 0]);
            }
        },
    );
}

#[test]
fn streams_share_messages_even_on_hardware() {
    counting(hardware, |pe, count| {
        // The first access asks for the key.
        pe.get(at(1, 0), 8);
        assert_eq!(count(&|| drop(pe.get(at(1, 0), 8))), [0, 1]);
        assert_eq!(count(&|| _ = pe.fetch(at(1, 0), ADD)), [0, 1]);
        let lone_put = || {
            pe.put(at(1, 0), &[1; 8]);
            pe.quiet();
        };
        assert_eq!(count(&lone_put), [0, 1]);

        let word = |index: usize| Word {
            pe: 1,
            bytes: 8,
            offset: 8 * index,
            value: [1; 8],
        };
        let words: Vec<_> = (0..10_000).map(word).collect();
        let stream = || {
            // SAFETY: they are within the heap.
            unsafe { pe.network.put_words(ContextId::DEFAULT, &words) }.unwrap();
            pe.quiet();
        };
        let [messages, operations] = count(&stream);
        assert!(
            messages <= 100 && operations == 0,
            "{messages} {operations}"
        );
    });
}

#[test]
fn the_applier_is_quieted_only_for_an_answer() {
    let switch = Switch::plain(2);
    let job = Job {
        timeout: None,
        ..Job::new(2, Operations::Messages)
    };
    job.run(
        |pe| switch.open(pe),
        |pe| {
            pe.put(at(pe.next(), 0), &1_u64.to_ne_bytes());
            pe.wait_for(0, 1);
            assert_eq!(pe.heap.quiets.load(SeqCst), 0);
            pe.meet();
            pe.quiet();
            pe.meet();
            assert_eq!(pe.heap.quiets.load(SeqCst), 1);
        },
    );
}
