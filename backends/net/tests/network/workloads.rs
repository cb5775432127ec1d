//! What must hold over every fabric and in every mode.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use rushmem_core::transport::*;

use crate::heap::CAPACITY;
use crate::job::{Pe, at};

const OPS: [AmoOp; 7] = [
    AmoOp::Fetch,
    AmoOp::Swap,
    AmoOp::CompareSwap,
    AmoOp::Add,
    AmoOp::And,
    AmoOp::Or,
    AmoOp::Xor,
];

/// Each PE has a lane of this size in each heap.
const LANE: usize = 1 << 20;

/// Where the workloads that come after the lanes keep their cells.
const CELLS: usize = 8 * LANE;

/// Runs them all, on a heap that starts empty.
pub fn all(pe: Pe, seed: u64) {
    transfers_span_the_heaps_growth(&pe);
    random_operations_match_a_model(&pe, seed);
    data_arrives_before_its_flag(&pe);
    atomics_of_all_threads_add_up(&pe);
    operations_complete_without_further_calls(&pe);
    pe.leave();
}

fn transfers_span_the_heaps_growth(pe: &Pe) {
    for size in [64 << 10, 512 << 10, 3 << 20] {
        pe.grow(size);
        let data: Vec<u8> = (0..size - 3).map(|i| (i + size / 999) as u8).collect();
        pe.put(at(pe.next(), 1), &data);
        pe.quiet();
        assert!(pe.get(at(pe.next(), 1), data.len()) == data);
        pe.meet();
        assert!(pe.heap.read(1, data.len()) == data);
    }
    pe.grow(CAPACITY);
}

/// What this PE's lane in one heap should hold.
struct Model {
    bytes: Vec<u8>,
    unfenced: Vec<Range<usize>>,
}

impl Model {
    /// Fences only if it must, so that the rest may be reordered.
    fn claim(&mut self, pe: &Pe, offset: usize, bytes: usize) -> &mut [u8] {
        let range = offset..offset + bytes;
        if self
            .unfenced
            .iter()
            .any(|r| r.start < range.end && range.start < r.end)
        {
            pe.fence();
            self.unfenced.clear();
        }
        self.unfenced.push(range.clone());
        &mut self.bytes[range]
    }
}

fn random_operations_match_a_model(pe: &Pe, seed: u64) {
    let (rng, lane) = (
        &mut Rng::with_seed(seed << 8 | u64::from(pe.me)),
        pe.me as usize * LANE,
    );
    let fetch_lane = |peer| pe.get(at(peer, lane), LANE);
    let model = |peer| Model {
        bytes: fetch_lane(peer),
        unfenced: Vec::new(),
    };
    let mut models: Vec<_> = (0..pe.n_pes).map(model).collect();
    // Buffers that are lent until the next quiet, and what each should then hold.
    let mut lent: Vec<(Vec<u8>, Vec<u8>)> = Vec::new();
    for step in 0..400 {
        let peer = rng.u32(..pe.n_pes);
        let model = &mut models[peer as usize];
        let most = rng
            .choice([8, 8, 8, 100, 100, 5000, 40_000, 900_000])
            .unwrap();
        let (offset, bytes) = (rng.usize(..512), rng.usize(1..=most));
        let target = at(peer, lane + offset);
        let mut data = vec![0; bytes];
        rng.fill(&mut data);
        match rng.u8(..12) {
            0..3 => {
                model.claim(pe, offset, bytes).copy_from_slice(&data);
                pe.put(target, &data);
                data.fill(0);
            }
            3 => {
                model.claim(pe, offset, bytes).copy_from_slice(&data);
                // SAFETY: `lent` keeps the data until a quiet.
                unsafe {
                    pe.network
                        .put(target, data.as_ptr(), bytes, Completion::OnQuiet)
                }
                .unwrap();
                lent.push((std::mem::take(&mut data), Vec::new()));
            }
            4..6 => {
                let (count, first) = (rng.choice([1, 3, 40, 5000]).unwrap(), offset & !7);
                let cells = model.claim(pe, first, 8 * count).chunks_mut(8);
                let word = |(index, cell): (usize, &mut [u8])| {
                    let (bytes, value) = (1 << rng.u32(..4), rng.u64(..).to_ne_bytes());
                    cell[..bytes].copy_from_slice(&value[..bytes]);
                    Word {
                        pe: peer,
                        bytes: bytes as u32,
                        offset: lane + first + 8 * index,
                        value,
                    }
                };
                let words: Vec<_> = cells.enumerate().map(word).collect();
                // SAFETY: they are within the lane.
                unsafe { pe.network.put_words(ContextId::DEFAULT, &words) }.unwrap();
            }
            6..10 => {
                let width = 4 << rng.u32(..2);
                let offset = offset / width * width;
                let (cell, mut old) = (model.claim(pe, offset, width), [0; 8]);
                old[..width].copy_from_slice(cell);
                let old = u64::from_ne_bytes(old);
                let amo = Amo {
                    op: rng.choice(OPS).unwrap(),
                    bytes: width,
                    operand: rng.u64(..) >> (64 - 8 * width),
                    compare: old ^ rng.u64(..2),
                };
                cell.copy_from_slice(&amo.result(old).to_ne_bytes()[..width]);
                let target = at(peer, lane + offset);
                match rng.bool() {
                    true => assert_eq!(pe.fetch(target, amo), old, "seed {seed}, step {step}"),
                    false => pe.update(target, amo),
                }
            }
            10 => {
                pe.network
                    .quiet(Pending::Peer(target.context, peer))
                    .unwrap();
                let expected = &model.bytes[offset..][..bytes];
                assert!(
                    pe.get(target, bytes) == expected,
                    "seed {seed}, step {step}"
                );
            }
            _ => {
                pe.quiet();
                lent.clear();
                for (peer, model) in (0..).zip(&models) {
                    let (mut dest, from) = (data.clone(), at(peer, target.offset));
                    // SAFETY: `lent` keeps the buffer until a quiet.
                    unsafe {
                        pe.network
                            .get(from, dest.as_mut_ptr(), bytes, Completion::OnQuiet)
                    }
                    .unwrap();
                    lent.push((dest, model.bytes[offset..][..bytes].to_vec()));
                }
                pe.quiet();
                assert!(
                    lent.drain(..).all(|(got, due)| got == due),
                    "seed {seed}, step {step}"
                );
            }
        }
    }
    pe.quiet();
    for (peer, model) in (0..).zip(models) {
        assert!(fetch_lane(peer) == model.bytes, "seed {seed}");
    }
    pe.meet();
}

fn data_arrives_before_its_flag(pe: &Pe) {
    let (flag, acknowledged, data_at) = (CELLS, CELLS + 8, CELLS + LANE);
    let before = (pe.me + pe.n_pes - 1) % pe.n_pes;
    let sizes = [8, 24, 3000, 100_000, 700_000];
    for (round, bytes) in (1..=20_u64).zip(sizes.into_iter().cycle()) {
        let (data, to) = (vec![round as u8; bytes], at(pe.next(), data_at));
        let set = Amo::new(AmoOp::Swap, round);
        if round % 4 == 0 {
            pe.put_signal(to, &data, flag, set);
        } else {
            // SAFETY: the data outlives the quiet below.
            unsafe {
                pe.network
                    .put(to, data.as_ptr(), bytes, Completion::OnQuiet)
            }
            .unwrap();
            if round % 4 == 1 {
                pe.quiet()
            } else {
                pe.fence()
            }
            match round % 4 {
                2 => pe.update(at(pe.next(), flag), set),
                _ => pe.put(at(pe.next(), flag), &round.to_ne_bytes()),
            }
        }
        pe.wait_for(flag, round);
        assert!(pe.heap.read(data_at, bytes) == data, "round {round}");
        pe.update(at(before, acknowledged), set);
        pe.wait_for(acknowledged, round);
        pe.quiet();
    }
    pe.meet();
}

fn atomics_of_all_threads_add_up(pe: &Pe) {
    let (counter, add) = (CELLS + 16, Amo::new(AmoOp::Add, 1_u64));
    let count = || {
        let mut last = None;
        for _ in 0..20 {
            (0..9).for_each(|_| pe.update(at(0, counter), add));
            let old = Some(pe.fetch(at(0, counter), add));
            assert!(old > last);
            last = old;
        }
        pe.quiet();
    };
    thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(count))));
    pe.meet();
    if pe.me == 0 {
        assert_eq!(
            pe.heap.word(counter).load(SeqCst),
            600 * u64::from(pe.n_pes)
        );
    }
}

fn operations_complete_without_further_calls(pe: &Pe) {
    let (flag, data_at, data) = (CELLS + 24, CELLS + 2 * LANE, vec![7; 300_000]);
    // In the second round, the progress threads have gone to sleep.
    for (round, pause) in [(1_u64, 0), (2, 30)] {
        thread::sleep(Duration::from_millis(pause));
        // SAFETY: the data outlives the quiet below.
        unsafe {
            pe.network.put(
                at(pe.next(), data_at),
                data.as_ptr(),
                data.len(),
                Completion::OnQuiet,
            )
        }
        .unwrap();
        pe.fence();
        pe.put(at(pe.next(), flag), &round.to_ne_bytes());
        while pe.heap.word(flag).load(SeqCst) < round {
            thread::sleep(Duration::from_millis(1));
        }
        pe.meet();
    }
    pe.quiet();
}
