//! Counts what collectives cost each PE of a large job without mapped heaps. A thread plays each PE.

use std::collections::BTreeSet;
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread::{self, Thread};
use std::time::Duration;

use rushmem_core::cpu::Host;
use rushmem_core::device::{CONTROL_BYTES, State};
use rushmem_core::transport::{
    Amo, Completion, ContextId, Limits, Pending, Reply, Target, Transport, copy,
};
use rushmem_core::{BackendError, Ctx, Sum, SymSlice};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

const PAGE: usize = 4096;
const HEAP: usize = (CONTROL_BYTES + 1024).next_multiple_of(PAGE);

type Done = Result<(), BackendError>;

#[derive(Default)]
struct Pe {
    thread: OnceLock<Thread>,
    /// For each signal of this PE, the longest chain of messages that has led to it.
    chains: Mutex<Vec<(usize, u64)>>,
}

#[derive(Clone, Debug, Default)]
struct Cost {
    messages: usize,
    peers: BTreeSet<u32>,
    /// The longest chain of messages that ends here.
    steps: u64,
    /// The pages of its heap that are in memory.
    state_bytes: usize,
}

struct Counting<'a> {
    pes: &'a [Pe],
    heaps: usize,
    me: usize,
    cost: Mutex<Cost>,
    in_tree: bool,
}

impl Counting<'_> {
    fn send(&self, target: Target) -> *mut u8 {
        let mut cost = self.cost.lock().unwrap();
        cost.messages += 1;
        cost.peers.insert(target.pe);
        (self.heaps + target.pe as usize * HEAP + target.offset) as *mut u8
    }

    /// What has arrived for later rounds has not been waited for, and is no part of the chain.
    /// Later rounds have signals at higher offsets.
    fn steps_before(&self, signal: usize, passes_on: bool) -> u64 {
        let chains = self.pes[self.me].chains.lock().unwrap();
        let earlier = chains
            .iter()
            .filter(|it| it.0 < signal || (passes_on && it.0 == signal));
        earlier.map(|it| it.1).max().unwrap_or(0)
    }
}

// SAFETY: every operation is done on return, within a heap.
unsafe impl Transport for Counting<'_> {
    fn limits(&self) -> Limits {
        Limits::new(PAGE)
    }
    unsafe fn put(&self, target: Target, source: *const u8, bytes: usize, _: Completion) -> Done {
        // SAFETY: the core's promise.
        unsafe { copy(self.send(target), source, bytes) };
        Ok(())
    }
    unsafe fn get(&self, target: Target, dest: *mut u8, bytes: usize, _: Completion) -> Done {
        // SAFETY: the core's promise.
        unsafe { copy(dest, self.send(target), bytes) };
        Ok(())
    }
    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Done {
        assert!(reply.is_none(), "a round trip");
        // Only a tree's result is passed on under the signal that brought it, to higher ranks.
        let passes_on = self.in_tree && target.pe as usize > self.me;
        let (peer, steps) = (
            &self.pes[target.pe as usize],
            self.steps_before(target.offset, passes_on),
        );
        peer.chains.lock().unwrap().push((target.offset, steps + 1));
        // SAFETY: the core's promise.
        unsafe { amo.apply(self.send(target)) };
        peer.thread.get().map(Thread::unpark);
        Ok(())
    }
    fn quiet(&self, _: Pending) -> Done {
        Ok(())
    }
    fn fence(&self, _: ContextId) -> Done {
        Ok(())
    }
}

fn resident_bytes(heap: usize) -> usize {
    let mut pages = vec![0_u8; HEAP / PAGE];
    // SAFETY: a mapped heap, and a byte for each of its pages.
    let status = unsafe { libc::mincore(heap as _, HEAP, pages.as_mut_ptr()) };
    assert_eq!(status, 0);
    pages.iter().filter(|&page| page & 1 == 1).count() * PAGE
}

fn play(pes: &[Pe], heaps: usize, me: usize, reduces: bool) -> Cost {
    pes[me].thread.get_or_init(thread::current);
    let transport = Counting {
        pes,
        heaps,
        me,
        cost: Mutex::default(),
        in_tree: reduces,
    };
    let host = Host {
        transport: &transport,
        limits: transport.limits(),
        poll: None,
        heap_len: HEAP.into(),
        contexts_created: 0.into(),
        spins_before_yield: 0,
        yield_now: || thread::park_timeout(Duration::from_secs(1)),
        still_waiting: |_, _, _| 0,
        unobserved: None,
        before_failing: || (),
        nanoseconds: || 0,
    };
    let (n, heap) = (pes.len() as u64, heaps + me * HEAP);
    let state = State {
        my_pe: me as u32,
        n_pes: n as u32,
        heap,
        ..State::default()
    };
    // SAFETY: a zeroed heap, and a part of it.
    let (shmem, data) = unsafe {
        let data = SymSlice::<u64>::from_offset(CONTROL_BYTES, 8);
        (Ctx::on_cpu(state, &host, None), data)
    };
    if reduces {
        (0..8).for_each(|i| shmem.local(data).set(i, (me * i) as u64));
        shmem.reduce(shmem.world(), Sum, data, data);
        (0..8).for_each(|i| assert_eq!(shmem.local(data).get(i), i as u64 * n * (n - 1) / 2));
    } else {
        shmem.barrier_all();
    }
    Cost {
        steps: transport.steps_before(usize::MAX, false),
        state_bytes: resident_bytes(heap),
        ..transport.cost.lock().unwrap().clone()
    }
}

/// The most messages, peers, steps and bytes of state of any PE.
fn worst(n: usize, reduces: bool) -> [usize; 4] {
    let (access, lazily) = (
        ProtFlags::READ | ProtFlags::WRITE,
        MapFlags::PRIVATE | MapFlags::NORESERVE,
    );
    // SAFETY: the kernel picks addresses that are not in use, and the advice is for those.
    let heaps = unsafe {
        let heaps = mmap_anonymous(std::ptr::null_mut(), n * HEAP, access, lazily).unwrap();
        libc::madvise(heaps, n * HEAP, libc::MADV_NOHUGEPAGE);
        heaps as usize
    };
    let pes: &[Pe] = Vec::from_iter((0..n).map(|_| Pe::default())).leak();
    let (sender, costs) = mpsc::channel();
    for me in 0..n {
        let (sender, thread) = (sender.clone(), thread::Builder::new().stack_size(128 << 10));
        thread
            .spawn(move || sender.send(play(pes, heaps, me, reduces)))
            .unwrap();
    }
    let worst = (0..n).fold([0; 4], |worst, _| {
        let cost = costs.recv_timeout(Duration::from_secs(120)).unwrap();
        let own = [
            cost.messages,
            cost.peers.len(),
            cost.steps as usize,
            cost.state_bytes,
        ];
        [0, 1, 2, 3].map(|i| worst[i].max(own[i]))
    });
    // SAFETY: all PEs are done.
    unsafe { munmap(heaps as _, n * HEAP) }.unwrap();
    worst
}

#[test]
fn barriers_and_small_reductions_take_logarithmic_steps() {
    for (n, levels) in [(9, 2), (64, 2), (100, 3), (512, 3), (4096, 4)] {
        let (barrier, sum) = (worst(n, false), worst(n, true));
        println!("{n} PEs: [messages, peers, steps, bytes] barrier {barrier:?}, sum {sum:?}");
        let [messages, peers, steps, state] = barrier;
        assert!(messages <= 7 * levels && peers <= 7 * levels, "{barrier:?}");
        assert!(steps == levels && state <= 2 * PAGE, "{barrier:?}");
        // A put and a signal for each child.
        let [messages, peers, steps, state] = sum;
        assert!(messages <= 14 * levels && peers <= 7 * levels, "{sum:?}");
        assert!((levels..=2 * levels).contains(&steps), "{sum:?}");
        assert!(state <= (3 + 2 * levels) * PAGE, "{sum:?}");
    }
}
