//! Fence and quiet. Both cover mapped peers and the transport alike.

use crate::arch::{self, Fence};
use crate::route::succeed;
use crate::{Ctx, Group};

impl<G: Group> Ctx<'_, G> {
    /// Makes the group's earlier puts, atomics and stores on this context reach each PE before its
    /// later ones do.
    #[inline(always)]
    #[track_caller]
    pub fn fence(&self) {
        self.sync_threads();
        if self.is_leader() {
            arch::fence(Fence::AcquireRelease);
            if let Some(host) = self.network() {
                succeed(host.transport.fence(self.id));
            }
        }
        self.sync_threads();
    }

    /// Completes the group's earlier operations on this context: what they write is visible to all
    /// PEs, and what they fetch has arrived.
    #[inline(always)]
    #[track_caller]
    pub fn quiet(&self) {
        self.sync_threads();
        if self.is_leader() {
            if let Some(host) = self.network() {
                succeed(host.transport.quiet(self.id));
            }
            arch::fence(Fence::Full);
        }
        self.sync_threads();
    }
}
