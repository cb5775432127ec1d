//! What the library holds between its start and its end.

use bytemuck::Pod;
use rushmem::device::CONTROL_BYTES;
use rushmem::{Ctx, Error, Job, SymSlice};

use crate::active_set::KeptSets;
use crate::constant_data;
use crate::failure::fail;
use crate::heap::Blocks;
use crate::staging::Staging;
use crate::team::Teams;
use crate::window::{self, find_in};

pub struct Pe {
    pub job: &'static Job,
    pub blocks: Blocks,
    pub teams: Teams,
    pub active_sets: KeptSets,
    pub staging: Staging,
}

impl Pe {
    pub fn new(job: &'static Job) -> Result<Self, Error> {
        let shmem = job.ctx()?;
        Ok(Self {
            job,
            blocks: Blocks::default(),
            teams: Teams::new(&shmem),
            active_sets: KeptSets::default(),
            staging: Staging::new(job)?,
        })
    }

    /// The default context.
    #[inline(always)]
    pub fn shmem(&self) -> Ctx<'static> {
        // SAFETY: a `Pe` is only ever reached through the open window.
        unsafe { window::get().ctx() }
    }

    /// How many symmetric bytes there are from `start` on.
    pub fn room_at(&self, start: *const u8) -> usize {
        let heap = window::get().heap();
        let mut segments = [&heap].into_iter().chain(self.job.statics());
        (segments.find(|segment| find_in(segment, start, 1).is_some()))
            .map_or(0, |segment| segment.address + segment.bytes - start.addr())
    }

    /// The symmetric name of `len` elements, if they have one.
    #[inline]
    pub fn find<T: Pod>(&self, start: *const T, len: usize) -> Option<SymSlice<'static, T>> {
        window::get().find(start, len).or_else(|| {
            let mut segments = self.job.statics().iter();
            // SAFETY: nothing is read or written through an empty slice.
            let empty = || (len == 0).then(|| unsafe { SymSlice::from_offset(CONTROL_BYTES, 0) });
            segments
                .find_map(|it| find_in(it, start, len))
                .or_else(empty)
        })
    }

    /// The symmetric name of `len` elements. Without one the job ends.
    #[inline]
    pub fn symmetric<T: Pod>(&self, start: *const T, len: usize) -> SymSlice<'static, T> {
        self.find(start, len).unwrap_or_else(|| {
            refuse(
                start.cast(),
                len.saturating_mul(size_of::<T>()),
                align_of::<T>(),
            )
        })
    }
}

#[cold]
fn refuse(start: *const u8, bytes: usize, alignment: usize) -> ! {
    if !start.addr().is_multiple_of(alignment) {
        fail!("{start:p} is misaligned: this type needs a multiple of {alignment}");
    }
    if constant_data::holds(start, bytes) {
        fail!(
            "the {bytes} bytes at {start:p} are constant: only a get or a collective can read them"
        );
    }
    fail!(
        "the {bytes} bytes at {start:p} are not symmetric: they are outside the symmetric heap and the executable's variables"
    )
}
