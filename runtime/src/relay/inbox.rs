//! A transport to the heaps that this PE's GPU has mapped, through the courier.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use rushmem_core::BackendError;
use rushmem_core::proxy::{Action, Bus, Memory, Request, SLOT_BYTES, courier};
use rushmem_core::transport::{
    Amo, Completion, ContextId, Limits, Pending, Reply, Target, Transport, Window, Word, copy,
};

use super::Courier;
use crate::process::lock;

const PIECES: Limits = Limits::new(SLOT_BYTES);

/// Looks at the ring after which a waiting thread lets others have its core.
const SPINS: u32 = 2000;

pub(crate) struct Inbox {
    courier: Arc<Courier>,
    window: Window,
    books: Mutex<Books>,
}

#[derive(Default)]
struct Books {
    next: u64,
    freed: u64,
    /// Whether a fence has come since the last request.
    fenced: bool,
    /// Whether the last request wants no reply, so that its being freed will prove nothing.
    unconfirmed: bool,
    /// Replies that are still in their slots: the ticket, where they go, and their size.
    owed: VecDeque<(u64, usize, usize)>,
}

/// One call's hold on the ring. The courier hears of its requests when it is dropped.
struct Turn<'a> {
    courier: &'a Courier,
    books: MutexGuard<'a, Books>,
}

impl Inbox {
    pub(crate) fn new(courier: Arc<Courier>, window: Window) -> Self {
        Self {
            courier,
            window,
            books: Mutex::default(),
        }
    }

    fn turn(&self) -> Turn<'_> {
        Turn {
            courier: &self.courier,
            books: lock(&self.books),
        }
    }
}

impl Turn<'_> {
    /// Waits for a slot, lets `fill` have it, and sends the request.
    #[inline(always)]
    fn send(&mut self, request: Request, fill: impl FnOnce(*mut u8)) -> u64 {
        let (ring, ticket) = (self.courier.ring, self.books.next);
        if ticket - self.books.freed == courier::Inbox::SLOTS {
            self.await_freed(self.books.freed + 1);
        }
        fill(ring.slot(ticket) as *mut u8);
        Memory.fence();
        let fenced = std::mem::take(&mut self.books.fenced);
        ring.publish(ticket, Request { fenced, ..request });
        (self.books.next, self.books.unconfirmed) = (ticket + 1, !request.wants_reply);
        ticket
    }

    /// # Safety
    /// `dest` is writable until the reply is delivered.
    unsafe fn ask(&mut self, request: Request, dest: usize) {
        let ticket = self.send(
            Request {
                wants_reply: true,
                ..request
            },
            |_| {},
        );
        self.books.owed.push_back((ticket, dest, request.bytes));
    }

    fn complete(&mut self, completion: Completion) {
        if completion == Completion::OnQuiet {
            return;
        }
        if self.books.unconfirmed {
            let quiet = Request::new(Action::Quiet, 0, 0, 0);
            self.send(
                Request {
                    wants_reply: true,
                    ..quiet
                },
                |_| {},
            );
        }
        if self.books.freed < self.books.next {
            self.await_freed(self.books.next);
        }
    }

    #[inline(never)]
    fn await_freed(&mut self, count: u64) {
        let (ring, books) = (self.courier.ring, &mut *self.books);
        self.courier.sent(books.next);
        for attempts in (0..SPINS).chain(std::iter::repeat(SPINS)) {
            books.freed = ring.freed();
            match attempts {
                _ if books.freed >= count => break,
                SPINS => std::thread::yield_now(),
                _ => std::hint::spin_loop(),
            }
        }
        while let Some((ticket, dest, bytes)) = books.owed.pop_front_if(|it| it.0 < books.freed) {
            // SAFETY: the slot has not been reused, and `ask` vouches for the destination.
            unsafe { copy(dest as *mut u8, ring.slot(ticket) as *const u8, bytes) };
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.books.freed < self.books.next {
            self.courier.sent(self.books.next);
        }
    }
}

type Done = Result<(), BackendError>;

// SAFETY: sources are copied at once, and replies are delivered by the quiet at the latest.
unsafe impl Transport for Inbox {
    fn limits(&self) -> Limits {
        Limits::new(usize::MAX)
    }

    fn window(&self) -> Option<Window> {
        Some(self.window)
    }

    unsafe fn put(&self, target: Target, source: *const u8, bytes: usize, _: Completion) -> Done {
        let mut turn = self.turn();
        for (Target { pe, offset, .. }, done, bytes) in PIECES.fragments(target, bytes) {
            let mut request = Request::new(Action::Put, pe, offset, bytes);
            // SAFETY: a part of the caller's source, and a word or a slot has room for it.
            let fill = |dest| unsafe { copy(dest, source.add(done), bytes) };
            if Word::fits(offset, bytes) {
                request.action = Action::PutWord;
                fill((&raw mut request.value).cast());
                turn.send(request, |_| {});
            } else {
                turn.send(request, fill);
            }
        }
        Ok(())
    }

    unsafe fn put_words(&self, _: ContextId, words: &[Word]) -> Done {
        let mut turn = self.turn();
        for &word in words {
            turn.send(word.into(), |_| {});
        }
        Ok(())
    }

    unsafe fn get(&self, target: Target, dest: *mut u8, bytes: usize, when: Completion) -> Done {
        let mut turn = self.turn();
        for (Target { pe, offset, .. }, done, bytes) in PIECES.fragments(target, bytes) {
            // SAFETY: a part of the caller's destination.
            unsafe {
                turn.ask(
                    Request::new(Action::Get, pe, offset, bytes),
                    dest as usize + done,
                )
            };
        }
        turn.complete(when);
        Ok(())
    }

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Done {
        let (mut turn, request) = (self.turn(), Request::atomic(target.pe, target.offset, amo));
        match reply {
            Some(reply) => {
                // SAFETY: the caller's promise.
                unsafe { turn.ask(request, reply.dest as usize) };
                turn.complete(reply.completion);
            }
            None => _ = turn.send(request, |_| {}),
        }
        Ok(())
    }

    fn fence(&self, _: ContextId) -> Done {
        lock(&self.books).fenced = true;
        Ok(())
    }

    fn quiet(&self, _: Pending) -> Done {
        self.turn().complete(Completion::OnReturn);
        Ok(())
    }
}
