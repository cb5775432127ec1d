//! Bad messages, silent peers and failures while connecting.

use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rushmem_core::BackendError;
use rushmem_core::transport::*;
use rushmem_net::{Endpoint, Failure, Operations};

use crate::job::{Job, Pe, at};
use crate::mock::{Port, Switch};

const SIZE: u64 = 4096;

// The wire format, spelled out here so that it cannot change unnoticed.
const REQUESTS: u64 = u32::from_le_bytes(*b"rshR") as u64 | 1 << 32;
const QUESTION: u64 = u32::from_le_bytes(*b"rshQ") as u64 | 1 << 32;
const ANSWER: u64 = u32::from_le_bytes(*b"rshA") as u64 | 1 << 32;
const PUT: u64 = 16;
const GET: u64 = 17;
const REGION: u64 = 19;
const NARROW_ADD: u64 = 0x83;
const WIDE_ADD: u64 = 0xc3;

fn record(tag: u64, offset: u64) -> u64 {
    offset << 8 | tag
}

fn first_error(pe: &Pe) -> String {
    loop {
        match pe.network.progress() {
            Ok(()) => thread::yield_now(),
            Err(error) => return error.to_string(),
        }
    }
}

/// Hands PE 0 of two these messages, and returns its first error and then its memory.
fn outcome_of(messages: &[&[u8]]) -> (String, Vec<u8>) {
    let (switch, outcome) = (Switch::plain(2), Mutex::new(None));
    let job = Job {
        on_failure: |_| {},
        ..Job::new(2, Operations::Messages)
    };
    job.run_raw(
        |pe| switch.open(pe),
        |pe| {
            let pe = pe.unwrap();
            pe.grow(SIZE as usize);
            if pe.me == 0 {
                switch
                    .port(0)
                    .arriving
                    .extend(messages.iter().map(|m| m.to_vec()));
                let error = first_error(&pe);
                pe.heap
                    .size
                    .store(2 * SIZE as usize, std::sync::atomic::Ordering::SeqCst);
                *outcome.lock().unwrap() = Some((error, pe.heap.read(0, 2 * SIZE as usize)));
            }
        },
    );
    outcome.into_inner().unwrap().unwrap()
}

#[test]
fn a_bad_request_names_its_sender_and_nothing_is_touched() {
    let cases: &[(&[u64], &str)] = &[
        (&[record(8, SIZE), 1], "outside"),
        (&[record(8, 4), 1], "misaligned"),
        (&[record(PUT, SIZE - 7), 8, 1], "outside"),
        (&[record(PUT, 0), 0], "0 bytes"),
        (&[record(PUT, 0), 9, 1], "malformed"),
        (&[record(PUT, 0), u64::MAX], "malformed"),
        (&[record(GET, 8), u64::MAX], "outside"),
        (&[record(GET, u64::MAX >> 8), 8], "outside"),
        (&[record(GET, 0), SIZE], "their answer can hold"),
        (&[record(WIDE_ADD, SIZE), 1], "outside"),
        (&[record(WIDE_ADD, 4), 1], "misaligned"),
        (&[record(WIDE_ADD, 0)], "malformed"),
        (&[record(NARROW_ADD, 0), 1 << 32], "malformed"),
        (&[record(0x87, 0), 1], "malformed"),
        (&[record(3, 0), 1], "malformed"),
        (&[record(REGION, 0)], "malformed"),
    ];
    for (bad, flaw) in cases {
        let message = [&[QUESTION, 1, record(8, 0), 7], *bad].concat();
        let (error, memory) = outcome_of(&[bytemuck::cast_slice(&message)]);
        assert!(
            error.starts_with("PE 1 sent") && error.contains(flaw),
            "{bad:x?}: {error}"
        );
        assert!(memory.iter().all(|&byte| byte == 0), "{bad:x?}");
    }
}

#[test]
fn a_bad_message_is_an_error() {
    let cases: &[(&[u64], usize, &str)] = &[
        (&[REQUESTS], 0, "from no PE"),
        (&[1 << 32, 1], 0, "from no PE"),
        (&[REQUESTS + (1 << 32), 1], 0, "from no PE"),
        (
            &[REQUESTS, 0],
            0,
            "PE 1 sent a message that is out of sequence",
        ),
        (
            &[REQUESTS, 1 << 40],
            0,
            "PE 1 sent a message that is out of sequence",
        ),
        (&[REQUESTS, 1, record(8, 0), 7], 1, "PE 1 sent a malformed"),
        (
            &[REQUESTS, 1, record(GET, 0), 8],
            0,
            "their answer can hold",
        ),
        (&[QUESTION, 1, record(REGION, SIZE)], 0, "outside"),
        (&[ANSWER, 1], 0, "PE 1 sent an answer that fits no question"),
    ];
    for (words, cut, flaw) in cases {
        let bytes: &[u8] = bytemuck::cast_slice(words);
        let (error, _) = outcome_of(&[&bytes[..bytes.len() - cut]]);
        assert!(error.contains(flaw), "{words:x?}: {error}");
    }
}

#[test]
fn random_requests_never_reach_past_the_heap() {
    let rng = &mut Rng::with_seed(1);
    for _ in 0..200 {
        let mut message = vec![QUESTION, 1];
        for _ in 0..rng.usize(1..4) {
            let tag = rng
                .choice([1, 2, 4, 8, PUT, GET, NARROW_ADD, WIDE_ADD])
                .unwrap();
            message.extend([record(tag, rng.u64(SIZE - 24..SIZE + 8)), rng.u64(..24)]);
            message.extend((0..rng.usize(..3)).filter(|_| tag == PUT).map(|_| u64::MAX));
        }
        // The second message ends the run if the first was in order.
        let (_, memory) = outcome_of(&[bytemuck::cast_slice(&message), &[]]);
        assert!(
            memory[SIZE as usize..].iter().all(|&byte| byte == 0),
            "{message:x?}"
        );
    }
}

/// Runs `body` on PE 0, while PE 2 of three hears nothing.
fn with_silent_peer(
    mode: Operations,
    on_failure: fn(&BackendError),
    body: impl Fn(&Pe, &Switch) + Sync,
) {
    let switch = Switch::plain(3);
    let job = Job {
        timeout: Some(Duration::from_millis(300)),
        processor_atomics: Some(0),
        on_failure,
        ..Job::new(3, mode)
    };
    switch.port(2).is_cut_off = true;
    job.run_raw(
        |pe| switch.open(pe),
        |pe| {
            let pe = pe.unwrap();
            pe.grow(crate::heap::CAPACITY);
            if pe.me == 0 {
                body(&pe, &switch);
            }
            pe.meet();
        },
    );
}

fn blames_pe_2(error: &str) {
    assert!(
        error.starts_with("PE 2 ") && error.contains("RUSHMEM_TIMEOUT"),
        "{error}"
    );
}

#[test]
fn a_put_that_nobody_waits_for_times_out() {
    static HEARD: Mutex<Option<String>> = Mutex::new(None);
    let on_failure = |error: &BackendError| *HEARD.lock().unwrap() = Some(error.to_string());
    with_silent_peer(Operations::Auto, on_failure, |pe, _| {
        pe.put(at(2, 0), &[1; 8]);
        while HEARD.lock().unwrap().is_none() {
            thread::sleep(Duration::from_millis(5));
        }
        blames_pe_2(&HEARD.lock().unwrap().take().unwrap());
        blames_pe_2(&first_error(pe));
    });
}

#[test]
fn a_stream_to_a_silent_peer_is_held_back_and_then_fails() {
    for mode in [Operations::Messages, Operations::Library] {
        with_silent_peer(
            mode,
            |_| {},
            |pe, switch| {
                let data = vec![1; 8 << 20];
                // SAFETY: the data outlives the call.
                let put = unsafe {
                    pe.network
                        .put(at(2, 0), data.as_ptr(), data.len(), Completion::OnReturn)
                };
                blames_pe_2(&put.unwrap_err().to_string());
                let held: usize = switch.port(2).arriving.iter().map(Vec::len).sum();
                assert!(held <= 1 << 20, "{held}");
            },
        );
    }
}

#[test]
fn a_librarys_error_names_the_peer() {
    let switch = Switch::plain(2);
    let job = Job {
        on_failure: |_| {},
        ..Job::new(2, Operations::Auto)
    };
    job.run_raw(
        |pe| switch.open(pe),
        |pe| {
            let pe = pe.unwrap();
            pe.grow(8);
            pe.get(at(pe.next(), 0), 8);
            pe.meet();
            switch.port(pe.me).failure = Some(Failure {
                endpoint: Some(Endpoint(pe.next() as usize)),
                reason: BackendError::new("reset"),
            });
            assert_eq!(
                first_error(&pe),
                format!("cannot reach PE {}: reset", pe.next())
            );
        },
    );
}

#[test]
fn one_pes_failure_to_connect_fails_all() {
    let without_address: fn(u32) -> Port = |pe| Port {
        has_no_address: pe == 1,
        ..Port::default()
    };
    let with_another_protocol = |pe| Port {
        protocol: if pe == 1 { "smoke" } else { "drums" },
        ..Port::default()
    };
    let cut_off = |pe| Port {
        is_cut_off: pe == 1,
        ..Port::default()
    };
    let cases = [
        (
            without_address,
            "PE 1 cannot join the network: the cable is out",
        ),
        (
            with_another_protocol,
            "PE 0 uses drums, but PE 1 uses smoke",
        ),
        (cut_off, "PE 1 has not answered"),
    ];
    for (port, expected) in cases {
        let switch = Switch::new(3, port);
        let job = Job {
            timeout: Some(Duration::from_millis(300)),
            ..Job::new(3, Operations::Library)
        };
        job.run_raw(
            |pe| switch.open(pe),
            |pe| {
                let error = pe.err().unwrap().to_string();
                assert!(error.contains(expected), "{error}");
            },
        );
    }
}

#[test]
fn a_stopped_network_polls_no_more() {
    let switch = Switch::plain(1);
    Job::new(1, Operations::Auto).run(
        |pe| switch.open(pe),
        |pe| {
            pe.network.stop();
            switch.port(0).arriving.push(Vec::new());
            pe.network.progress().unwrap();
            pe.quiet();
            assert_eq!(switch.port(0).arriving.len(), 1);
            // SAFETY: there is no reply.
            let late = unsafe {
                pe.network
                    .atomic(at(0, 0), Amo::new(AmoOp::Add, 1_u64), None)
            };
            assert!(late.unwrap_err().to_string().contains("stopped"));
        },
    );
}
