//! The one place that decides how an operation reaches its PE.

use crate::cpu::Point;
use crate::direct::Direct;
use crate::fault::Cause;
use crate::proxy::{Action, Crew, Sender};
use crate::transport::{Amo, Completion, Pending, Target};
use crate::{Ctx, Group, Team, arch};

/// The way to a place in a PE's heap.
#[derive(Clone, Copy)]
pub(crate) enum Route<'a> {
    /// The place is mapped at this address.
    Mapped(usize),
    Remote(Remote<'a>),
}

impl Route<'_> {
    #[inline(always)]
    pub(crate) fn address(self) -> Option<usize> {
        match self {
            Self::Mapped(address) => Some(address),
            Self::Remote(_) => None,
        }
    }
}

impl<'a, G: Group> Ctx<'a, G> {
    /// Ends the job if there is no such PE.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn route(&self, offset: usize, pe: u32) -> Route<'a> {
        self.lane.keep_step(Point::Call);
        let (state, pe) = (
            &self.state,
            match self.team {
                Some(team) => team.checked_pe(pe),
                None => pe,
            },
        );
        if state.maps(pe) {
            Route::Mapped(state.mapped_heap(pe) + offset)
        } else if arch::MAY_USE_NETWORK && pe < state.n_pes {
            Route::Remote(self.remote(pe, offset))
        } else {
            arch::raise(Cause::NoSuchPe, [pe.into(), state.n_pes.into(), 0])
        }
    }

    /// The network as a whole, if any PE is reached through it.
    #[inline(always)]
    pub(crate) fn network(&self) -> Option<Remote<'a>> {
        (!self.state.maps_all()).then(|| self.remote(0, 0))
    }

    /// Whether the heaps of all members are mapped. They all get the same answer.
    #[inline(always)]
    pub(crate) fn maps(&self, team: Team) -> bool {
        let state = &self.state;
        state.maps_all() || (state.maps(team.pe(0)) && state.maps(team.pe(team.size.max(1) - 1)))
    }

    /// Some PE is not mapped.
    #[inline(always)]
    fn remote(&self, pe: u32, offset: usize) -> Remote<'a> {
        let target = Target {
            context: self.id,
            pe,
            offset,
        };
        let calls_it = self.lane.is_host_thread() || self.is_observed();
        match self.lane.host().filter(|_| calls_it) {
            Some(host) => Remote::Direct(Direct {
                host,
                target,
                lane: self.lane.lane_id(),
            }),
            // SAFETY: a launch that does not map all PEs has a proxy.
            None => Remote::Proxied(unsafe { Sender::new(self, target) }),
        }
    }
}

/// A place that the transport reaches.
#[derive(Clone, Copy)]
pub(crate) enum Remote<'a> {
    /// A host thread calls it, and so does an observed simulated one.
    Direct(Direct<'a>),
    /// A kernel asks the proxy, and is done with local buffers at once.
    Proxied(Sender<'a>),
}

impl Remote<'_> {
    /// The place `bytes` further on.
    #[inline(always)]
    pub(crate) fn after(mut self, bytes: usize) -> Self {
        match &mut self {
            Self::Direct(direct) => direct.target.offset += bytes,
            Self::Proxied(sender) => sender.target.offset += bytes,
        }
        self
    }

    /// The calling thread's part of a put.
    ///
    /// # Safety
    /// `source` is readable until `completion`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn put(self, crew: Crew, source: usize, bytes: usize, when: Completion) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Direct(direct) if !crew.is_led_by(direct.lane) => {}
                Self::Direct(direct) => direct.put(source, bytes, when),
                Self::Proxied(sender) => sender.transfer(Action::Put, crew, source, bytes),
            }
        }
    }

    /// The calling thread's part of a get.
    ///
    /// # Safety
    /// `dest` is writable until `completion`.
    #[inline(always)]
    #[track_caller]
    pub(crate) unsafe fn get(self, crew: Crew, dest: usize, bytes: usize, when: Completion) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Direct(direct) if !crew.is_led_by(direct.lane) => {}
                Self::Direct(direct) => direct.get(dest, bytes, when),
                Self::Proxied(sender) => sender.transfer(Action::Get, crew, dest, bytes),
            }
        }
    }

    /// Puts the low `bytes` of `value` to a place that is aligned for them.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn put_word(self, bytes: usize, value: u64) {
        match self {
            Self::Direct(direct) => direct.put_word(bytes, value),
            Self::Proxied(sender) => sender.put_word(bytes, value),
        }
    }

    /// Returns at most 8 `bytes` in the low end of a word.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn get_word(self, bytes: usize) -> u64 {
        match self {
            Self::Direct(direct) => direct.get_word(bytes),
            Self::Proxied(sender) => sender.get_word(bytes),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn update(self, amo: Amo) {
        match self {
            // SAFETY: there is no reply.
            Self::Direct(direct) => unsafe { direct.atomic(amo, None) },
            Self::Proxied(sender) => _ = sender.atomic(amo, false, false),
        }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn fetch(self, amo: Amo) -> u64 {
        match self {
            Self::Direct(direct) => direct.fetch(amo),
            Self::Proxied(sender) => sender.atomic(amo, true, false),
        }
    }

    /// Fences this context, towards all PEs.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn fence(self) {
        match self {
            Self::Direct(direct) => direct.fence(),
            Self::Proxied(sender) => sender.order(Action::Fence),
        }
    }

    /// Completes this context's operations on all PEs.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn quiet(self) {
        match self {
            Self::Direct(direct) => direct.quiet(Pending::Context(direct.target.context)),
            Self::Proxied(sender) => sender.order(Action::Quiet),
        }
    }

    /// Completes this context's operations on this PE.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn quiet_pe(self) {
        match self {
            Self::Direct(direct @ Direct { target, .. }) => {
                direct.quiet(Pending::Peer(target.context, target.pe));
            }
            Self::Proxied(_) => self.quiet(),
        }
    }
}
