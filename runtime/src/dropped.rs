//! Allocations that this PE has dropped and not yet told the others of.

use std::sync::{Arc, Mutex};

use crate::process::lock;

type Offsets = Arc<Mutex<Vec<usize>>>;

#[derive(Default)]
pub(crate) struct Dropped {
    ready: Mutex<Vec<usize>>,
    /// The captures under way, and what has been dropped since the first of them began.
    captures: Mutex<(usize, Offsets)>,
}

/// Keeps buffers that were dropped during a capture from being reused, since the graph may use them.
pub(crate) struct Hold<'a> {
    dropped: &'a Dropped,
    offsets: Option<Offsets>,
    capturing: bool,
}

impl Dropped {
    pub(crate) fn add(&self, offset: usize) {
        match &*lock(&self.captures) {
            (0, _) => lock(&self.ready).push(offset),
            (_, held) => lock(held).push(offset),
        }
    }

    pub(crate) fn take(&self) -> Vec<usize> {
        std::mem::take(&mut lock(&self.ready))
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.ready).is_empty()
    }

    pub(crate) fn begin_capture(&self) -> Hold<'_> {
        let mut captures = lock(&self.captures);
        captures.0 += 1;
        Hold {
            dropped: self,
            offsets: Some(captures.1.clone()),
            capturing: true,
        }
    }
}

impl Hold<'_> {
    /// Takes in no more, and keeps what it has until it is dropped.
    pub(crate) fn end_capture(&mut self) {
        if std::mem::take(&mut self.capturing) {
            let mut captures = lock(&self.dropped.captures);
            captures.0 -= 1;
            if captures.0 == 0 {
                captures.1 = Offsets::default();
            }
        }
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.end_capture();
        if let Some(offsets) = self.offsets.take().and_then(Arc::into_inner) {
            lock(&self.dropped.ready).append(&mut lock(&offsets));
        }
    }
}
