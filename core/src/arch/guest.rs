//! What differs in a [guest](crate::guest): where the job's state is, and how threads are counted.

use core::mem::offset_of;

use super::target;
use crate::chunk::Chunk;
use crate::device::State;
use crate::fault::Fault;
use crate::guest::Environment;
use crate::reduction::ElementBytes;
use crate::{Ctx, Group, Reduction, Scalar, Sym, SymSlice, Team};

#[cfg(target_arch = "nvptx64")]
mod maker {
    use core::arch::asm;

    unsafe extern "unadjusted" {
        #[link_name = "llvm.nvvm.read.ptx.sreg.tid.y"]
        pub(super) safe fn thread_y() -> u32;
        #[link_name = "llvm.nvvm.read.ptx.sreg.tid.z"]
        pub(super) safe fn thread_z() -> u32;
        #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.y"]
        pub(super) safe fn threads_y() -> u32;
        #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.z"]
        pub(super) safe fn threads_z() -> u32;
    }

    /// The word at `offset` in the environment.
    #[inline(always)]
    pub(super) unsafe fn word(offset: usize) -> u64 {
        let word: u64;
        // SAFETY: the caller stays within the variable, which is constant during a launch.
        unsafe {
            asm!(
                "ld.const.b64 {}, [rushmem_environment+{}];",
                out(reg64) word, in(reg64) offset, options(pure, nomem, nostack),
            );
        }
        word
    }

    /// The same for half a word, which an instruction can then take as its operand.
    #[inline(always)]
    pub(super) unsafe fn half_word(offset: usize) -> u32 {
        let half: u32;
        // SAFETY: as above.
        unsafe {
            asm!(
                "ld.const.b32 {}, [rushmem_environment+{}];",
                out(reg32) half, in(reg64) offset, options(pure, nomem, nostack),
            );
        }
        half
    }
}

#[cfg(target_arch = "amdgpu")]
mod maker {
    pub(super) use core::arch::amdgpu::{workitem_id_y as thread_y, workitem_id_z as thread_z};

    unsafe extern "C" {
        safe fn rushmem_environment_word(index: usize) -> u64;
    }

    #[inline(always)]
    fn threads(dimension: usize) -> u32 {
        let dispatch = core::intrinsics::gpu::amdgpu_dispatch_ptr().cast::<u16>();
        // SAFETY: the workgroup's three sizes follow the first four bytes of the dispatch packet.
        unsafe { dispatch.add(2 + dimension).read().into() }
    }

    #[inline(always)]
    pub(super) fn threads_y() -> u32 {
        threads(1)
    }

    #[inline(always)]
    pub(super) fn threads_z() -> u32 {
        threads(2)
    }

    /// The word at `offset` in the environment.
    #[inline(always)]
    pub(super) unsafe fn word(offset: usize) -> u64 {
        rushmem_environment_word(offset / 8)
    }

    #[inline(always)]
    pub(super) unsafe fn half_word(offset: usize) -> u32 {
        (rushmem_environment_word(offset / 8) >> (offset % 8 * 8)) as u32
    }
}

/// In the order in which threads are packed into waves.
#[inline(always)]
pub(super) fn thread_index() -> u32 {
    let row = maker::thread_z() * maker::threads_y() + maker::thread_y();
    row * target::workgroup_size() + target::thread_index()
}

#[inline(always)]
pub(super) fn workgroup_size() -> u32 {
    target::workgroup_size() * maker::threads_y() * maker::threads_z()
}

/// # Safety
/// The words are within the environment.
#[inline(always)]
unsafe fn words<const N: usize>(offset: usize) -> [u64; N] {
    let mut words = [0; N];
    for (index, word) in words.iter_mut().enumerate() {
        // SAFETY: the caller's promise.
        *word = unsafe { maker::word(offset + index * 8) };
    }
    words
}

#[inline(always)]
pub(super) fn fault_record() -> usize {
    // SAFETY: a field of the environment.
    unsafe { maker::word(offset_of!(Environment, record)) as usize }
}

/// The job's state.
#[inline(always)]
pub fn state() -> State {
    macro_rules! read {
        ($($half:ident)*; $($word:ident)*) => {
            State {
                $($half: maker::half_word(offset_of!(Environment, state.$half)),)*
                $($word: maker::word(offset_of!(Environment, state.$word)) as usize,)*
                ..State::default()
            }
        };
    }
    // SAFETY: fields of the environment.
    unsafe { read!(my_pe n_pes first_mapped mapped_pes; heap heap_len window stride proxy) }
}

/// The calling thread's default context.
#[inline(always)]
pub fn ctx() -> Ctx<'static> {
    Ctx::new(state(), super::Lane::CALLER)
}

/// The same for calls by its group.
#[inline(always)]
pub fn group<G: Group>() -> Ctx<'static, G> {
    ctx().with_group()
}

/// The team with this handle, or zeros.
#[inline(always)]
pub fn team(handle: u32) -> Team {
    let place = offset_of!(Environment, teams) + handle as usize * size_of::<Team>();
    bytemuck::cast(match handle as usize {
        // SAFETY: an element of the environment's table.
        ..Environment::TEAMS => unsafe { words::<{ size_of::<Team>() / 8 }>(place) },
        _ => [0; _],
    })
}

/// An aligned element that starts within the heap also ends there.
#[inline(always)]
fn is_element<T>(address: usize) -> bool {
    // SAFETY: a field of the environment.
    let [first, end] = unsafe { words(offset_of!(Environment, bounds)) };
    (address as u64 >= first) & ((address as u64) < end) & address.is_multiple_of(size_of::<T>())
}

/// Like [`Ctx::symmetric`] for one element.
#[inline(always)]
pub fn element<T: Scalar>(address: usize) -> Sym<'static, T> {
    if !is_element::<T>(address) {
        refuse(address, size_of::<T>());
    }
    // SAFETY: checked above.
    unsafe { SymSlice::from_offset(address - state().heap, 1) }.first()
}

/// Runs `work` if there is such an element and `pe` is mapped, which takes one branch. It gets a
/// context whose only PE, 0, has nothing but the element, and that leaves it nothing to check or add.
#[inline(always)]
pub fn if_mapped<T: Scalar, R>(
    address: usize,
    pe: u32,
    work: impl FnOnce(Ctx, Sym<T>) -> R,
) -> Option<R> {
    let job = state();
    if !(is_element::<T>(address) & job.maps(pe)) {
        return None;
    }
    // SAFETY: a field of the environment.
    let distance = unsafe { maker::word(offset_of!(Environment, distance)) } as usize;
    let window = address.wrapping_add(distance.wrapping_add(pe as usize * job.stride));
    let state = State {
        n_pes: 1,
        mapped_pes: 1,
        window,
        ..State::default()
    };
    // SAFETY: the element is the start of that window.
    let cell = unsafe { SymSlice::from_offset(0, 1) }.first();
    Some(work(Ctx::new(state, super::Lane::CALLER), cell))
}

#[cold]
#[inline(never)]
fn refuse(address: usize, bytes: usize) -> ! {
    use crate::fault::Cause::{Misaligned, OutsideHeap};
    let is_aligned = address & (bytes - 1) == 0;
    let cause = if is_aligned { OutsideHeap } else { Misaligned };
    super::raise(cause, [address as u64, bytes as u64, 0])
}

/// Ends the job.
#[inline(always)]
pub fn raise(fault: Fault) -> ! {
    super::raise(fault.cause, fault.values)
}

/// A reduction of elements of `1 << self.0` bytes, whose function the host language supplies, so
/// that one compiled collective serves all types at full speed.
#[derive(Clone, Copy)]
pub struct Linked(pub u32);

unsafe extern "C" {
    safe fn rushmem_combine(a: u128, b: u128) -> u128;
}

impl Reduction<u8> for Linked {
    #[inline(always)]
    fn combine(self, a: u8, b: u8) -> u8 {
        rushmem_combine(a.into(), b.into()) as u8
    }

    #[inline(always)]
    fn element_bytes(self) -> ElementBytes {
        ElementBytes(1 << (self.0 % 8))
    }

    #[inline(always)]
    fn combine_chunks(self, a: Chunk, b: Chunk) -> Chunk {
        rushmem_combine(a.into(), b.into()).into()
    }
}
