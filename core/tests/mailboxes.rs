//! Scratch memory is not reused too early, and the 32-bit numbers in mailboxes may wrap around, which
//! takes a busy CPU some minutes. Two threads play the PEs, so that a test can move the count forward.

use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use rushmem_core::cpu::Host;
use rushmem_core::device::{CONTROL_BYTES, State};
use rushmem_core::transport::{Amo, Completion, Limits, Pending, Reply, Target, Transport};
use rushmem_core::{BackendError, Ctx, Sum, SymSlice};

const HEAP: usize = CONTROL_BYTES + 128;

type Done = Result<(), BackendError>;

/// Both heaps are mapped, so it is never called.
struct Unused;

// SAFETY: it touches nothing.
unsafe impl Transport for Unused {
    fn limits(&self) -> Limits {
        Limits::new(8)
    }
    unsafe fn put(&self, _: Target, _: *const u8, _: usize, _: Completion) -> Done {
        unreachable!()
    }
    unsafe fn get(&self, _: Target, _: *mut u8, _: usize, _: Completion) -> Done {
        unreachable!()
    }
    unsafe fn atomic(&self, _: Target, _: Amo, _: Option<Reply>) -> Done {
        unreachable!()
    }
    fn quiet(&self, _: Pending) -> Done {
        unreachable!()
    }
}

/// Gets the context, the control area and four words of data.
type Part<T> = fn(&Ctx, SymSlice<u64>, SymSlice<u64>) -> T;

fn play<T>(my_pe: u32, window: usize, part: Part<T>) -> T {
    let host = Host {
        transport: &Unused,
        limits: Unused.limits(),
        poll: None,
        heap_len: HEAP.into(),
        contexts_created: 0.into(),
        spins_before_yield: 0,
        yield_now: thread::yield_now,
        still_waiting: |_, _, _| 0,
        unobserved: None,
        before_failing: || (),
        nanoseconds: || 0,
    };
    let heap = window + my_pe as usize * HEAP;
    let state = State {
        my_pe,
        n_pes: 2,
        mapped_pes: 2,
        heap,
        window,
        stride: HEAP,
        ..State::default()
    };
    // SAFETY: two zeroed heaps, which are never freed, and parts of them.
    let (shmem, control, data) = unsafe {
        (
            Ctx::on_cpu(state, &host, None),
            SymSlice::<u64>::from_offset(0, CONTROL_BYTES / 8),
            SymSlice::<u64>::from_offset(CONTROL_BYTES, 4),
        )
    };
    part(&shmem, control, data)
}

fn on_two_pes<T: Send + 'static>(part: Part<T>) -> [T; 2] {
    let window = vec![0_u128; 2 * HEAP / 16].leak().as_mut_ptr() as usize;
    let (sender, results) = mpsc::channel();
    for (pe, sender) in [(0, sender.clone()), (1, sender)] {
        thread::spawn(move || sender.send(play(pe, window, part)));
    }
    [(); 2].map(|()| results.recv_timeout(Duration::from_secs(60)).unwrap())
}

#[test]
fn old_words_do_not_pass_for_new() {
    static MEETING: Barrier = Barrier::new(2);
    let sums = on_two_pes(|shmem, control, data| {
        let sum = |len: usize, value: u64| {
            (0..len).for_each(|i| shmem.local(data).set(i, value));
            shmem.reduce(shmem.world(), Sum, data.slice(..len), data.slice(..len));
        };
        // Mailing 1 leaves its number in four words' worth of mailbox.
        sum(4, 1);
        let count = (0..control.len())
            .find(|&i| shmem.local(control).get(i) == 1)
            .unwrap();
        shmem.local(control).set(count, u64::from(u32::MAX) - 1);
        MEETING.wait();
        sum(1, 2);
        // The next is number 1 again. PE 0 would take the old words for PE 1's, which come late.
        thread::sleep(Duration::from_millis(50) * shmem.my_pe());
        sum(4, 5);
        [0, 1, 2, 3].map(|i| shmem.local(data).get(i))
    });
    assert_eq!(sums, [[10; 4]; 2]);
}

#[test]
fn a_root_that_runs_ahead_overwrites_no_unread_broadcast() {
    let heard = on_two_pes(|shmem, _, data| {
        Vec::from_iter((0..12_000).map(|round: u64| {
            let root = round as u32 / 5000 % 2;
            if shmem.my_pe() == root {
                shmem.local(data).set(3, round);
            } else if round.is_multiple_of(500) {
                thread::sleep(Duration::from_millis(2));
            }
            shmem.broadcast(shmem.world(), data, data, root);
            shmem.local(data).get(3)
        }))
    });
    assert_eq!(heard, [(); 2].map(|()| Vec::from_iter(0..12_000)));
}
