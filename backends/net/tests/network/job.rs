//! Runs a job's PEs as threads, under a deadline.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use rushmem_core::BackendError;
use rushmem_core::transport::*;
use rushmem_net::{Fabric, Network, Operations, Place, Setup};

use crate::heap::{CAPACITY, TestHeap};

const DEADLINE: Duration = Duration::from_secs(240);

pub const MODES: [Operations; 3] = [Operations::Auto, Operations::Library, Operations::Messages];

/// Ends the process if `work` takes too long.
pub fn within_deadline<T>(work: impl FnOnce() -> T) -> T {
    let name = thread::current().name().unwrap_or_default().to_owned();
    thread::scope(|scope| {
        let (_running, over) = mpsc::channel::<()>();
        scope.spawn(move || {
            if over.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
                let _ = std::io::Write::write_all(
                    &mut std::io::stderr(),
                    format!("{name} has passed its deadline\n").as_bytes(),
                );
                std::process::exit(1);
            }
        });
        work()
    })
}

#[derive(Clone, Copy)]
pub struct Job {
    pub n_pes: u32,
    pub operations: Operations,
    pub place: Place,
    pub timeout: Option<Duration>,
    /// The PE whose processor applies atomics, if any.
    pub processor_atomics: Option<u32>,
    pub yields: bool,
    pub on_failure: fn(&BackendError),
}

impl Job {
    pub fn new(n_pes: u32, operations: Operations) -> Self {
        Self {
            n_pes,
            operations,
            place: Place::Host,
            timeout: Some(DEADLINE / 2),
            processor_atomics: None,
            yields: true,
            on_failure: |error| eprintln!("the progress thread says: {error}"),
        }
    }

    /// Connects, runs `body` on each PE with its whole heap, and ends the job properly.
    pub fn run(self, open: impl Fn(u32) -> Box<dyn Fabric> + Sync, body: impl Fn(&Pe) + Sync) {
        self.run_raw(open, |pe| {
            let pe = pe.unwrap();
            pe.grow(CAPACITY);
            body(&pe);
            pe.leave();
        });
    }

    /// Gives `body` the outcome of connecting.
    pub fn run_raw(
        self,
        open: impl Fn(u32) -> Box<dyn Fabric> + Sync,
        body: impl Fn(Result<Pe, BackendError>) + Sync,
    ) {
        let meeting = &Meeting::new(self.n_pes);
        let run_pe = &|me| {
            let heap = Arc::new(TestHeap::new(self.place));
            let gather = &|mine: &[u8]| Ok(meeting.gather(me, mine));
            let network = Network::connect(open(me), self.setup(me, heap.clone(), gather));
            body(network.map(|network| Pe {
                me,
                n_pes: self.n_pes,
                network,
                heap,
                meeting: Some(meeting),
            }));
        };
        within_deadline(|| {
            thread::scope(|scope| {
                let start = |me| scope.spawn(move || meeting.attend(|| run_pe(me)));
                let threads: Vec<_> = (0..self.n_pes).map(start).collect();
                let passed: Vec<_> = threads.into_iter().map(|t| t.join().unwrap()).collect();
                assert!(!passed.contains(&false), "a PE failed");
            });
        });
    }

    pub fn setup(self, my_pe: u32, heap: Arc<TestHeap>, gather: rushmem_net::Gather) -> Setup {
        Setup {
            my_pe,
            n_pes: self.n_pes,
            heap,
            gather,
            timeout: self.timeout,
            operations: self.operations,
            processor_atomics: self.processor_atomics == Some(my_pe),
            yields: self.yields,
            on_failure: self.on_failure,
        }
    }
}

pub struct Meeting {
    /// What each PE has brought to each gather, or `None` once a PE has panicked.
    brought: Mutex<Option<Vec<Vec<Vec<u8>>>>>,
    changed: Condvar,
}

impl Meeting {
    fn new(n_pes: u32) -> Self {
        Self {
            brought: Mutex::new(Some(vec![Vec::new(); n_pes as usize])),
            changed: Condvar::new(),
        }
    }

    fn attend(&self, work: impl FnOnce()) -> bool {
        let passed = catch_unwind(AssertUnwindSafe(work)).is_ok();
        if !passed {
            *self.brought.lock().unwrap() = None;
            self.changed.notify_all();
        }
        passed
    }

    fn gather(&self, me: u32, mine: &[u8]) -> Vec<Vec<u8>> {
        let mut brought = self.brought.lock().unwrap();
        let round = brought.as_mut().map_or(0, |all| {
            all[me as usize].push(mine.to_vec());
            all[me as usize].len() - 1
        });
        self.changed.notify_all();
        let is_early =
            |all: &mut Option<Vec<Vec<_>>>| all.iter().flatten().any(|b| b.len() <= round);
        let brought = self.changed.wait_while(brought, is_early).unwrap();
        let all = brought
            .as_ref()
            .map(|all| all.iter().map(|b| b[round].clone()).collect());
        drop(brought);
        all.expect("another PE has failed")
    }
}

pub struct Pe<'a> {
    pub me: u32,
    pub n_pes: u32,
    pub network: Network,
    pub heap: Arc<TestHeap>,
    pub meeting: Option<&'a Meeting>,
}

pub fn at(pe: u32, offset: usize) -> Target {
    Target {
        context: ContextId::DEFAULT,
        pe,
        offset,
    }
}

impl Pe<'_> {
    /// Blocks without touching the network.
    pub fn meet(&self) {
        self.meeting.map(|meeting| meeting.gather(self.me, &[]));
    }

    pub fn grow(&self, size: usize) {
        self.heap.size.store(size, SeqCst);
        self.meet();
    }

    pub fn leave(self) {
        self.network.quiet(Pending::All).unwrap();
        self.meet();
        self.network.stop();
        self.meet();
    }

    pub fn next(&self) -> u32 {
        (self.me + 1) % self.n_pes
    }

    pub fn quiet(&self) {
        self.try_quiet().unwrap();
    }

    pub fn try_quiet(&self) -> Result<(), BackendError> {
        self.network.quiet(Pending::Context(ContextId::DEFAULT))
    }

    pub fn fence(&self) {
        self.network.fence(ContextId::DEFAULT).unwrap();
    }

    #[inline]
    pub fn put(&self, to: Target, data: &[u8]) {
        // SAFETY: the data outlives the call.
        unsafe {
            self.network
                .put(to, data.as_ptr(), data.len(), Completion::OnReturn)
        }
        .unwrap();
    }

    pub fn put_signal(&self, to: Target, data: &[u8], signal: usize, amo: Amo) {
        let (network, signal) = (
            &self.network,
            (
                Target {
                    offset: signal,
                    ..to
                },
                amo,
            ),
        );
        // SAFETY: the data outlives the call.
        unsafe { network.put_signal(to, data.as_ptr(), data.len(), Completion::OnReturn, signal) }
            .unwrap();
    }

    pub fn get(&self, from: Target, bytes: usize) -> Vec<u8> {
        let mut data = vec![0; bytes];
        // SAFETY: the buffer outlives the call.
        unsafe {
            self.network
                .get(from, data.as_mut_ptr(), bytes, Completion::OnReturn)
        }
        .unwrap();
        data
    }

    #[inline]
    pub fn update(&self, target: Target, amo: Amo) {
        // SAFETY: there is no reply.
        unsafe { self.network.atomic(target, amo, None) }.unwrap();
    }

    pub fn fetch(&self, target: Target, amo: Amo) -> u64 {
        let mut old = 0_u64;
        let reply = Reply {
            dest: (&raw mut old).cast(),
            completion: Completion::OnReturn,
        };
        // SAFETY: `old` outlives the call.
        unsafe { self.network.atomic(target, amo, Some(reply)) }.unwrap();
        old
    }

    /// Polls until this PE's word at `offset` is at least `value`.
    pub fn wait_for(&self, offset: usize, value: u64) {
        while self.heap.word(offset).load(SeqCst) < value {
            self.network.progress().unwrap();
            thread::yield_now();
        }
    }
}
