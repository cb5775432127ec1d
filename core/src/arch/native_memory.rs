//! Words of memory through Rust's own atomics, which are system-scoped on CPUs and AMD GPUs.
//!
//! Every function that takes an address needs it mapped, and aligned to the width.

use core::sync::atomic::Ordering::{self, AcqRel, Acquire, Relaxed, SeqCst};
use core::sync::atomic::{self, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::{Fence, Order};
use crate::transport::{Amo, AmoOp};

#[inline(always)]
fn ordering(order: Order) -> Ordering {
    match order {
        Order::Relaxed => Relaxed,
        Order::Acquire => Acquire,
    }
}

#[inline(always)]
pub(crate) unsafe fn load(address: usize, bytes: usize, order: Order) -> u64 {
    let order = ordering(order);
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        match bytes {
            1 => AtomicU8::from_ptr(address as _).load(order).into(),
            2 => AtomicU16::from_ptr(address as _).load(order).into(),
            4 => AtomicU32::from_ptr(address as _).load(order).into(),
            _ => AtomicU64::from_ptr(address as _).load(order),
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn store(address: usize, bytes: usize, value: u64) {
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        match bytes {
            1 => AtomicU8::from_ptr(address as _).store(value as u8, Relaxed),
            2 => AtomicU16::from_ptr(address as _).store(value as u16, Relaxed),
            4 => AtomicU32::from_ptr(address as _).store(value as u32, Relaxed),
            _ => AtomicU64::from_ptr(address as _).store(value, Relaxed),
        }
    }
}

/// Applies `amo` and returns the old value.
#[inline(always)]
pub(crate) unsafe fn fetch(address: usize, amo: Amo, order: Order) -> u64 {
    let order = ordering(order);
    macro_rules! on {
        ($atomic:ty, $int:ty) => {{
            // SAFETY: the caller passes a mapped, aligned word.
            let cell = unsafe { <$atomic>::from_ptr(address as _) };
            let operand = amo.operand as $int;
            match amo.op {
                AmoOp::Fetch => cell.load(order),
                AmoOp::Swap => cell.swap(operand, order),
                AmoOp::Add => cell.fetch_add(operand, order),
                AmoOp::And => cell.fetch_and(operand, order),
                AmoOp::Or => cell.fetch_or(operand, order),
                AmoOp::Xor => cell.fetch_xor(operand, order),
                AmoOp::CompareSwap => cell
                    .compare_exchange(amo.compare as $int, operand, order, order)
                    .unwrap_or_else(|old| old),
            }
        }};
    }
    match amo.bytes {
        4 => on!(AtomicU32, u32).into(),
        _ => on!(AtomicU64, u64),
    }
}

/// Applies `amo` without waiting for the old value.
#[inline(always)]
pub(crate) unsafe fn update(address: usize, amo: Amo) {
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        match amo.op {
            AmoOp::Swap => store(address, amo.bytes, amo.operand),
            _ => drop(fetch(address, amo, Order::Relaxed)),
        }
    }
}

#[inline(always)]
pub(crate) fn fence(strength: Fence) {
    atomic::fence(match strength {
        Fence::AcquireRelease => AcqRel,
        Fence::Full => SeqCst,
    });
    #[cfg(target_arch = "amdgpu")]
    super::target::await_write_back();
}

#[inline(always)]
pub(crate) unsafe fn grid_arrive(address: usize, amount: u32) -> u32 {
    fence(Fence::AcquireRelease);
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe { AtomicU32::from_ptr(address as _) }.fetch_add(amount, Relaxed)
}

#[inline(always)]
pub(crate) unsafe fn grid_poll(address: usize) -> u32 {
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe { load(address, 4, Order::Acquire) as u32 }
}
