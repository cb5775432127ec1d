//! Checks the proxy's ring in every interleaving and under every reordering that loom knows. The
//! rings are tiny, so that they fill up and wrap around.

use std::collections::HashMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, fence};
use loom::thread;
use rushmem_core::proxy::{Action, Bus, Receiver, Request, Ring, SLOT_BYTES, Tickets};

const TICKETS: usize = 1 << 30;

/// The words and slots of one ring, by address.
struct Model {
    words: HashMap<usize, AtomicU64>,
    slots: HashMap<usize, UnsafeCell<u64>>,
}

#[derive(Clone, Copy)]
struct Checked(&'static Model);

// SAFETY: loom reports any access to a slot that nothing orders.
unsafe impl Send for Checked {}

impl Bus for Checked {
    unsafe fn load(self, address: usize) -> u64 {
        self.0.words[&address].load(Relaxed)
    }
    unsafe fn acquire(self, address: usize) -> u64 {
        self.0.words[&address].load(Acquire)
    }
    unsafe fn store(self, address: usize, value: u64) {
        self.0.words[&address].store(value, Relaxed);
    }
    unsafe fn fetch_add(self, address: usize, amount: u64) -> u64 {
        self.0.words[&address].fetch_add(amount, Relaxed)
    }
    fn fence(self) {
        fence(AcqRel);
    }
}

#[derive(Clone, Copy)]
struct Ends<const SLOTS: usize> {
    bus: Checked,
    ring: Ring<Checked, SLOTS>,
    tickets: Tickets<Checked, SLOTS>,
}

fn until<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    loop {
        match attempt() {
            Some(value) => return value,
            None => thread::yield_now(),
        }
    }
}

impl<const SLOTS: usize> Ends<SLOTS> {
    fn new(model: &mut Option<Box<Model>>) -> Self {
        let first_slot = Ring::<Checked, SLOTS>::BYTES - SLOTS * SLOT_BYTES;
        let words = [0, TICKETS, TICKETS + 8].into_iter();
        let words = words.chain((SLOT_BYTES..first_slot).step_by(8));
        let slots = (0..SLOTS).map(|slot| first_slot + slot * SLOT_BYTES);
        let model = model.insert(Box::new(Model {
            words: words.map(|at| (at, AtomicU64::new(0))).collect(),
            slots: slots.map(|at| (at, UnsafeCell::new(0))).collect(),
        }));
        // SAFETY: the model outlives its threads, and has every word of the ring, zeroed.
        unsafe {
            let bus = Checked(&*std::ptr::from_ref(&**model));
            let ring = Ring::new(bus, 0);
            let tickets = Tickets::new(ring, TICKETS);
            Self { bus, ring, tickets }
        }
    }

    /// Stores `value` in the slot, and returns what it held.
    fn swap_data(self, ticket: u64, value: u64) -> u64 {
        // SAFETY: loom checks that the access is exclusive.
        self.bus.0.slots[&self.ring.slot(ticket)].with_mut(|data| unsafe { data.replace(value) })
    }

    /// Every field depends on `n`, so that a torn request shows.
    fn request(action: Action, n: u64) -> Request {
        Request {
            value: n,
            compare: n,
            wants_reply: action == Action::Get,
            ..Request::new(action, n as u32, n as usize, 8)
        }
    }

    fn send(self, action: Action, n: u64) {
        let ticket = self.tickets.take(1);
        self.tickets.await_slots(ticket, 1, |_| thread::yield_now());
        if action == Action::Put {
            self.swap_data(ticket, n);
            self.bus.fence();
        }
        self.ring.publish(ticket, Self::request(action, n));
        if action == Action::Get {
            assert_eq!(until(|| self.ring.answer(ticket)), n << 32 | n);
            self.bus.fence();
            assert_eq!(self.swap_data(ticket, 0), n);
            self.bus.fence();
            self.ring.collect(ticket);
        }
    }

    fn serve(self, count: usize) -> Vec<u64> {
        let (mut receiver, mut served) = (Receiver::new(self.ring), Vec::new());
        while served.len() < count {
            let (ticket, request) = until(|| {
                receiver.retire();
                receiver.receive()
            });
            let n = request.value;
            assert_eq!(request, Self::request(request.action, n));
            match request.action {
                Action::Put => assert_eq!(self.swap_data(ticket, 0), n),
                Action::Get => {
                    self.swap_data(ticket, n);
                    self.bus.fence();
                    self.ring.reply(ticket, n << 32 | n);
                }
                _ => {}
            }
            served.push(n);
        }
        served
    }
}

/// Each sender's requests must all arrive, once and in its order.
fn check<const SLOTS: usize>(senders: &'static [&'static [(Action, u64)]]) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(2);
    checker.max_branches = 10_000;
    checker.check(move || {
        let mut model = None;
        let ends = Ends::<SLOTS>::new(&mut model);
        let send = |&requests: &&'static [(Action, u64)]| {
            thread::spawn(move || {
                requests
                    .iter()
                    .for_each(|&(action, n)| ends.send(action, n))
            })
        };
        let threads: Vec<_> = senders.iter().map(send).collect();
        let served = ends.serve(senders.concat().len());
        threads.into_iter().for_each(|it| it.join().unwrap());
        for requests in senders {
            let sent: Vec<u64> = requests.iter().map(|&(_, n)| n).collect();
            let arrived = served.iter().filter(|n| sent.contains(n));
            assert_eq!(arrived.copied().collect::<Vec<_>>(), sent);
        }
    });
}

#[test]
fn a_full_ring_holds_its_sender_back() {
    check::<1>(&[&[(Action::Put, 1), (Action::Put, 2)]]);
}

#[test]
fn a_reply_keeps_its_slot_until_it_is_collected() {
    check::<1>(&[&[(Action::Get, 1), (Action::Get, 2)]]);
}

#[test]
fn two_senders_share_a_ring() {
    check::<2>(&[&[(Action::PutWord, 1)], &[(Action::Put, 2)]]);
}

#[test]
fn two_senders_take_turns_in_one_slot() {
    check::<1>(&[&[(Action::Put, 1)], &[(Action::Put, 2)]]);
}
