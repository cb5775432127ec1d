//! Waiting for this PE's symmetric memory to change.

use crate::arch::{self, Order};
use crate::cpu::Point;
use crate::proxy::stand_in;
use crate::{Ctx, Group, KernelArg, Scalar, Sym};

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
        T::from_word(self.by_leader(
            #[inline(always)]
            |shmem| {
                let mut seen = value;
                shmem.spin_until(|| {
                    seen = shmem.read_own(cell, Order::Acquire);
                    cmp.holds(seen, value)
                });
                seen.to_word()
            },
        ))
    }

    /// Whether [`wait_until`](Self::wait_until) would return at once.
    #[inline(always)]
    #[track_caller]
    pub fn test<T: Scalar>(&self, cell: Sym<T>, cmp: Cmp, value: T) -> bool {
        1 == self.by_leader(|shmem| {
            shmem
                .poll(cmp.holds(shmem.read_own(cell, Order::Acquire), value))
                .into()
        })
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

    /// Every wait of the library is this loop.
    #[inline(always)]
    pub(crate) fn spin_until(&self, mut done: impl FnMut() -> bool) {
        let mut attempts = 0_u32;
        self.lane.keep_step(Point::Wait);
        while !done() {
            self.lend_a_hand(attempts);
            self.lane.pause(attempts);
            attempts = attempts.saturating_add(1);
        }
        self.lane.keep_step(Point::Waited);
    }

    #[inline(always)]
    fn lend_a_hand(&self, attempts: u32) {
        if !self.lane.is_host_thread() && !self.state.maps_all() {
            stand_in::while_waiting(self.state.heap, attempts);
        }
    }

    /// Passes the outcome of a test on. The caller is likely to try again after a failure.
    #[inline(always)]
    pub(crate) fn poll(&self, success: bool) -> bool {
        if !success {
            self.lend_a_hand(u32::MAX);
            self.lane.pause(0);
        }
        success
    }
}
