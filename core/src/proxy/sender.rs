//! A kernel's end of the rings.
//!
//! The work is out of line and takes only scalars, so that a kernel pays for it with no stack
//! frame. A wave holds at most one slot a lane and never waits for another while it does, so a
//! full ring cannot deadlock, even where lanes run in lock-step.
//!
//! Lanes exchange what they need before they wait, and then all of them wait. So their mask need not
//! be [lasting](Lanes::lasting).

use super::request::Packed;
use super::{Action, Bus, Memory, RINGS, Request, Ring, SLOT_BYTES, Tickets, stand_in};
use crate::arch::Lane;
use crate::chunk::Chunk;
use crate::control::ring_tickets_offset;
use crate::copy::copy_shared;
use crate::cpu::Point;
use crate::lanes::Lanes;
use crate::transport::{Amo, ContextId, Target, Word};
use crate::turn::Turn;
use crate::{Ctx, Group, LaneMask};

/// The calling thread's wave among those that share a transfer. A lone thread is a wave of one.
#[derive(Clone, Copy)]
pub(crate) struct Crew {
    pub(crate) mask: LaneMask,
    pub(crate) wave: u32,
    pub(crate) waves: u32,
}

impl Crew {
    /// Whether `lane` of the calling wave is the first of all its threads.
    #[inline(always)]
    pub(crate) fn is_led_by(self, lane: u32) -> bool {
        self.wave == 0 && self.mask.lowest() == lane
    }

    /// The calling wave by itself, and its turn among the others.
    #[inline(always)]
    pub(crate) fn one_wave_each(self) -> (Self, Turn) {
        let (rank, size) = (self.wave as usize, self.waves as usize);
        let (wave, waves) = (0, 1);
        (
            Self {
                wave,
                waves,
                ..self
            },
            Turn { rank, size },
        )
    }
}

/// The rings, as one thread of a kernel sees them.
#[derive(Clone, Copy)]
struct Rings<'a> {
    lane: Lane<'a>,
    heap: usize,
    address: usize,
}

/// A place that a kernel reaches through the proxy.
#[derive(Clone, Copy)]
pub(crate) struct Sender<'a> {
    rings: Rings<'a>,
    pub(crate) target: Target,
}

impl<'a> Sender<'a> {
    /// # Safety
    /// The context's state has a proxy.
    #[inline(always)]
    pub(crate) unsafe fn new<G: Group>(ctx: &Ctx<'a, G>, target: Target) -> Self {
        let rings = Rings {
            lane: ctx.lane,
            heap: ctx.state.heap,
            address: ctx.state.proxy,
        };
        Self { rings, target }
    }

    /// The calling thread's part of a put, or of a get. It is done with `local` on return.
    ///
    /// # Safety
    /// The bytes at `local` are mapped.
    #[inline(always)]
    pub(crate) unsafe fn transfer(self, action: Action, crew: Crew, local: usize, bytes: usize) {
        let [place, pe, ..] = self.pack(self.request(action, 0));
        let Crew { mask, wave, waves } = crew;
        // SAFETY: the caller's promise.
        unsafe { transfer(self.rings, mask, (wave, waves), (place, pe), (local, bytes)) }
    }

    #[inline(always)]
    pub(crate) fn put_word(self, bytes: usize, value: u64) {
        self.post(Request {
            value,
            ..self.request(Action::PutWord, bytes)
        });
    }

    #[inline(always)]
    pub(crate) fn get_word(self, bytes: usize) -> u64 {
        self.post(Request {
            wants_reply: true,
            ..self.request(Action::Get, bytes)
        })
    }

    /// If it is `fenced`, it comes after all that the workgroup has sent.
    #[inline(always)]
    pub(crate) fn atomic(self, amo: Amo, wants_reply: bool, fenced: bool) -> u64 {
        self.post(Request {
            wants_reply,
            fenced,
            ..Request::atomic(self.target.pe, self.target.offset, amo)
        })
    }

    /// A fence or a quiet of what any workgroup has sent. It waits for the proxy even as a fence,
    /// since what follows may go through another ring.
    #[inline(always)]
    pub(crate) fn order(self, action: Action) {
        drain_others(self.rings);
        self.post(Request {
            wants_reply: true,
            ..self.request(action, 0)
        });
    }

    #[inline(always)]
    fn request(self, action: Action, bytes: usize) -> Request {
        Request::new(action, self.target.pe, self.target.offset, bytes)
    }

    #[inline(always)]
    fn pack(self, request: Request) -> Packed {
        let collective = self.target.context == ContextId::COLLECTIVES;
        Request {
            collective,
            ..request
        }
        .pack()
    }

    #[inline(always)]
    fn post(self, request: Request) -> u64 {
        let [a, b, c, d] = self.pack(request);
        post(self.rings, a, b, c, d)
    }
}

impl Rings<'_> {
    #[inline(always)]
    fn own(self) -> usize {
        (self.address + self.lane.workgroup_index() as usize) % RINGS
    }

    #[inline(always)]
    fn ring(self, index: usize) -> (Ring, Tickets) {
        let first = self.address - self.address % RINGS;
        // SAFETY: one of the proxy's rings, and its words in the heap's control area.
        unsafe {
            let ring = Ring::new(Memory, first + index * <Ring>::BYTES);
            (
                ring,
                Tickets::new(ring, self.heap + ring_tickets_offset(index)),
            )
        }
    }

    #[inline(always)]
    fn pause(self, attempts: u32) {
        stand_in::while_waiting(self.heap, attempts);
        self.lane.pause(attempts);
    }

    #[inline(always)]
    fn back_off(self, attempts: u32) {
        stand_in::while_waiting(self.heap, attempts);
        self.lane.back_off(attempts);
    }

    /// The first of `count` tickets that own their slots. One atomic serves all the lanes.
    #[inline(always)]
    fn take(self, lanes: Lanes, tickets: Tickets, count: u32) -> u64 {
        let first = lanes.actors(lanes.once(|| tickets.take(count.into())), 8);
        tickets.await_slots(first, count.into(), |attempts| self.pause(attempts));
        self.lane.keep_step(Point::Call);
        first
    }

    #[inline(always)]
    fn await_answer(self, ring: Ring, ticket: u64) -> u64 {
        let mut attempts = 0_u32;
        loop {
            if let Some(value) = ring.answer(ticket) {
                self.lane.keep_step(Point::Call);
                return value;
            }
            self.back_off(attempts);
            attempts = attempts.saturating_add(1);
        }
    }
}

/// Sends a request without data, and returns its reply if it wants one.
#[inline(never)]
fn post(rings: Rings, a: u64, b: u64, c: u64, d: u64) -> u64 {
    let (ring, tickets) = rings.ring(rings.own());
    let (lanes, wants_reply) = (
        Lanes::active(rings.lane, 0),
        Request::unpack([a, b, c, d]).wants_reply,
    );
    let askers = rings.lane.ballot(lanes.mask, wants_reply);
    let first = rings.take(lanes, tickets, lanes.mask.count());
    let ticket_of = |lane: u32| first + u64::from(lanes.mask.below(lane).count());
    let ticket = ticket_of(rings.lane.lane_id());
    ring.publish_packed(ticket, [a, b, c, d]);
    if !wants_reply {
        return 0;
    }
    // Answers come nearly in order, so the lanes first watch for the last together. Thousands that
    // each watched their own would choke the bus. It stays until all before it are collected.
    if askers.count() > 1 {
        rings.await_answer(ring, ticket_of(askers.highest()));
    }
    let value = rings.await_answer(ring, ticket);
    ring.collect(ticket);
    value
}

/// Waits until the proxy has taken all that the other rings hold.
#[inline(never)]
fn drain_others(rings: Rings) {
    let (own, mut busy) = (rings.own(), 0_u32);
    // All loads are in flight at once, and mostly find nothing to wait for.
    for index in 0..RINGS {
        let (taken, freed) = rings.ring(index).1.counts();
        busy |= u32::from(taken != freed && index != own) << index;
    }
    for index in LaneMask(busy.into()).lanes() {
        let tickets = rings.ring(index as usize).1;
        tickets.await_freed(tickets.counts().0, u64::MAX, |attempts| {
            rings.back_off(attempts)
        });
        rings.lane.keep_step(Point::Call);
    }
}

/// The waves take slot-sized pieces in turn.
///
/// # Safety
/// The bytes at `local` are mapped.
#[inline(never)]
unsafe fn transfer(
    rings: Rings,
    mask: LaneMask,
    (wave, waves): (u32, u32),
    (place, pe): (u64, u64),
    (local, bytes): (usize, usize),
) {
    let (whole, lane) = (Request::unpack([place, pe, 0, 0]), rings.lane);
    let (lanes, (ring, tickets)) = (Lanes { lane, mask }, rings.ring(rings.own()));
    let turn = Turn {
        rank: lanes.below().count() as usize,
        size: mask.count() as usize,
    };
    let mut done = wave as usize * SLOT_BYTES;
    while done < bytes {
        let (local, mut piece) = (local + done, whole);
        (piece.offset, piece.bytes) = (whole.offset + done, SLOT_BYTES.min(bytes - done));
        done += waves as usize * SLOT_BYTES;
        let ticket = rings.take(lanes, tickets, 1);
        // SAFETY: a part of the caller's bytes, and the slot that the ticket owns.
        unsafe {
            if whole.action == Action::Get {
                piece.wants_reply = true;
                if lanes.acts() {
                    ring.publish(ticket, piece);
                }
                rings.await_answer(ring, ticket);
                Memory.fence();
                copy_shared(turn, local, ring.slot(ticket), piece.bytes);
                lanes.sync();
                if lanes.acts() {
                    Memory.fence();
                    ring.collect(ticket);
                }
            } else if !Word::fits(piece.offset, piece.bytes) {
                copy_shared(turn, ring.slot(ticket), local, piece.bytes);
                lanes.sync();
                if lanes.acts() {
                    Memory.fence();
                    ring.publish(ticket, piece);
                }
            } else if lanes.acts() {
                piece.action = Action::PutWord;
                piece.value = u128::from(Chunk::read(local, piece.bytes)) as u64;
                ring.publish(ticket, piece);
            }
        }
    }
}
