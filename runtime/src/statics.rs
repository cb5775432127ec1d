//! Makes the program's global and static variables symmetric.

use rushmem_ipc::{Heaps, Segment, Statics};

use crate::job::Shared;
use crate::{Config, Error, Job};

/// Moves the executable's global and static variables into memory that peers can map, for
/// [`Config::with_statics`]. They keep their addresses and values, and a forked child gets a copy.
/// Calling it again does nothing.
///
/// # Safety
/// No other thread writes one of them meanwhile, or the write may be lost. So it is best called
/// before `main`.
pub unsafe fn share_statics() -> Result<(), Error> {
    // SAFETY: the caller's promise.
    unsafe { shared() }.map(drop)
}

unsafe fn shared() -> Result<&'static Statics, Error> {
    // SAFETY: the caller's promise.
    unsafe { Statics::share() }.map_err(Error::system("share the program's static variables"))
}

impl Config {
    /// Makes the executable's global and static variables a part of the heap, which must be in host
    /// memory. See [`Job::statics`].
    ///
    /// # Safety
    /// As for [`share_statics`], which it calls.
    pub unsafe fn with_statics(mut self) -> Result<Self, Error> {
        // SAFETY: the caller's promise.
        self.statics = Some(unsafe { shared() }?);
        Ok(self)
    }
}

impl Job {
    /// The variables that [`Config::with_statics`] has made symmetric: those at a segment's address
    /// are the heap's bytes at its offset. There are none unless all PEs asked for them, and their
    /// programs have them in segments of the same sizes.
    pub fn statics(&self) -> &[Segment] {
        self.0.statics.get().map_or(&[], |segments| segments)
    }
}

/// Appends them to the heaps if all PEs have the same. All PEs call it.
pub(crate) fn adopt(job: &Shared, statics: Option<&Statics>) -> Result<(), Error> {
    let segments = Vec::from_iter(statics.into_iter().flat_map(Statics::segments));
    let layout = Vec::from_iter(segments.iter().map(|it| (it.offset, it.bytes)));
    let layouts = job.link.gather("compare static variables", &layout)?;
    let Some(statics) = statics.filter(|_| layouts.iter().all(|it| *it == layout)) else {
        return Ok(());
    };
    if !job.open.kind.has_host_heap() {
        return Err(Error::Invalid(format!(
            "static variables cannot be a part of a heap on `{}`",
            job.open.kind
        )));
    }
    let (start, bytes) = (
        job.heaps.size(),
        statics.bytes().next_multiple_of(Heaps::ALIGNMENT),
    );
    job.heaps.adopt(
        statics.descriptor(bytes),
        bytes,
        job.wiring.connection.maps_peers,
    )?;
    let placed = |it: Segment| Segment {
        offset: start + it.offset,
        ..it
    };
    job.statics
        .get_or_init(|| segments.into_iter().map(placed).collect());
    Ok(())
}
