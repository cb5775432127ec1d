//! Fence and quiet, which cover mapped peers and the transport alike, and sessions.

use core::panic::Location;

use crate::arch::{self, Fence};
use crate::observe::Event;
use crate::route::{Remote, Route};
use crate::transport::Session;
use crate::{Ctx, Group};

impl<G: Group> Ctx<'_, G> {
    /// Makes the group's earlier puts, atomics and stores on this context reach each PE before its
    /// later ones do.
    #[inline(always)]
    #[track_caller]
    pub fn fence(&self) {
        self.ordering(Fence::AcquireRelease, |network| network.fence());
    }

    /// Completes the group's earlier operations on this context: what they write is visible to all
    /// PEs, and what they fetch has arrived.
    #[inline(always)]
    #[track_caller]
    pub fn quiet(&self) {
        self.ordering(Fence::Full, |network| network.quiet());
    }

    /// Like [`quiet`](Self::quiet), but need only complete the operations aimed at `pes`.
    #[inline(always)]
    #[track_caller]
    pub fn quiet_pes(&self, pes: impl IntoIterator<Item = u32>) {
        for pe in pes {
            if let Route::Remote(remote) = self.route(0, pe) {
                self.ordering(Fence::Full, |_| remote.quiet_pe());
            }
        }
        self.ordering(Fence::Full, |_| {});
    }

    /// The leader speaks to the transport. Every thread fences, because a fence formally orders
    /// only its own thread's later writes.
    #[inline(always)]
    #[track_caller]
    fn ordering(&self, strength: Fence, with_transport: impl FnOnce(Remote)) {
        self.sync_threads();
        if let Some(network) = self.network() {
            if self.is_leader() {
                self.tell(Location::caller(), Event::Call);
                with_transport(network);
            }
            self.sync_threads();
        }
        arch::fence(strength);
    }

    /// Tells the transport what is to come on this context, until
    /// [`stop_session`](Self::stop_session). It is a hint, and changes no result or ordering.
    #[inline(always)]
    pub fn start_session(&self, session: Session) {
        self.hint(Some(session));
    }

    /// Ends the session, if there is one. It completes nothing.
    #[inline(always)]
    pub fn stop_session(&self) {
        self.hint(None);
    }

    #[inline(always)]
    fn hint(&self, session: Option<Session>) {
        // The proxy batches a kernel's operations anyway.
        if let Some(Remote::Direct(direct)) = self.network() {
            direct.host.transport.session(self.id, session);
        }
    }

    /// Completes what this context has handed to the transport.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn drain_network(&self) {
        if let Some(network) = self.network() {
            network.quiet();
        }
    }
}
