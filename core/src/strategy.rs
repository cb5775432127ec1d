//! How the threads that share a resource coordinate: as lanes of a wave, or not at all.

use crate::arch::Order;
use crate::fault::{Cause, require};
use crate::lanes::Lanes;
use crate::transport::{Amo, AmoOp};
use crate::{AtomicInt, Ctx, LaneMask, Scalar, Sym};

/// A way for threads to share a resource. Every lane of [`mask`](Strategy::mask) must make the
/// same calls to the methods that exchange values.
pub trait Strategy {
    /// The lanes that take part.
    fn mask(&self) -> LaneMask;

    /// The caller's hardware lane number.
    fn lane_id(&self) -> u32;

    /// The `value` of `lane`. A lane that does not take part ends the job.
    #[track_caller]
    fn broadcast<T: Scalar>(&self, value: T, lane: u32) -> T;

    /// Takes a ticket from this PE's `counter`: each lane gets the old value plus its
    /// [logical id](Strategy::active_logical_lane_id).
    #[track_caller]
    fn fetch_incr<T: AtomicInt>(&self, counter: Sym<T>) -> T;

    /// The number of lanes that take part.
    #[inline(always)]
    fn number_active_lanes(&self) -> u32 {
        self.mask().count()
    }

    /// The lowest lane that takes part.
    #[inline(always)]
    fn lowest_active_lane(&self) -> u32 {
        self.mask().lowest()
    }

    /// The number of lanes that take part below the caller.
    #[inline(always)]
    fn active_logical_lane_id(&self) -> u32 {
        self.mask().below(self.lane_id()).count()
    }

    /// Whether the caller is the lowest lane that takes part.
    #[inline(always)]
    fn is_lowest_active_lane(&self) -> bool {
        self.lane_id() == self.lowest_active_lane()
    }

    /// The lowest lane's `value`.
    #[inline(always)]
    #[track_caller]
    fn broadcast_up<T: Scalar>(&self, value: T) -> T {
        self.broadcast(value, self.lowest_active_lane())
    }
}

/// The lanes of a wave that were active together when it was made.
///
/// It keeps that mask, since NVIDIA lanes need not reconverge between two queries.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    ctx: Ctx<'a>,
    lanes: Lanes<'a>,
}

impl<'a> Block<'a> {
    /// Captures the active lanes.
    #[inline(always)]
    #[track_caller]
    pub fn new(ctx: &Ctx<'a>) -> Self {
        Self {
            ctx: *ctx,
            lanes: Lanes::active(ctx.lane, 0).lasting(),
        }
    }

    /// The lanes that pass `true`.
    #[inline(always)]
    pub fn ballot(&self, predicate: bool) -> LaneMask {
        (self.lanes).specialise(|it| it.lane.ballot(it.mask, predicate))
    }

    /// Whether all lanes pass `true`.
    #[inline(always)]
    pub fn all(&self, predicate: bool) -> bool {
        (self.lanes).specialise(|it| it.lane.all(it.mask, predicate))
    }

    /// Waits for all lanes. What each wrote before is then visible to all of them.
    #[inline(always)]
    pub fn sync(&self) {
        self.lanes.specialise(Lanes::sync);
    }
}

impl Strategy for Block<'_> {
    #[inline(always)]
    fn mask(&self) -> LaneMask {
        self.lanes.mask
    }

    #[inline(always)]
    fn lane_id(&self) -> u32 {
        self.ctx.lane.lane_id()
    }

    #[inline(always)]
    fn broadcast<T: Scalar>(&self, value: T, lane: u32) -> T {
        require_active(self.mask(), lane);
        let shuffle = |lanes: Lanes| lanes.shuffle(value.to_word(), size_of::<T>(), lane);
        T::from_word(self.lanes.specialise(shuffle))
    }

    /// One atomic serves all lanes, which must pass the same counter.
    #[inline(always)]
    fn fetch_incr<T: AtomicInt>(&self, counter: Sym<T>) -> T {
        let route = self.ctx.route(counter.offset(), self.ctx.my_pe());
        T::from_word(self.lanes.specialise(
            #[inline(always)]
            |lanes| {
                let add = Amo::new(AmoOp::Add, T::from_word(lanes.mask.count().into()));
                let old = lanes.once(
                    #[inline(always)]
                    || route.fetch_alone(add, self.ctx.fetch_order),
                );
                lanes
                    .actors(old, add.bytes)
                    .wrapping_add(lanes.below().count().into())
            },
        ))
    }
}

/// A thread that owns its resources, and so needs no exchange and no atomic.
#[derive(Clone, Copy)]
pub struct Private<'a>(Ctx<'a>);

impl<'a> Private<'a> {
    /// The strategy of the calling thread alone.
    #[inline(always)]
    pub fn new(ctx: &Ctx<'a>) -> Self {
        Self(*ctx)
    }
}

impl Strategy for Private<'_> {
    #[inline(always)]
    fn mask(&self) -> LaneMask {
        LaneMask(1 << self.lane_id())
    }

    #[inline(always)]
    fn lane_id(&self) -> u32 {
        self.0.lane.lane_id()
    }

    #[inline(always)]
    fn broadcast<T: Scalar>(&self, value: T, lane: u32) -> T {
        require_active(self.mask(), lane);
        value
    }

    /// A load and a store: nobody else may use the counter meanwhile.
    #[inline(always)]
    fn fetch_incr<T: AtomicInt>(&self, counter: Sym<T>) -> T {
        let old = self.0.read_own(counter, Order::Relaxed);
        self.0
            .write_own(counter, T::from_word(old.to_word().wrapping_add(1)));
        old
    }
}

#[inline(always)]
#[track_caller]
fn require_active(mask: LaneMask, lane: u32) {
    let values = [lane as usize, mask.0 as usize];
    require(mask.contains(lane), Cause::InactiveLane, values);
}
