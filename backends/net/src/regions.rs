//! Registers a heap piece by piece, when peers first ask for it.

use crate::link::Remote;
use crate::wire::RegionAnswer;
use crate::{Fabric, Heap, RemoteKey};

/// A message must have this much room beside a key.
const KEY_OVERHEAD: usize = 64;

/// The pieces of this PE's heap, in order and without gaps.
pub(crate) struct OwnRegions {
    /// The end and key of each.
    regions: Vec<(usize, Vec<u8>)>,
    can_register: bool,
    max_key: usize,
}

impl OwnRegions {
    pub(crate) fn new(can_register: bool, max_message: usize) -> Self {
        Self {
            regions: Vec::new(),
            can_register,
            max_key: max_message - KEY_OVERHEAD,
        }
    }

    /// The piece that holds `offset`, which is within the heap. A refusal is final, so that all
    /// atomics on a cell take the same path.
    ///
    /// # Safety
    /// The heap outlives the fabric.
    pub(crate) unsafe fn holding(
        &mut self,
        offset: usize,
        heap: &dyn Heap,
        fabric: &mut dyn Fabric,
    ) -> RegionAnswer<'_> {
        let index = self.regions.partition_point(|(end, _)| *end <= offset);
        let start = index.checked_sub(1).map_or(0, |i| self.regions[i].0);
        if index == self.regions.len() {
            let end = heap.size();
            let key = self.can_register.then(|| {
                // SAFETY: the caller's promise.
                unsafe { fabric.register(heap.address() + start, end - start, heap.place()) }.ok()
            });
            let key = key.flatten().filter(|key| key.len() <= self.max_key);
            self.regions.push((end, key.unwrap_or_default()));
        }
        let (end, key) = &self.regions[index];
        RegionAnswer {
            start,
            end: *end,
            key,
        }
    }
}

/// A piece of a peer's heap. Without a key, only messages reach it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Region {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) key: Option<RemoteKey>,
}

impl Region {
    pub(crate) fn holds(&self, offset: usize) -> bool {
        (self.start..self.end).contains(&offset)
    }

    pub(crate) fn remote(&self, offset: usize) -> Option<Remote> {
        let offset = offset - self.start;
        self.key.map(|key| Remote { key, offset })
    }
}
