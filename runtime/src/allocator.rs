//! Hands out the symmetric heap. Every PE takes the same steps, so offsets agree without messages.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use range_alloc::RangeAllocator;
use rushmem_check::{Op, Probe};
use rushmem_core::device::CONTROL_BYTES;
use rushmem_core::observe::Kind;
use rushmem_core::transport::{ContextId, Pending};
use rushmem_ipc::Heaps;
use serde::{Deserialize, Serialize};

use crate::dropped::Dropped;
use crate::job::Shared;
use crate::observation::{note, probe};
use crate::process::lock;
use crate::{Config, Error, statics};

/// No two allocations share a cache line.
const UNIT: usize = 128;

/// The heap doubles up to this step, which bounds the room that is mapped but not asked for.
const LARGEST_STEP: usize = 256 << 20;

/// Larger sizes are cut to this, which fails just the same and cannot overflow.
const BEYOND_ANY_HEAP: usize = 1 << 60;

#[derive(Default)]
pub(crate) struct Allocator {
    books: Mutex<Books>,
    pub(crate) dropped: Dropped,
}

struct Books {
    free: RangeAllocator<usize>,
    /// By offset: the end, and the number of PEs that have dropped it.
    taken: BTreeMap<usize, (usize, u32)>,
    /// Nothing from here on has ever been handed out.
    untouched: usize,
}

impl Default for Books {
    fn default() -> Self {
        Self::starting_at(CONTROL_BYTES)
    }
}

/// What all PEs must agree on in one step.
#[derive(Clone, Copy, Default, Hash, Serialize, Deserialize)]
pub(crate) struct Request {
    pub(crate) bytes: usize,
    pub(crate) alignment: usize,
    pub(crate) zeroed: bool,
    /// Whether the memory was found and zeroed before the PEs met. The allocator sets it.
    pub(crate) zeroed_early: bool,
    /// The allocation that is freed or resized, or 0.
    pub(crate) subject: usize,
}

impl Request {
    fn is_aligned_well(self) -> bool {
        self.alignment.is_power_of_two() && self.alignment <= Heaps::LARGEST_ALIGNMENT
    }

    /// The size and alignment of its range of the heap.
    fn footprint(self) -> (usize, usize) {
        // An access just past the end must not land in the next allocation.
        let gap = probe().and_then(Probe::seed).map_or(0, |_| UNIT);
        let bytes = self.bytes.min(BEYOND_ANY_HEAP).next_multiple_of(UNIT) + gap;
        (bytes, self.alignment.max(UNIT))
    }
}

fn require_equal(requests: &[Request]) -> Result<(), Error> {
    let each = || requests.iter();
    Error::unless_equal("the size in bytes", each().map(|request| request.bytes))?;
    Error::unless_equal("the alignment", each().map(|request| request.alignment))?;
    Error::unless_equal("whether to zero", each().map(|request| request.zeroed))?;
    Error::unless_equal(
        "whether zeroing worked",
        each().map(|request| request.zeroed_early),
    )?;
    Error::unless_equal("the buffer's offset", each().map(|request| request.subject))
}

impl Allocator {
    /// Maps the control area, the static variables if they are wanted, and the initial heap.
    pub(crate) fn start(&self, job: &Shared, config: &Config) -> Result<(), Error> {
        let sizes = job.link.gather("size the heap", &config.initial_heap)?;
        let initial = sizes.into_iter().max().unwrap_or_default();
        let mut books = lock(&self.books);
        books
            .grow(job, CONTROL_BYTES)
            .map_err(out_of_memory(CONTROL_BYTES))?;
        // At the hub, since PEs can meet in their heaps only once that is done.
        let zeroed = zero(job, 0..CONTROL_BYTES, 0);
        job.link.agree("zero", zeroed)?;
        statics::adopt(job, config.statics)?;
        if job.statics.get().is_some() {
            *books = Books::starting_at(job.heaps.size());
            job.wiring
                .host
                .heap_len
                .store(job.heaps.size(), Ordering::Release);
        }
        match (books.untouched + initial).checked_sub(job.heaps.size()) {
            Some(missing @ 1..) => books.grow(job, missing).map_err(out_of_memory(initial)),
            _ => Ok(()),
        }
    }

    /// Waits for all PEs, checks that they ask for the same, and returns the offset of
    /// `request.bytes`, or 0 if those are none.
    pub(crate) fn step(&self, job: &Shared, step: &str, request: Request) -> Result<usize, Error> {
        let mut books = lock(&self.books);
        let early = books.zero_early(job, request);
        let request = Request {
            zeroed_early: early.is_some(),
            ..request
        };
        let met = self.meet(job, &mut books, step, request, request.subject != 0);
        match (met.and_then(|all| require_equal(&all)), early) {
            (Ok(()), None) => {}
            (Ok(()), Some(offset)) => return Ok(offset),
            (Err(error), early) => {
                early
                    .into_iter()
                    .for_each(|offset| books.count_drops(offset, 1, 1));
                return Err(error);
            }
        }
        if request.bytes == 0 {
            return Ok(0);
        }
        if !request.is_aligned_well() {
            return Err(Error::Invalid(format!(
                "an alignment must be a power of two up to {}, not {}",
                Heaps::LARGEST_ALIGNMENT,
                request.alignment
            )));
        }
        let untouched = books.untouched;
        let range = books.take(job, request).or_else(|_| {
            // Worth a wait now: PEs with busy streams may have kept dropped buffers back.
            self.meet(
                job,
                &mut books,
                "reclaim memory",
                request,
                !self.dropped.is_empty(),
            )?;
            books
                .take(job, request)
                .map_err(out_of_memory(request.bytes))
        })?;
        if request.zeroed {
            job.agree("zero", zero(job, range.clone(), untouched))?;
        }
        Ok(range.start)
    }

    /// Returns every PE's request, or none if they are the same, and frees what all have dropped. A
    /// PE tells of its drops only once nothing of its own can be on the way to them, and waits for
    /// that only if `insists`.
    fn meet(
        &self,
        job: &Shared,
        books: &mut Books,
        step: &str,
        request: Request,
        insists: bool,
    ) -> Result<Vec<Request>, Error> {
        let mut dropped = self.dropped.take();
        if insists {
            job.complete_all()?;
        } else if !dropped.is_empty() && job.streams.are_idle() {
            job.wiring.quiet(Pending::All)?;
        } else {
            dropped
                .drain(..)
                .for_each(|offset| self.dropped.add(offset));
            job.wiring.quiet(Pending::Context(ContextId::DEFAULT))?;
        }
        let kind = if request.bytes == 0 {
            Kind::Free
        } else {
            Kind::Allocate
        };
        let differing = job.together(kind, || {
            let differ = !job.is_unanimous(step, (request, &dropped));
            differ.then(|| job.link.gather(step, &(request, dropped.clone())))
        });
        let Some(all) = differing.transpose()? else {
            let pes = job.link.n_pes();
            dropped
                .into_iter()
                .for_each(|offset| books.count_drops(offset, pes, pes));
            return Ok(Vec::new());
        };
        let (requests, dropped): (_, Vec<Vec<usize>>) = all.into_iter().unzip();
        for offset in dropped.into_iter().flatten() {
            books.count_drops(offset, 1, job.link.n_pes());
        }
        Ok(requests)
    }
}

fn out_of_memory(bytes: usize) -> impl FnOnce(Error) -> Error {
    move |reason| Error::OutOfMemory {
        bytes,
        reason: reason.to_string(),
    }
}

/// Returns once `range` holds zeros on this PE.
fn zero(job: &Shared, mut range: Range<usize>, untouched: usize) -> Result<(), Error> {
    let memory = &job.open.memory;
    if memory.starts_zeroed() {
        range.end = range.end.min(untouched);
    }
    let start = job.state().heap + range.start;
    // SAFETY: a part of this PE's heap, and the device's own stream.
    Ok(unsafe { memory.zero(job.streams.service(), start, range.len()) }?)
}

impl Books {
    fn starting_at(offset: usize) -> Self {
        Self {
            free: RangeAllocator::new(offset..offset),
            taken: BTreeMap::new(),
            untouched: offset,
        }
    }

    fn count_drops(&mut self, offset: usize, count: u32, pes: u32) {
        let Some((end, drops)) = self.taken.get_mut(&offset) else {
            return;
        };
        *drops += count;
        if *drops == pes {
            self.free.free_range(offset..*end);
            self.taken.remove(&offset);
            note(Op::Free(offset));
        }
    }

    /// Zeroes room that is free already, which no PE can be using, and so saves a second meeting.
    fn zero_early(&mut self, job: &Shared, request: Request) -> Option<usize> {
        if !request.zeroed || request.bytes == 0 || !request.is_aligned_well() {
            return None;
        }
        let untouched = self.untouched;
        let range = self.take_free(request)?;
        let zeroed = zero(job, range.clone(), untouched);
        zeroed
            .inspect_err(|_| self.count_drops(range.start, 1, 1))
            .ok()
            .map(|()| range.start)
    }

    fn take_free(&mut self, request: Request) -> Option<Range<usize>> {
        let (bytes, alignment) = request.footprint();
        let range = self.free.allocate_range_aligned(bytes, alignment).ok()?;
        self.taken.insert(range.start, (range.end, 0));
        self.untouched = self.untouched.max(range.end);
        Some(range)
    }

    fn take(&mut self, job: &Shared, request: Request) -> Result<Range<usize>, Error> {
        let (bytes, alignment) = request.footprint();
        loop {
            if let Some(range) = self.take_free(request) {
                return Ok(range);
            }
            let last_end = self
                .taken
                .values()
                .next_back()
                .map_or(self.free.initial_range().start, |&(end, _)| end);
            let size = job.heaps.size();
            let missing = last_end.next_multiple_of(alignment) + bytes - size;
            let generous = size.min(LARGEST_STEP);
            if generous <= missing || self.grow(job, generous).is_err() {
                self.grow(job, missing)?;
            }
        }
    }

    fn grow(&mut self, job: &Shared, bytes: usize) -> Result<(), Error> {
        let step = Heaps::ALIGNMENT.max(job.open.memory.granularity());
        job.heaps.grow(
            bytes.next_multiple_of(step),
            job.wiring.connection.maps_peers,
        )?;
        self.free.grow_to(job.heaps.size());
        job.wiring
            .host
            .heap_len
            .store(job.heaps.size(), Ordering::Release);
        Ok(())
    }
}
