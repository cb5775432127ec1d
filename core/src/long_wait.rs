//! What a thread waits for, and how a GPU tells its host that a wait has lasted long.

use core::cell::UnsafeCell;
use core::fmt;
use core::sync::atomic::{AtomicU32, Ordering};

use crate::control::CONTROL_BYTES;
use crate::fault::{Position, Text};
use crate::{Cmp, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Kind {
    Until,
    All,
    /// The rest is about one of the cells.
    Any,
    /// `wanted` is the thread's ticket, and `seen` the one being served.
    Lock,
    Grid,
    Mail,
}

/// It fits one register.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(4))]
pub(crate) struct Manner {
    kind: Kind,
    cmp: u8,
    bits: u8,
    is_signed: bool,
}

/// A condition that does not hold yet.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Wait {
    pub(crate) manner: Manner,
    /// Where in the heap the thread looks.
    pub offset: usize,
    pub(crate) wanted: u64,
    pub(crate) seen: u64,
}

impl Wait {
    /// What a waiter keeps in place of its starting time once it has been reported.
    pub const REPORTED: u32 = u32::MAX;

    /// A clock's ticks in the units of a waiter's starting time, which is never 0.
    #[inline(always)]
    pub const fn coarse(ticks: u64) -> u32 {
        (ticks >> 20) as u32 & (u32::MAX >> 1) | 1
    }

    /// The units between two such times.
    #[inline(always)]
    pub const fn between(since: u32, now: u32) -> u32 {
        now.wrapping_sub(since) & (u32::MAX >> 1)
    }

    #[inline(always)]
    pub(crate) fn new<T: Scalar>(kind: Kind, offset: usize, cmp: Cmp, wanted: T, seen: T) -> Self {
        let manner = Manner {
            kind,
            cmp: cmp as u8,
            bits: 8 * size_of::<T>() as u8,
            is_signed: T::from_word(u64::MAX) < T::zeroed(),
        };
        Self {
            manner,
            offset,
            wanted: wanted.to_word(),
            seen: seen.to_word(),
        }
    }

    /// One without values to show.
    #[inline(always)]
    pub(crate) fn plain(kind: Kind) -> Self {
        Self::new(kind, 0, Cmp::Eq, 0_u32, 0)
    }

    /// Whether it is for the other PEs of a collective.
    pub fn is_in_collective(&self) -> bool {
        self.offset < CONTROL_BYTES && self.manner.kind != Kind::Grid
    }

    /// Describes it, with the address that its offset has for the program.
    pub fn at(self, address: usize) -> impl fmt::Display {
        let Manner {
            kind,
            cmp,
            bits,
            is_signed,
        } = self.manner;
        let value = |word: u64| match is_signed {
            true => i128::from((word << (64 - bits)) as i64 >> (64 - bits)),
            false => word.into(),
        };
        let (wanted, seen) = (value(self.wanted), value(self.seen));
        let cmp = ["==", "!=", ">", ">=", "<", "<="][usize::from(cmp)];
        fmt::from_fn(move |f| match kind {
            Kind::Grid => write!(f, "a grid barrier, for the kernel's other workgroups"),
            _ if self.is_in_collective() => write!(f, "a barrier or collective, for other PEs"),
            Kind::Lock => write!(
                f,
                "lock, at {address:#x} with ticket {wanted}; ticket {seen} holds it"
            ),
            _ => write!(
                f,
                "{}, for the value at {address:#x} to be {cmp} {wanted}; it is {seen}",
                match kind {
                    Kind::All => "wait_all",
                    Kind::Any => "wait_any or wait_some, among others",
                    _ => "wait_until",
                }
            ),
        })
    }
}

/// A GPU thread's word that it has waited long.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Report {
    /// For what.
    pub wait: Wait,
    /// Who.
    pub position: Position,
    pub(crate) line: u32,
    pub(crate) file: Text,
}

impl Report {
    /// The file and the line, if the kernel knows them.
    pub fn place(&self) -> Option<impl fmt::Display> {
        (self.line > 0).then(|| fmt::from_fn(|f| write!(f, "{}:{}", self.file, self.line)))
    }
}

/// Room for one report at a time, in memory that the host and a GPU share. It starts as zeros.
#[repr(C)]
pub struct LongWaits {
    /// In coarse ticks. With 0 nothing is reported.
    pub(crate) patience: AtomicU32,
    pub(crate) claimed: AtomicU32,
    pub(crate) ready: AtomicU32,
    pub(crate) report: UnsafeCell<Report>,
}

impl LongWaits {
    /// Has waits reported that last for this many ticks of the device's clock.
    pub fn set_patience(&self, ticks: u64) {
        let coarse = Wait::coarse(ticks.min(1 << 50));
        self.patience.store(coarse, Ordering::Relaxed);
    }

    /// Returns the report, if there is one, and makes room for the next.
    ///
    /// # Safety
    /// One thread at a time calls it.
    pub unsafe fn take(&self) -> Option<Report> {
        (self.ready.load(Ordering::Acquire) != 0).then(|| {
            // SAFETY: its writer has finished, and no other starts while it is claimed.
            let report = unsafe { self.report.get().read() };
            self.ready.store(0, Ordering::Relaxed);
            self.claimed.store(0, Ordering::Release);
            report
        })
    }
}
