//! What the library holds while its device is open.

use std::sync::Mutex;

use bytemuck::Pod;
use rushmem::device::{CONTROL_BYTES, State, StreamId};
use rushmem::{DeviceKind, Error, Job, Place, Stream, SymSlice};

use crate::failure::{fail, succeed};
use crate::heap::Blocks;
use crate::teams::Teams;
use crate::{cuda, lifecycle, modules};

pub struct Pe {
    pub job: &'static Job,
    pub place: Place,
    pub blocks: Blocks,
    pub teams: Teams,
    /// For calls that wait. Each thread takes its own, so that none holds another up.
    idle_streams: Mutex<Vec<Stream<'static>>>,
    /// Keeps an older environment from overwriting a newer one.
    publishing: Mutex<()>,
}

/// A stream of the program's, or the sign that a call returns only when it is done.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct When(usize);

impl When {
    const NOW: Self = Self(usize::MAX);

    pub fn enter(self) -> &'static Pe {
        match self {
            Self::NOW => lifecycle::complete(),
            _ => lifecycle::queueing(),
        }
    }

    /// Lets `queue` use the program's stream, with the grid barrier of `own`, or else `own` itself.
    pub fn through<R>(self, own: &Stream, queue: impl FnOnce(&Stream) -> Result<R, Error>) -> R {
        succeed(match self {
            Self::NOW => queue(own).and_then(|result| own.synchronize().map(|()| result)),
            // SAFETY: the program's promise, also that a team's collectives come one after another.
            Self(stream) => queue(&unsafe { own.on(StreamId(stream)) }),
        })
    }

    /// The same for anything but a collective.
    pub fn queue<R>(self, this: &Pe, queue: impl FnOnce(&Stream) -> Result<R, Error>) -> R {
        if self != Self::NOW {
            return self.through(&this.job.stream(), queue);
        }
        let idle = succeed(this.idle_streams.lock()).pop();
        let own = idle.unwrap_or_else(|| succeed(this.job.create_stream()));
        let result = self.through(&own, queue);
        succeed(this.idle_streams.lock()).push(own);
        result
    }
}

impl Pe {
    pub fn new(job: &'static Job, place: Place) -> Result<Self, Error> {
        Ok(Self {
            job,
            place,
            blocks: Blocks::default(),
            teams: Teams::new(job, place)?,
            idle_streams: Mutex::default(),
            publishing: Mutex::default(),
        })
    }

    pub fn state(&self) -> State {
        self.job.ctx_parts().0
    }

    /// Tells all modules of the heap and the teams as they are now.
    pub fn publish(&self) {
        let _one_thread = succeed(self.publishing.lock());
        let mut environment = succeed(self.job.environment());
        environment.teams = self.teams.table();
        modules::publish(self.job, &environment);
    }

    fn find<T: Pod>(&self, start: *const T, len: usize) -> Option<SymSlice<'static, T>> {
        let (state, bytes) = (self.state(), len.saturating_mul(size_of::<T>()));
        let offset = if len == 0 {
            CONTROL_BYTES
        } else {
            start.addr().wrapping_sub(state.heap)
        };
        let inside =
            (CONTROL_BYTES..=state.heap_len).contains(&offset) && bytes <= state.heap_len - offset;
        // SAFETY: within the heap, which is aligned for every type.
        (inside && offset.is_multiple_of(align_of::<T>()))
            .then(|| unsafe { SymSlice::from_offset(offset, len) })
    }

    /// The symmetric name of `len` elements at the argument `name`. Without one the job ends.
    pub fn symmetric<T: Pod>(
        &self,
        name: &str,
        start: *const T,
        len: usize,
    ) -> SymSlice<'static, T> {
        self.find(start, len)
            .unwrap_or_else(|| match len.saturating_mul(size_of::<T>()) {
                _ if !start.is_aligned() => {
                    fail!("{name}, {start:p}, is not aligned to {}", align_of::<T>())
                }
                bytes => {
                    fail!("the {bytes} bytes at {name}, {start:p}, are outside the symmetric heap")
                }
            })
    }

    /// Where kernels can reach a local buffer. Any other is in the host's memory.
    pub fn on_device(&self, start: *const u8, bytes: usize) -> Option<usize> {
        match self.find(start, bytes) {
            Some(_) => Some(start.addr()),
            None if self.job.device() == DeviceKind::Cuda => cuda::device_address(start),
            None => None,
        }
    }

    /// A PE out of range ends the job.
    pub fn rank(&self, pe: i32) -> u32 {
        if pe as u32 >= self.place.n_pes {
            fail!(
                "PE {pe} is out of range: PEs are 0 to {}",
                self.place.n_pes - 1
            );
        }
        pe as u32
    }
}
