//! The constants, strides and addresses of C.

use rushmem_core::device::{CONTROL_BYTES, State};
use rushmem_core::fault::{Cause, Fault};
use rushmem_core::{Cmp, Signal, Strides};

/// The handle of the world. The shared team's is next.
pub const WORLD: u32 = 0;

/// One of the `CMP` constants.
#[inline(always)]
pub fn comparison(cmp: u32) -> Result<Cmp, Fault> {
    Fault::unless(
        cmp <= Cmp::Le as u32,
        Cause::NoSuchComparison,
        [cmp as usize],
    )?;
    // SAFETY: the variants are numbered from 0 to `Le`, as the constants are.
    Ok(unsafe { core::mem::transmute::<u32, Cmp>(cmp) })
}

/// `SIGNAL_SET` or `SIGNAL_ADD`, with its value.
#[inline(always)]
pub fn signal(op: u32, value: u64) -> Result<Signal, Fault> {
    Fault::unless(op <= 1, Cause::NoSuchSignalOp, [op as usize])?;
    Ok(if op == 0 {
        Signal::Set(value)
    } else {
        Signal::Add(value)
    })
}

/// `count` elements of `size` bytes, `dst` and `sst` elements apart, as blocks of bytes, and how far
/// those reach in the destination and the source.
#[inline(always)]
pub fn strides(
    (dst, sst): (isize, isize),
    size: usize,
    count: usize,
) -> Result<(Strides, usize, usize), Fault> {
    let least = dst.min(sst);
    Fault::unless(least >= 1 || count <= 1, Cause::Stride, [least as usize, 1])?;
    let bytes = |stride: isize| (stride.max(1) as usize).saturating_mul(size);
    let reach = |stride: usize| match count {
        0 => 0,
        _ => (count - 1).saturating_mul(stride).saturating_add(size),
    };
    let (dest, source, block) = (bytes(dst), bytes(sst), size);
    Ok((
        Strides {
            dest,
            source,
            block,
            count,
        },
        reach(dest),
        reach(source),
    ))
}

/// Where `pe` has the symmetric `address`, or 0 if that is not mapped or there is no such place.
#[inline(always)]
pub fn mapped(state: &State, address: usize, pe: u32) -> usize {
    match address.wrapping_sub(state.heap) {
        offset if !(CONTROL_BYTES..state.heap_len).contains(&offset) => 0,
        _ if pe == state.my_pe => address,
        offset if state.maps(pe) => state.mapped_heap(pe) + offset,
        _ => 0,
    }
}
