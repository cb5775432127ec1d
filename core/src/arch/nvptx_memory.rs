//! Words of memory in PTX.
//!
//! Rust's own relaxed atomics have no `.sys` scope on this target, so they would be wrong across
//! GPUs while passing every test on one. Every function that takes an address needs it to be
//! global memory, mapped, and aligned to the width.

use core::arch::asm;

use super::{Fence, Order};
use crate::transport::{Amo, AmoOp};

/// Runs an instruction whose address is `[global]`, the global-window form of `$address`.
macro_rules! global {
    ($address:expr, [$($text:expr),+], $($operands:tt)*) => {
        asm!(
            concat!(
                "{{ .reg .u64 global; cvta.to.global.u64 global, {address};\n\t",
                $($text),+,
                "\n\t}}"
            ),
            address = in(reg64) $address,
            $($operands)*
            options(nostack),
        )
    };
}

/// Runs an instruction that yields `{old}`, with the order and the system scope filled in.
macro_rules! read {
    ($address:expr, $order:expr, $name:literal, [$($text:expr),+], $class:ident, $int:ty, $($operands:tt)*) => {{
        let old: $int;
        match $order {
            Order::Relaxed => global!(
                $address, [$name, ".relaxed.sys.global.", $($text),+],
                old = out($class) old, $($operands)*
            ),
            Order::Acquire => global!(
                $address, [$name, ".acquire.sys.global.", $($text),+],
                old = out($class) old, $($operands)*
            ),
        }
        u64::from(old)
    }};
}

#[inline(always)]
pub(crate) unsafe fn load(address: usize, bytes: usize, order: Order) -> u64 {
    macro_rules! ld {
        ($type:literal, $class:ident, $int:ty) => {
            read!(
                address,
                order,
                "ld",
                [$type, " {old}, [global];"],
                $class,
                $int,
            )
        };
    }
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        match bytes {
            1 => ld!("u8", reg16, u16),
            2 => ld!("u16", reg16, u16),
            4 => ld!("u32", reg32, u32),
            _ => ld!("u64", reg64, u64),
        }
    }
}

#[inline(always)]
pub(crate) unsafe fn store(address: usize, bytes: usize, value: u64) {
    macro_rules! st {
        ($type:literal, $class:ident, $int:ty) => {
            global!(
                address, ["st.relaxed.sys.global.", $type, " [global], {value};"],
                value = in($class) value as $int,
            )
        };
    }
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        match bytes {
            1 => st!("u8", reg16, u16),
            2 => st!("u16", reg16, u16),
            4 => st!("u32", reg32, u32),
            _ => st!("u64", reg64, u64),
        }
    }
}

/// Applies `amo` and returns the old value.
#[inline(always)]
pub(crate) unsafe fn fetch(address: usize, amo: Amo, order: Order) -> u64 {
    macro_rules! atom {
        ($op:literal, $bits:literal, $class:ident, $int:ty) => {
            read!(
                address, order, "atom", [$op, $bits, " {old}, [global], {value};"], $class, $int,
                value = in($class) amo.operand as $int,
            )
        };
    }
    macro_rules! on {
        ($bits:literal, $class:ident, $int:ty) => {
            match amo.op {
                AmoOp::Fetch => load(address, amo.bytes, order),
                AmoOp::Swap => atom!("exch.b", $bits, $class, $int),
                AmoOp::Add => atom!("add.u", $bits, $class, $int),
                AmoOp::And => atom!("and.b", $bits, $class, $int),
                AmoOp::Or => atom!("or.b", $bits, $class, $int),
                AmoOp::Xor => atom!("xor.b", $bits, $class, $int),
                AmoOp::CompareSwap => read!(
                    address, order, "atom",
                    ["cas.b", $bits, " {old}, [global], {compare}, {value};"], $class, $int,
                    compare = in($class) amo.compare as $int,
                    value = in($class) amo.operand as $int,
                ),
            }
        };
    }
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        match amo.bytes {
            4 => on!("32", reg32, u32),
            _ => on!("64", reg64, u64),
        }
    }
}

/// Applies `amo` without waiting for the old value.
#[inline(always)]
pub(crate) unsafe fn update(address: usize, amo: Amo) {
    macro_rules! red {
        ($op:literal, $bits:literal, $class:ident, $int:ty) => {
            global!(
                address, ["red.relaxed.sys.global.", $op, $bits, " [global], {value};"],
                value = in($class) amo.operand as $int,
            )
        };
    }
    macro_rules! on {
        ($bits:literal, $class:ident, $int:ty) => {
            match amo.op {
                AmoOp::Swap => store(address, amo.bytes, amo.operand),
                AmoOp::Add => red!("add.u", $bits, $class, $int),
                AmoOp::And => red!("and.b", $bits, $class, $int),
                AmoOp::Or => red!("or.b", $bits, $class, $int),
                AmoOp::Xor => red!("xor.b", $bits, $class, $int),
                AmoOp::Fetch | AmoOp::CompareSwap => drop(fetch(address, amo, Order::Relaxed)),
            }
        };
    }
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        match amo.bytes {
            4 => on!("32", reg32, u32),
            _ => on!("64", reg64, u64),
        }
    }
}

#[inline(always)]
pub(crate) fn fence(strength: Fence) {
    // SAFETY: a fence accesses nothing. Without `nomem`, it holds the compiler back too.
    unsafe {
        match strength {
            Fence::AcquireRelease => asm!("fence.acq_rel.sys;", options(nostack)),
            Fence::Full => asm!("fence.sc.sys;", options(nostack)),
        }
    }
}

// The grid barrier's word is never touched by a peer. The scope check in CI lets an instruction
// without `.sys` pass only if it carries the comment below.

#[inline(always)]
pub(crate) unsafe fn grid_arrive(address: usize, amount: u32) -> u32 {
    let old: u32;
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        global!(
            address, ["atom.release.gpu.global.add.u32 {old}, [global], {amount}; // grid barrier"],
            old = out(reg32) old, amount = in(reg32) amount,
        );
    }
    old
}

#[inline(always)]
pub(crate) unsafe fn grid_poll(address: usize) -> u32 {
    let word: u32;
    // SAFETY: the caller passes a mapped, aligned word.
    unsafe {
        global!(
            address, ["ld.acquire.gpu.global.u32 {word}, [global]; // grid barrier"],
            word = out(reg32) word,
        );
    }
    word
}
