//! Puts and gets of evenly spaced elements or blocks.

use std::ptr;

use rushmem::Strides;

use crate::call::Call;
use crate::constant_data;
use crate::failure::{fail, require_buffer};
use crate::rma::local;

/// C's description of blocks of `T`, in bytes. A stride that makes blocks overlap ends the job.
#[inline]
pub fn strides<T>(call: Call, (dst, sst): (isize, isize), block: usize, count: usize) -> Strides {
    let stride = |name, stride: isize| match usize::try_from(stride) {
        Ok(stride) if stride >= block => stride,
        _ if count <= 1 || block == 0 => block,
        _ => {
            call.routine.enter();
            fail!("{name} is {stride}, but must be at least {block}")
        }
    };
    let strides = Strides {
        dest: stride("dst", dst),
        source: stride("sst", sst),
        block,
        count,
    };
    strides.in_bytes::<T>()
}

/// How far the blocks reach in the destination and in the source.
pub fn extents(strides: Strides) -> (usize, usize) {
    let extent = |stride: usize| match strides.count.checked_sub(1) {
        Some(gaps) if strides.block > 0 => {
            gaps.saturating_mul(stride).saturating_add(strides.block)
        }
        _ => 0,
    };
    (extent(strides.dest), extent(strides.source))
}

macro_rules! strided {
    ($($elements:ident, $blocks:ident: $bytes:ident;)*) => {$(
        pub unsafe fn $elements<T>(call: Call, dest: *mut T, source: *const T, dst: isize, sst: isize, len: usize, pe: i32) {
            // SAFETY: the caller's promise.
            unsafe { $blocks(call, dest, source, dst, sst, 1, len, pe) }
        }

        #[allow(clippy::too_many_arguments, reason = "the C routine's")]
        pub unsafe fn $blocks<T>(
            call: Call,
            dest: *mut T,
            source: *const T,
            dst: isize,
            sst: isize,
            block: usize,
            count: usize,
            pe: i32,
        ) {
            let strides = strides::<T>(call, (dst, sst), block, count);
            // SAFETY: the caller's promise.
            unsafe { $bytes(call, dest.cast(), source.cast(), strides, pe) }
        }
    )*};
}

strided! {
    iput, ibput: put;
    iget, ibget: get;
}

#[inline(never)]
unsafe fn put(call: Call, dest: *mut u8, source: *const u8, strides: Strides, pe: i32) {
    let ((this, shmem, pe), (to, from)) = (call.towards(pe), extents(strides));
    require_buffer("source", source, from);
    // SAFETY: the caller's buffer.
    let source = unsafe { local(source, from) };
    shmem.put_strided(this.symmetric(dest, to), source, strides, pe);
}

#[inline(never)]
unsafe fn get(call: Call, dest: *mut u8, source: *const u8, strides: Strides, pe: i32) {
    let ((this, shmem, pe), (to, from)) = (call.towards(pe), extents(strides));
    require_buffer("dest", dest, to);
    // SAFETY: the caller's buffer, and constants are readable.
    unsafe {
        if this.find(source, from).is_none() && constant_data::holds(source, from) {
            for i in 0..strides.count {
                ptr::copy(
                    source.add(i * strides.source),
                    dest.add(i * strides.dest),
                    strides.block,
                );
            }
        } else {
            shmem.get_strided(local(dest, to), this.symmetric(source, from), strides, pe);
        }
    }
}
