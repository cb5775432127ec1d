//! Atomics. Each has the name of its method in the core.

use rushmem::{Atomic, AtomicInt};

use crate::call::Call;

macro_rules! blocking {
    ($($name:ident<$bound:ident>($($operand:ident),*) $(-> $old:ty)?;)*) => {$(
        #[cfg_attr(not(debug_assertions), inline(always))]
        pub fn $name<T: $bound>(call: Call, cell: *const T, $($operand: T,)* pe: i32) $(-> $old)? {
            call.reach(cell, 1, pe, #[inline(always)] move |shmem, cell, pe| {
                shmem.$name(cell.at(0), $($operand,)* pe)
            })
        }
    )*};
}

macro_rules! fetching {
    ($($name:ident<$bound:ident>($($operand:ident),*);)*) => {
        blocking!($($name<$bound>($($operand),*) -> T;)*);

        pub mod nbi {
            use super::*;
            use crate::failure::require_buffer;

            $(#[inline(never)]
            pub unsafe fn $name<T: $bound>(
                call: Call,
                old: *mut T,
                cell: *const T,
                $($operand: T,)*
                pe: i32,
            ) {
                if old.is_null() {
                    call.routine.enter();
                    require_buffer("fetch", old, 1);
                }
                // SAFETY: the caller's buffer, which it keeps until a quiet.
                call.reach(cell, 1, pe, #[inline(always)] move |shmem, cell, pe| unsafe {
                    shmem.nonblocking_unchecked().$name(&mut *old, cell.at(0), $($operand,)* pe)
                })
            })*
        }
    };
}

blocking! {
    set<Atomic>(value);
    inc<AtomicInt>();
    add<AtomicInt>(value);
    and<AtomicInt>(value);
    or<AtomicInt>(value);
    xor<AtomicInt>(value);
}

fetching! {
    fetch<Atomic>();
    swap<Atomic>(value);
    compare_swap<AtomicInt>(expected, value);
    fetch_inc<AtomicInt>();
    fetch_add<AtomicInt>(value);
    fetch_and<AtomicInt>(value);
    fetch_or<AtomicInt>(value);
    fetch_xor<AtomicInt>(value);
}
