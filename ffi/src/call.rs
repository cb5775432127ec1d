//! A call from C, and its two ways into the core: straight to a mapped PE, or with every check.

use std::ffi::CStr;

use bytemuck::Pod;
use rushmem::{Ctx, SymSlice};

use crate::constants::{CTX_DEFAULT, TEAM_WORLD};
use crate::context::CtxHandle;
use crate::failure::{Routine, fail};
use crate::pe::Pe;
use crate::{lifecycle, window};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Call {
    pub routine: Routine,
    pub ctx: CtxHandle,
}

impl Call {
    #[inline(always)]
    pub fn new(routine: &'static CStr) -> Self {
        Self {
            routine: Routine::new(routine),
            ctx: CTX_DEFAULT,
        }
    }

    #[inline(always)]
    pub fn on(self, ctx: CtxHandle) -> Self {
        Self { ctx, ..self }
    }

    /// Leaves the fast path. The job ends unless the library is initialized.
    #[inline(always)]
    pub fn enter(self) -> &'static Pe {
        self.routine.enter();
        window::get().pe.unwrap_or_else(|| lifecycle::refuse_call())
    }

    /// Like `enter`, with the call's context, in which the job ends unless there is a PE `pe`.
    #[inline]
    pub fn towards(self, pe: i32) -> (&'static Pe, Ctx<'static>, u32) {
        let this = self.enter();
        let shmem = self.ctx.resolve(this);
        (this, shmem, rank("PE", pe, shmem.n_pes()))
    }

    /// The fast path: a context and a place, if they are valid and `pe` is mapped. All contexts of
    /// a team are alike towards such a PE.
    #[inline(always)]
    pub fn mapped<T: Pod>(
        self,
        start: *const T,
        len: usize,
        pe: i32,
    ) -> Option<(Ctx<'static>, SymSlice<'static, T>)> {
        let window = window::get();
        if self.ctx.team() != TEAM_WORLD || !window.state.maps(pe as u32) {
            return None;
        }
        // SAFETY: no PE is mapped until the library is initialized.
        Some((unsafe { window.ctx() }, window.find(start, len)?))
    }

    /// Runs `operation` on `len` symmetric elements of `pe`, by whichever way there is.
    #[inline(always)]
    pub fn reach<T: Pod, R>(
        self,
        start: *const T,
        len: usize,
        pe: i32,
        operation: impl Operation<T, R>,
    ) -> R {
        match self.mapped(start, len, pe) {
            Some((shmem, place)) => operation(&shmem, place, pe as u32),
            None => reach_slowly(start, operation, pe, len, self.routine, self.ctx),
        }
    }
}

/// What is done with a context, a place and a PE.
pub trait Operation<T, R>: FnOnce(&Ctx<'static>, SymSlice<'static, T>, u32) -> R {}
impl<T, R, F: FnOnce(&Ctx<'static>, SymSlice<'static, T>, u32) -> R> Operation<T, R> for F {}

/// A C function cannot unwind, so the fast path jumps here and needs no stack frame.
#[cold]
#[inline(never)]
extern "C" fn reach_slowly<T: Pod, R>(
    start: *const T,
    operation: impl Operation<T, R>,
    pe: i32,
    len: usize,
    routine: Routine,
    ctx: CtxHandle,
) -> R {
    let (this, shmem, pe) = Call { routine, ctx }.towards(pe);
    operation(&shmem, this.symmetric(start, len), pe)
}

/// The argument `name` as one of `pes` ranks. Any other value ends the job.
#[inline(always)]
pub fn rank(name: &str, pe: i32, pes: u32) -> u32 {
    if pe as u32 >= pes {
        fail!("{name} {pe} is out of range: PEs are 0 to {}", pes - 1);
    }
    pe as u32
}
