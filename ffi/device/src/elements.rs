//! Single elements: `p`, `g`, atomics and signals. Values travel in the low bits of a word.

use rushmem_core::guest::{ctx, element, if_mapped};

use super::queries::checked;
use crate::arguments::signal;

/// Exports a method of `Ctx`. Only the way to a mapped PE is inlined, to keep callers' loops short.
macro_rules! method {
    ([$($export:tt)*] $order:ident, $type:ident, $name:ident($($value:ident),*) $(-> $result:ty)?) => {
        export! {
            [$($export)*](cell: usize, $($value: u64,)* pe: u32) $(-> $result)? {
                #[cold]
                #[inline(never)]
                fn elsewhere(cell: usize, $($value: u64,)* pe: u32) $(-> $result)? {
                    ctx().$order().$name(element::<$type>(cell), $($value as $type,)* pe) $(as $result)?
                }
                let done = if_mapped::<$type, _>(cell, pe, #[inline(always)] |shmem, cell| {
                    shmem.$order().$name(cell, $($value as $type,)* 0) $(as $result)?
                });
                done.unwrap_or_else(|| elsewhere(cell, $($value,)* pe))
            }
        }
    };
}

/// A fetch comes as NVSHMEM has it, which later operations may overtake, and `_ordered`.
macro_rules! methods {
    ($($type:ident)*: $lists:tt) => {$(methods!($type $lists);)*};
    ($type:ident {$($update:ident $values:tt)*; $($fetch:ident $operands:tt)*}) => {
        $(method!([$update _ $type] thread, $type, $update $values);)*
        $(
            method!([$fetch _ $type] unordered, $type, $fetch $operands -> u64);
            method!([$fetch _ $type _ordered] thread, $type, $fetch $operands -> u64);
        )*
    };
}

methods!(u8 u16 u32 u64: { p(value); g() });
methods!(u32 u64: {
    set(value) inc() add(value) and(value) or(value) xor(value);
    fetch() swap(value) compare_swap(expected, value) fetch_inc()
    fetch_add(value) fetch_and(value) fetch_or(value) fetch_xor(value)
});

export! {
    [signal_op](cell: usize, value: u64, op: u32, pe: u32) {
        ctx().signal(element(cell), checked(signal(op, value)), pe);
    }
}
