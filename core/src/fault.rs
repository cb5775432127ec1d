//! Misuse that the core detects at run time, and how it is reported.
//!
//! SHMEM operations return no errors: a bad argument ends the job. On a CPU the report goes to the
//! handler; a GPU thread leaves it in a [`Record`] for the host.

use core::fmt::{self, Display};
use core::panic::Location;
use core::sync::atomic::{AtomicU32, Ordering};

use crate::arch;
use crate::long_wait::LongWaits;

/// What went wrong. The doc of each variant lists the [`Fault::values`] that go with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum Cause {
    /// The kernel panicked.
    Panic,
    /// The PE, and the number of PEs.
    NoSuchPe,
    /// The index, and the length.
    Index,
    /// The start, the end, and the length.
    Range,
    /// The address, and the size in bytes.
    OutsideHeap,
    /// The address or offset, and the alignment needed.
    Misaligned,
    /// The elements needed, and the elements there.
    TooShort,
    /// The stride, and the block's length.
    Stride,
    /// The length, and the number of equal parts that it should have.
    Indivisible,
    /// The offsets of the destination and the source.
    Overlap,
    /// The world or the shared team was to be destroyed.
    PredefinedTeam,
    /// A team was used that is destroyed, or was never made.
    DeadTeam,
    /// A lock was released that nobody holds.
    NotLocked,
    /// The lane, and the mask.
    InactiveLane,
    /// A grid barrier in a launch that is not cooperative.
    NotCooperative,
    /// The module was built from another version of the kernel.
    StaleModule,
    /// Two lanes that run in lock-step, and asked for one lock at once.
    LockInStep,
    /// A number from C that stands for no comparison.
    NoSuchComparison,
    /// A number from C that stands for no change of a signal.
    NoSuchSignalOp,
    /// No fault: a kernel of C's ends the job with this status.
    GlobalExit,
}

/// A [`Cause`] with its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Fault {
    /// What went wrong.
    pub cause: Cause,
    /// The numbers that the cause lists.
    pub values: [u64; 3],
}

impl Fault {
    /// A fault, unless `holds`.
    #[inline(always)]
    pub fn unless<const N: usize>(
        holds: bool,
        cause: Cause,
        values: [usize; N],
    ) -> Result<(), Self> {
        let value = |i: usize| if i < N { values[i] as u64 } else { 0 };
        if holds {
            Ok(())
        } else {
            Err(Self {
                cause,
                values: [value(0), value(1), value(2)],
            })
        }
    }
}

impl core::error::Error for Fault {}

impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [a, b, c] = self.values;
        match self.cause {
            Cause::Panic => write!(f, "the kernel panicked"),
            Cause::NoSuchPe => write!(
                f,
                "PE {a} is out of range: PEs are 0 to {}",
                b.saturating_sub(1)
            ),
            Cause::Index => write!(f, "index {a} is out of range for {b} elements"),
            Cause::Range => write!(f, "range {a}..{b} is out of range for {c} elements"),
            Cause::OutsideHeap => {
                write!(f, "the {b} bytes at {a:#x} are outside the symmetric heap")
            }
            Cause::Misaligned => write!(
                f,
                "{a:#x} is misaligned: atomics and other accesses to this type need a multiple of {b}"
            ),
            Cause::TooShort => write!(f, "a buffer of {b} elements is too short: {a} are needed"),
            Cause::Stride => write!(
                f,
                "a stride of {} is less than its block of {b} elements",
                a as i64
            ),
            Cause::Indivisible => write!(f, "a length of {a} is not a multiple of {b}"),
            Cause::Overlap => write!(
                f,
                "the destination at offset {a:#x} overlaps the source at offset {b:#x}"
            ),
            Cause::PredefinedTeam => write!(f, "only a team that was split can be destroyed"),
            Cause::DeadTeam => write!(f, "the team has been destroyed, or was not made on this PE"),
            Cause::LockInStep => write!(
                f,
                "lanes {a} and {b} of a wave ask for one lock at once, which never ends where \
                 lanes run in lock-step: use `with_lock`, or take it as a wave"
            ),
            Cause::NotLocked => write!(f, "the lock to release is not held"),
            Cause::InactiveLane => write!(f, "lane {a} is not among the active lanes {b:#x}"),
            Cause::NotCooperative => write!(f, "a grid barrier needs a cooperative launch"),
            Cause::NoSuchComparison => {
                write!(f, "cmp is {}, not one of the CMP constants", a as i32)
            }
            Cause::NoSuchSignalOp => {
                write!(f, "sig_op is {}, not SIGNAL_SET or SIGNAL_ADD", a as i32)
            }
            Cause::GlobalExit => write!(f, "a kernel ended the job with status {}", a as i32),
            Cause::StaleModule => write!(
                f,
                "the module was built for other kernel parameters, another rushmem than {}, or without the proxy that this job needs: rebuild it",
                env!("CARGO_PKG_VERSION")
            ),
        }
    }
}

/// Where in a grid a thread is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Position {
    /// The workgroup's index in the grid.
    pub workgroup: u32,
    /// The thread's index in the workgroup.
    pub thread: u32,
}

impl Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "workgroup {}, thread {}", self.workgroup, self.thread)
    }
}

/// Takes the reason and the place in the user's code, and ends the job.
pub type Handler = fn(&dyn Display, &Location) -> !;

static HANDLER: spin::Once<Handler> = spin::Once::new();

/// Sets what a fault on the CPU does in place of a panic. Only the first call counts.
pub fn set_handler(handler: Handler) {
    HANDLER.call_once(|| handler);
}

/// Ends the job from a CPU thread.
#[cold]
#[track_caller]
pub fn fail(reason: &dyn Display) -> ! {
    match HANDLER.get() {
        Some(handler) => handler(reason, Location::caller()),
        None => panic!("{reason}"),
    }
}

/// Ends the job unless `holds`.
#[inline(always)]
#[track_caller]
pub(crate) fn require<const N: usize>(holds: bool, cause: Cause, values: [usize; N]) {
    if let Err(fault) = Fault::unless(holds, cause, values) {
        arch::raise(fault.cause, fault.values);
    }
}

/// The first fault of a GPU, in memory that the host can read while the kernel still runs. All
/// zeros mean no fault.
#[repr(C)]
pub struct Record {
    pub(crate) claimed: AtomicU32,
    pub(crate) ready: AtomicU32,
    pub(crate) fault: Fault,
    pub(crate) position: Position,
    pub(crate) line: u32,
    pub(crate) file: Text,
    pub(crate) message: Text,
    pub(crate) long_waits: LongWaits,
}

impl Record {
    /// The `usize` global of every module in which the host stores its record's address.
    pub const SYMBOL: &core::ffi::CStr = c"rushmem_fault_record";

    /// The record, if a thread has completed it.
    ///
    /// # Safety
    /// `record` started as zeros, lives for `'a`, and is written only by rushmem kernels.
    pub unsafe fn completed<'a>(record: *const Self) -> Option<&'a Self> {
        // SAFETY: nothing but `claimed`, an atomic, changes once `ready` is set.
        unsafe { ((*record).ready.load(Ordering::Acquire) != 0).then(|| &*record) }
    }

    /// What went wrong.
    pub fn fault(&self) -> Fault {
        self.fault
    }

    /// Where its kernels report long waits.
    ///
    /// # Safety
    /// As for [`completed`](Self::completed).
    pub unsafe fn long_waits<'a>(record: *const Self) -> &'a LongWaits {
        // SAFETY: the caller's promise, and all of it that changes is in atomics or cells.
        unsafe { &(*record).long_waits }
    }

    /// The thread that faulted.
    pub fn position(&self) -> Position {
        self.position
    }
}

impl Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.fault)?;
        if self.message.len > 0 {
            write!(f, ": {}", self.message)?;
        }
        if self.file.len > 0 {
            write!(f, " (at {}:{})", self.file, self.line)?;
        }
        Ok(())
    }
}

/// The end of a string, with a layout that host and GPU agree on.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Text {
    len: usize,
    bytes: [u8; 256],
}

impl Text {
    #[allow(dead_code, reason = "only GPUs write records")]
    pub(crate) fn set(&mut self, text: &[u8]) {
        let skipped = text.len().saturating_sub(self.bytes.len());
        self.len = text.len() - skipped;
        for (to, from) in self.bytes.iter_mut().zip(text.iter().skip(skipped)) {
            *to = *from;
        }
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut chunks = self.bytes[..self.len].utf8_chunks();
        chunks.try_for_each(|chunk| f.write_str(chunk.valid()))
    }
}
