//! Contexts, and the ordering of their operations.

use rushmem::transport::ContextId;
use rushmem::{Ctx, CtxOptions, Session};

use crate::call::{Call, rank};
use crate::constants::*;
use crate::failure::{fail, give, require_buffer};
use crate::pe::Pe;
use crate::rma::local;
use crate::team::TeamHandle;
use crate::{lifecycle, window};

/// The context's id above its team's handle. A context holds nothing else, so it needs no memory.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct CtxHandle(pub usize);

#[repr(C)]
pub struct SessionConfig {
    total_ops: usize,
}

impl CtxHandle {
    #[inline(always)]
    pub fn team(self) -> TeamHandle {
        TeamHandle(self.0 as u32 as usize)
    }

    /// The context. A handle without a living team ends the job.
    #[inline]
    pub fn resolve(self, this: &Pe) -> Ctx<'static> {
        let shmem = this.shmem().with_id(ContextId((self.0 >> 32) as u32));
        if self.team() == TEAM_WORLD {
            return shmem;
        }
        match this.teams.find(self.team()) {
            Some(entry) => shmem.within(entry.team),
            None if self == CTX_INVALID => fail!("the context is SHMEM_CTX_INVALID"),
            None => fail!(
                "{:#x} is not a context, or its team has been destroyed",
                self.0
            ),
        }
    }
}

/// The call's context, unless it is the invalid one, on which some routines do nothing.
#[inline]
fn unless_invalid(call: Call) -> Option<Ctx<'static>> {
    let this = call.enter();
    (call.ctx != CTX_INVALID).then(|| call.ctx.resolve(this))
}

pub unsafe fn ctx_create(call: Call, options: i64, handle: *mut CtxHandle) -> i32 {
    // SAFETY: the caller's promise.
    unsafe { team_create_ctx(call, TEAM_WORLD, options, handle) }
}

pub unsafe fn team_create_ctx(
    call: Call,
    team: TeamHandle,
    options: i64,
    handle: *mut CtxHandle,
) -> i32 {
    const KNOWN: [(i32, CtxOptions); 3] = [
        (CTX_SERIALIZED, CtxOptions::SERIALIZED),
        (CTX_PRIVATE, CtxOptions::PRIVATE),
        (CTX_NOSTORE, CtxOptions::NO_STORE),
    ];
    let this = call.enter();
    let chosen = KNOWN
        .iter()
        .filter(|&&(bit, _)| options & i64::from(bit) != 0);
    let all_known = chosen.clone().count() == options.count_ones() as usize;
    let created = (this.teams.unless_invalid(team).filter(|_| all_known))
        .and_then(|_| {
            this.shmem()
                .create_ctx(chosen.map(|&(_, it)| it).collect())
                .ok()
        })
        .map(|ctx| CtxHandle((ctx.id().0 as usize) << 32 | team.0));
    // SAFETY: the caller's promise.
    unsafe { give("ctx", handle, created.unwrap_or(CTX_INVALID)) };
    created.is_none().into()
}

pub fn ctx_destroy(call: Call, handle: CtxHandle) {
    if lifecycle::ended_at_exit() {
        return;
    }
    quiet(call.on(handle));
    if handle == CTX_DEFAULT {
        call.enter();
        fail!("SHMEM_CTX_DEFAULT cannot be destroyed");
    }
}

pub unsafe fn ctx_get_team(call: Call, handle: CtxHandle, team: *mut TeamHandle) -> i32 {
    let is_invalid = unless_invalid(call.on(handle)).is_none();
    // SAFETY: the caller's promise.
    unsafe { give("team", team, handle.team()) };
    is_invalid.into()
}

pub unsafe fn ctx_session_start(
    call: Call,
    handle: CtxHandle,
    options: i64,
    config: *const SessionConfig,
    mask: i64,
) {
    let Some(shmem) = unless_invalid(call.on(handle)) else {
        return;
    };
    let total_ops = (mask & i64::from(CTX_SESSION_TOTAL_OPS) != 0).then(|| {
        require_buffer("config", config, 1);
        // SAFETY: the caller's structure.
        unsafe { (*config).total_ops }
    });
    shmem.start_session(Session {
        batch: options & i64::from(CTX_SESSION_BATCH) != 0,
        total_ops: total_ops.filter(|&count| count != usize::MAX),
    });
}

pub fn ctx_session_stop(call: Call, handle: CtxHandle) {
    unless_invalid(call.on(handle)).inspect(|shmem| shmem.stop_session());
}

/// Orders the call's context, at once if no PE is behind a network.
#[inline(always)]
fn order(call: Call, operation: impl Fn(&Ctx)) {
    #[cold]
    #[inline(never)]
    extern "C" fn slowly(call: Call, operation: impl Fn(&Ctx)) {
        unless_invalid(call).inspect(operation);
    }
    let window = window::get();
    if window.pe.is_some() && window.state.maps_all() && call.ctx.team() == TEAM_WORLD {
        // SAFETY: the library is initialized.
        operation(&unsafe { window.ctx() });
    } else {
        slowly(call, operation);
    }
}

#[inline(always)]
pub fn fence(call: Call) {
    order(
        call,
        #[inline(always)]
        |shmem| shmem.fence(),
    );
}

#[inline(always)]
pub fn quiet(call: Call) {
    order(
        call,
        #[inline(always)]
        |shmem| shmem.quiet(),
    );
}

pub unsafe fn pe_quiet(call: Call, pes: *const i32, len: usize) {
    let Some(shmem) = unless_invalid(call) else {
        return;
    };
    require_buffer("target_pes", pes, len);
    // SAFETY: the caller's array.
    let pes = unsafe { local(pes, len) };
    shmem.quiet_pes((0..len).map(|i| rank("PE", pes.get(i), shmem.n_pes())));
}
