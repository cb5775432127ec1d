//! Waiting for this PE's symmetric memory to change.

use core::panic::Location;

use crate::arch::{self, Order};
use crate::cpu::Point;
use crate::long_wait::{Kind, Wait};
use crate::observe::{Event, Place};
use crate::proxy::stand_in;
use crate::{Ctx, Group, KernelArg, Scalar, Sym};

/// How often a wait looks at the clock. A CPU's attempts may each give the core away.
pub const ATTEMPTS_A_LOOK: u32 = if arch::IS_GPU { 1 << 16 } else { 1 << 7 };

/// How a cell is compared with a value. The cell is on the left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, KernelArg)]
#[repr(u32)]
pub enum Cmp {
    /// `==`
    Eq,
    /// `!=`
    Ne,
    /// `>`
    Gt,
    /// `>=`
    Ge,
    /// `<`
    Lt,
    /// `<=`
    Le,
}

impl Cmp {
    /// Compares `cell` with `value`.
    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, cell: T, value: T) -> bool {
        match self {
            Self::Eq => cell == value,
            Self::Ne => cell != value,
            Self::Gt => cell > value,
            Self::Ge => cell >= value,
            Self::Lt => cell < value,
            Self::Le => cell <= value,
        }
    }
}

impl<G: Group> Ctx<'_, G> {
    /// Waits until this PE's `cell` compares with `value` as `cmp` says, and returns what it held.
    /// Whatever its writer ordered before the write is then visible.
    #[inline(always)]
    #[track_caller]
    pub fn wait_until<T: Scalar>(&self, cell: Sym<T>, cmp: Cmp, value: T) -> T {
        let place = Location::caller();
        T::from_word(self.by_leader(
            #[inline(always)]
            |shmem| {
                shmem
                    .await_cell(place, Kind::Until, cell, cmp, value)
                    .to_word()
            },
        ))
    }

    /// Whether [`wait_until`](Self::wait_until) would return at once.
    #[inline(always)]
    #[track_caller]
    pub fn test<T: Scalar>(&self, cell: Sym<T>, cmp: Cmp, value: T) -> bool {
        let place = Location::caller();
        1 == self.by_leader(|shmem| {
            let holds = cmp.holds(shmem.read_own(cell, Order::Acquire), value);
            // A program may go on when a test fails, too.
            shmem.tell(place, Event::Saw(cell.offset(), size_of::<T>()));
            shmem.poll(place, holds).into()
        })
    }

    /// What `cell` holds, as an error unless it compares with `value` as `cmp` says.
    #[inline(always)]
    pub(crate) fn check<T: Scalar>(
        &self,
        place: Place,
        cell: Sym<T>,
        cmp: Cmp,
        value: T,
    ) -> Result<T, T> {
        let seen = self.read_own(cell, Order::Acquire);
        if !cmp.holds(seen, value) {
            return Err(seen);
        }
        self.tell(place, Event::Saw(cell.offset(), size_of::<T>()));
        Ok(seen)
    }

    /// The calling thread's wait for one cell.
    #[inline(always)]
    pub(crate) fn await_cell<T: Scalar>(
        &self,
        place: Place,
        kind: Kind,
        cell: Sym<T>,
        cmp: Cmp,
        value: T,
    ) -> T {
        self.spin_until(
            place,
            |seen| Wait::new(kind, cell.offset(), cmp, value, seen),
            #[inline(always)]
            || self.check(place, cell, cmp, value),
        )
    }

    #[inline(always)]
    pub(crate) fn write_own<T: Scalar>(&self, cell: Sym<T>, value: T) {
        // SAFETY: a symmetric element is an aligned part of this PE's heap.
        unsafe {
            arch::store(
                self.state.heap + cell.offset(),
                size_of::<T>(),
                value.to_word(),
            )
        }
    }

    #[inline(always)]
    pub(crate) fn read_own<T: Scalar>(&self, cell: Sym<T>, order: Order) -> T {
        // SAFETY: a symmetric element is an aligned part of this PE's heap.
        T::from_word(unsafe { arch::load(self.state.heap + cell.offset(), size_of::<T>(), order) })
    }

    /// Every wait for a peer is this loop. `attempt` gives the result, or what it saw instead. That
    /// is kept small, and seldom `describe`d, since the loop's registers come out of the kernel's.
    #[inline(always)]
    pub(crate) fn spin_until<R, Seen>(
        &self,
        place: Place,
        describe: impl Fn(Seen) -> Wait,
        mut attempt: impl FnMut() -> Result<R, Seen>,
    ) -> R {
        let (mut attempts, mut since) = (0_u32, 0);
        self.lane.keep_step(Point::Wait);
        self.tell(place, Event::WaitStarts);
        let result = loop {
            let seen = match attempt() {
                Ok(result) => break result,
                Err(seen) => seen,
            };
            self.lend_a_hand(attempts);
            self.lane.pause(attempts);
            attempts += 1;
            if attempts.is_multiple_of(ATTEMPTS_A_LOOK) {
                since = self.lane.still_waiting(describe(seen), place, since);
                attempts = attempts.min(1 << 30);
            }
        };
        self.tell(place, Event::WaitEnds);
        self.lane.keep_step(Point::Waited);
        result
    }

    #[inline(always)]
    fn lend_a_hand(&self, attempts: u32) {
        if !self.lane.is_host_thread() && !self.state.maps_all() {
            stand_in::while_waiting(self.state.heap, attempts);
        }
    }

    /// Passes the outcome of a test on. The caller is likely to try again after a failure.
    #[inline(always)]
    pub(crate) fn poll(&self, place: Place, success: bool) -> bool {
        if !success {
            self.tell(place, Event::Tested);
            self.lend_a_hand(u32::MAX);
            self.lane.pause(0);
        }
        success
    }
}
