//! Creating and destroying contexts.

use core::fmt;
use core::ops::Deref;
use core::sync::atomic::Ordering;

use crate::transport::ContextId;
use crate::{Ctx, Group, KernelArg};

/// Promises about how a context will be used, as OpenSHMEM has them. They are checked, and change
/// nothing else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, KernelArg)]
#[repr(transparent)]
pub struct CtxOptions(u32);

bitflags::bitflags! {
    impl CtxOptions: u32 {
        /// No two threads use the context at the same time.
        const SERIALIZED = 1;
        /// Only the thread or group that created the context uses it.
        const PRIVATE = 2;
        /// Fence and quiet need not cover plain stores.
        const NO_STORE = 4;
        /// Threads outside the group that created the context use it too.
        const SHARED = 8;
    }
}

/// Why a context was not created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CtxError {
    /// The options hold bits that are not defined.
    UnknownOption,
    /// The options hold both `PRIVATE` and `SHARED`.
    PrivateAndShared,
}

impl fmt::Display for CtxError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownOption => "a context option is unknown",
            Self::PrivateAndShared => "a context cannot be both private and shared",
        })
    }
}

impl core::error::Error for CtxError {}

/// A context that the group `G` created and must [`destroy`](OwnedCtx::destroy). It dereferences to
/// a [`Ctx`] for the calling thread.
#[must_use = "a context's operations are complete only when it is destroyed"]
pub struct OwnedCtx<'a, G: Group> {
    ctx: Ctx<'a>,
    creator: core::marker::PhantomData<G>,
}

impl<'a, G: Group> Ctx<'a, G> {
    /// Creates a context whose fences and quiets are independent of others'. The leader's options
    /// count, and all threads of the group get the same outcome. Contexts never run out: when a
    /// transport has fewer channels than there are contexts, they share.
    #[inline(always)]
    #[track_caller]
    pub fn create_ctx(&self, options: CtxOptions) -> Result<OwnedCtx<'a, G>, CtxError> {
        let number = match self.lane.host() {
            Some(host) if self.is_leader() => host.contexts_created.fetch_add(1, Ordering::Relaxed),
            _ => self.lane.workgroup_index(),
        };
        let decided = self.broadcast_from_leader(u64::from(number) << 32 | u64::from(options.0));
        let options = CtxOptions::from_bits(decided as u32).ok_or(CtxError::UnknownOption)?;
        if options.contains(CtxOptions::PRIVATE | CtxOptions::SHARED) {
            return Err(CtxError::PrivateAndShared);
        }
        let mut ctx = self.thread();
        ctx.id = ContextId(((decided >> 32) as u32).wrapping_add(1));
        let creator = core::marker::PhantomData;
        Ok(OwnedCtx { ctx, creator })
    }

    /// What tells this context from others, for a handle that is only a number.
    #[doc(hidden)]
    #[inline(always)]
    pub fn id(&self) -> ContextId {
        self.id
    }

    /// The context whose [`id`](Self::id) this is, on the same team.
    #[doc(hidden)]
    #[inline(always)]
    pub fn with_id(&self, id: ContextId) -> Self {
        let mut other = *self;
        other.id = id;
        other
    }
}

impl<G: Group> OwnedCtx<'_, G> {
    /// The context for calls by the whole group that created it.
    #[inline(always)]
    pub fn group(&self) -> Ctx<'_, G> {
        self.ctx.with_group()
    }

    /// Completes the context's operations and ends it. All threads of the group call it.
    #[inline(always)]
    #[track_caller]
    pub fn destroy(self) {
        self.group().quiet();
    }
}

impl<'a, G: Group> Deref for OwnedCtx<'a, G> {
    type Target = Ctx<'a>;

    #[inline(always)]
    fn deref(&self) -> &Ctx<'a> {
        &self.ctx
    }
}
