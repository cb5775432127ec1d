//! What NVIDIA and AMD share: the lane handle, kernel entry points and fault reports.

use core::marker::PhantomData;
use core::panic::Location;
use core::sync::atomic::AtomicU32;

#[cfg(feature = "guest")]
use super::guest as kernel;
use super::{Fence, Order, fence, fetch, load, store, target};
use crate::LaneMask;
use crate::cpu::{Host, Point, SimThread};
use crate::fault::{Cause, Fault, Position, Record};
use crate::long_wait::{Manner, Wait};
use crate::observe::Place;
use crate::transport::{Amo, AmoOp};

/// The calling GPU thread.
#[derive(Clone, Copy)]
pub(crate) struct Lane<'a>(PhantomData<(&'a (), *const ())>);

macro_rules! forward {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        #[inline(always)]
        pub(crate) fn $name(self, $($argument: $type),*) $(-> $result)? {
            target::$name($($argument),*)
        }
    )*};
}

impl<'a> Lane<'a> {
    pub(super) const CALLER: Self = Self(PhantomData);

    #[inline(always)]
    pub(crate) fn thread_index(self) -> u32 {
        kernel::thread_index()
    }

    #[inline(always)]
    pub(crate) fn workgroup_size(self) -> u32 {
        kernel::workgroup_size()
    }

    forward! {
        workgroup_index() -> u32;
        workgroup_count() -> u32;
        wave_size() -> u32;
        lane_id() -> u32;
        ballot(mask: LaneMask, predicate: bool) -> LaneMask;
        all(mask: LaneMask, predicate: bool) -> bool;
        agree(mask: LaneMask, predicate: bool) -> bool;
        matching(mask: LaneMask, word: u64) -> Option<LaneMask>;
        sync_wave(mask: LaneMask);
        sync_workgroup();
        count_workgroup(predicate: bool) -> u32;
        workgroup_memory() -> usize;
        clock() -> u64;
    }

    #[inline(always)]
    pub(crate) fn on_cpu(_: &'a Host<'a>, _: Option<&'a SimThread<'a>>) -> Self {
        target::trap()
    }

    #[inline(always)]
    pub(crate) fn active_mask(self, _step: u8) -> LaneMask {
        target::active_mask()
    }

    #[inline(always)]
    pub(crate) fn lock_step(self) -> bool {
        cfg!(target_arch = "amdgpu")
    }

    #[inline(always)]
    pub(crate) fn keep_step(self, _: Point) {}

    #[inline(always)]
    pub(crate) fn host(self) -> Option<&'a Host<'a>> {
        None
    }

    #[inline(always)]
    pub(crate) fn with_host(self, _: &'a Host<'a>) -> Self {
        self
    }

    /// Returns what to pass as `since` the next time; that starts as 0.
    #[inline(always)]
    pub(crate) fn still_waiting(self, wait: Wait, place: Place, since: u32) -> u32 {
        // Scalars travel in registers.
        time_wait(
            wait.manner,
            wait.offset,
            wait.wanted,
            wait.seen,
            place,
            since,
        )
    }

    #[inline(always)]
    pub(crate) fn is_host_thread(self) -> bool {
        false
    }

    #[inline(always)]
    pub(crate) fn shuffle(self, mask: LaneMask, value: u64, bytes: usize, from: u32) -> u64 {
        let low = u64::from(target::shuffle(mask, value as u32, from));
        if bytes <= 4 {
            return low;
        }
        u64::from(target::shuffle(mask, (value >> 32) as u32, from)) << 32 | low
    }

    #[inline(always)]
    pub(crate) fn pause(self, _attempts: u32) {}

    #[inline(always)]
    pub(crate) fn back_off(self, attempts: u32) {
        for _ in 0..(attempts / 8).min(16) {
            target::doze();
        }
    }

    #[inline(always)]
    pub(crate) fn share_time(self) {}
}

/// A kernel that rushmem launches, which has one dimension.
#[cfg(not(feature = "guest"))]
mod kernel {
    pub(super) use super::target::{thread_index, workgroup_size};

    /// The address of the device's record, which the host stores here when it loads the module.
    #[unsafe(export_name = "rushmem_fault_record")]
    static mut FAULT_RECORD: usize = 0;

    #[inline(always)]
    pub(super) fn fault_record() -> usize {
        // SAFETY: the host wrote the address before any kernel ran.
        unsafe { (&raw const FAULT_RECORD).read_volatile() }
    }
}

#[inline(always)]
#[track_caller]
pub(crate) fn raise(cause: Cause, [a, b, c]: [u64; 3]) -> ! {
    // Scalars travel in registers; an array would give every kernel a stack frame.
    report(cause, a, b, c, Location::caller())
}

/// For a panic, `a` and `b` are the message's address and length. Every check calls this, so each
/// parameter costs code everywhere.
#[cold]
#[inline(never)]
fn report(cause: Cause, a: u64, b: u64, c: u64, place: &Location) -> ! {
    let record = kernel::fault_record() as *mut Record;
    if record.is_null() {
        target::trap();
    }
    // SAFETY: the record stays mapped while the module is loaded. Only the thread that claims it
    // writes the rest, and the host reads it only once `ready` is set.
    unsafe {
        let claim = Amo::new(AmoOp::Swap, 1_u32);
        if fetch(&raw mut (*record).claimed as usize, claim, Order::Relaxed) == 0 {
            let values = [a, b, c];
            (*record).fault = Fault { cause, values };
            (*record).position = Position {
                workgroup: target::workgroup_index(),
                thread: kernel::thread_index(),
            };
            // A guest's user has no use for a line of ours, and its module no room for text.
            if !cfg!(feature = "guest") {
                (*record).line = place.line();
                (*record).file.set(place.file().as_bytes());
            }
            if !cfg!(feature = "guest") && cause == Cause::Panic {
                (*record)
                    .message
                    .set(core::slice::from_raw_parts(a as *const u8, b as usize));
            }
            fence(Fence::Full);
            store(&raw mut (*record).ready as usize, 4, 1);
        }
    }
    // The host ends the job meanwhile. A trap at once would also fail every other process that
    // shares this GPU, and their errors would bury this one.
    for _ in 0..5000 {
        target::nap();
    }
    target::trap()
}

#[cold]
#[inline(never)]
fn time_wait(manner: Manner, offset: usize, wanted: u64, seen: u64, at: Place, since: u32) -> u32 {
    let record = kernel::fault_record() as *mut Record;
    let now = Wait::coarse(target::clock());
    if since == 0 || since == Wait::REPORTED || record.is_null() {
        return if since == 0 { now } else { since };
    }
    let own_line = if cfg!(feature = "guest") {
        0
    } else {
        at.line()
    };
    // SAFETY: the record stays mapped while the module is loaded. Only the thread that claims the
    // report writes it, and the host reads it only once `ready` is set.
    unsafe {
        let board = &(*record).long_waits;
        let (report, word) = (board.report.get(), |it: &AtomicU32| it.as_ptr() as usize);
        let patience = load(word(&board.patience), 4, Order::Relaxed) as u32;
        if patience == 0 || Wait::between(since, now) < patience {
            return since;
        }
        if fetch(
            word(&board.claimed),
            Amo::new(AmoOp::Swap, 1_u32),
            Order::Acquire,
        ) != 0
        {
            // One thread speaks for all that wait at the same line.
            let line = load(&raw const (*report).line as usize, 4, Order::Relaxed);
            return if line == own_line.into() {
                Wait::REPORTED
            } else {
                since
            };
        }
        (*report).wait = Wait {
            manner,
            offset,
            wanted,
            seen,
        };
        (*report).position = Position {
            workgroup: target::workgroup_index(),
            thread: kernel::thread_index(),
        };
        (*report).line = own_line;
        if !cfg!(feature = "guest") {
            (*report).file.set(at.file().as_bytes());
        }
        fence(Fence::Full);
        store(word(&board.ready), 4, 1);
    }
    Wait::REPORTED
}

#[cfg(rushmem_panic_handler)]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    // Formatting would cost every kernel registers and stack, so only fixed messages get through.
    let message = match cfg!(feature = "guest") {
        true => report(Cause::Panic, 0, 0, 0, Location::caller()),
        false => info.message().as_str().unwrap_or(""),
    };
    let place = info.location().unwrap_or(Location::caller());
    report(
        Cause::Panic,
        message.as_ptr() as u64,
        message.len() as u64,
        0,
        place,
    )
}

/// Defines a kernel's entry point. Its parameters are plain words, since a struct passed by value
/// silently becomes a pointer on AMD.
#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_gpu_kernel)]
macro_rules! __gpu_entry {
    ($symbol:literal, $signature:expr, $body:path) => {
        $crate::__gpu_entry!($symbol, $signature, $body;
            a0 a1 a2 a3 a4 a5 a6 a7 b0 b1 b2 b3 b4 b5 b6 b7 c0 c1 c2 c3 c4 c5 c6 c7
            d0 d1 d2 d3 d4 d5 d6 d7 e0 e1 e2 e3 e4 e5 e6 e7 f0 f1 f2 f3 f4 f5 f6 f7
            g0 g1);
    };
    ($symbol:literal, $signature:expr, $body:path; $($word:ident)*) => {
        #[unsafe(export_name = $symbol)]
        unsafe extern "gpu-kernel" fn __rushmem_entry($($word: u64),*) {
            // SAFETY: the host launches entry points only with `Parameters`.
            unsafe {
                let (ctx, arguments) = $crate::__private::enter([$($word),*], $signature);
                $body(ctx, &arguments)
            }
        }
    };
}

pub(crate) mod exported {
    use super::{Cause, Lane, raise};
    use crate::Ctx;
    use crate::device::{Arguments, Parameters};

    pub use crate::__gpu_entry as gpu_entry;

    /// Decodes an entry point's parameters.
    ///
    /// # Safety
    /// `words` are the [`Parameters`] of the running launch.
    #[inline(always)]
    #[track_caller]
    pub unsafe fn enter<'a>(
        words: [u64; Parameters::WORDS],
        signature: u32,
    ) -> (Ctx<'a>, Arguments) {
        // SAFETY: every bit pattern is a valid `Parameters`.
        let parameters: Parameters = unsafe { core::mem::transmute(words) };
        if parameters.signature ^ signature > u32::from(crate::arch::MAY_USE_NETWORK) {
            raise(Cause::StaleModule, [0; 3]);
        }
        let ctx = Ctx::new(parameters.state, Lane::CALLER);
        (ctx, parameters.arguments)
    }
}
