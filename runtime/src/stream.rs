//! Queues of work for the device.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use rushmem_core::Call;
use rushmem_core::device::{
    Device, GRID_BARRIERS, Launch, Properties, Shape, StreamId, grid_barrier_offset,
};

use crate::job::Shared;
use crate::process::lock;
use crate::{Error, Job, Module};

/// The stream that [`Job::stream`] returns.
const DEFAULT: usize = 0;
/// The stream for the runtime's own work, which must not wait behind a user's kernel.
const SERVICE: usize = 1;

const BYSTANDER_PATIENCE: Duration = Duration::from_millis(250);

/// A job's streams. Each has the grid barrier of its index.
pub(crate) struct Streams {
    device: Arc<dyn Device>,
    slots: Box<[Slot]>,
}

#[derive(Default)]
struct Slot {
    id: Mutex<Option<StreamId>>,
    /// Keeps a stream in order on devices that run a launch on the calling thread.
    launching: Mutex<()>,
}

impl Streams {
    pub(crate) fn new(device: Arc<dyn Device>) -> Result<Self, Error> {
        let slots = (0..GRID_BARRIERS).map(|_| Slot::default()).collect();
        let streams = Self { device, slots };
        for _ in [DEFAULT, SERVICE] {
            streams.create()?;
        }
        Ok(streams)
    }

    fn create(&self) -> Result<usize, Error> {
        for (index, slot) in self.slots.iter().enumerate() {
            if let id @ None = &mut *lock(&slot.id) {
                *id = Some(self.device.create_stream()?);
                return Ok(index);
            }
        }
        Err(Error::Invalid(format!(
            "a PE can create at most {} streams",
            GRID_BARRIERS - 2
        )))
    }

    fn id(&self, index: usize) -> StreamId {
        lock(&self.slots[index].id).unwrap_or_default()
    }

    pub(crate) fn service(&self) -> StreamId {
        self.id(SERVICE)
    }

    pub(crate) fn synchronize_all(&self) -> Result<(), Error> {
        for slot in &self.slots {
            // Holding the lock keeps the stream from being destroyed meanwhile.
            let _in_use = lock(&slot.launching);
            if let Some(id) = { *lock(&slot.id) } {
                // SAFETY: the device's own stream.
                unsafe { self.device.synchronize(id) }?;
            }
        }
        Ok(())
    }

    /// The next stream takes over the grid barrier, so this one's work must be over first.
    fn destroy(&self, index: usize) {
        let slot = &self.slots[index];
        let _in_use = lock(&slot.launching);
        if let Some(id) = { *lock(&slot.id) } {
            // SAFETY: the device's own stream, which the slot forgets.
            unsafe {
                // A device that failed fails the next call too.
                let _ = self.device.synchronize(id);
                self.device.destroy_stream(id);
            }
            *lock(&slot.id) = None;
        }
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        for id in self.slots.iter().filter_map(|slot| *lock(&slot.id)) {
            // SAFETY: the device's own stream, which is not used again.
            unsafe { self.device.destroy_stream(id) };
        }
    }
}

/// A queue of work that the device does in order. On a GPU, calls return before their work is done;
/// the devices `sim` and `host` do it on the calling thread.
pub struct Stream<'job> {
    job: &'job Shared,
    index: usize,
}

impl Job {
    /// The default stream.
    pub fn stream(&self) -> Stream<'_> {
        Stream {
            job: &self.0,
            index: DEFAULT,
        }
    }

    /// A new stream, independent of all others. Dropping it waits for its work.
    pub fn create_stream(&self) -> Result<Stream<'_>, Error> {
        Ok(Stream {
            job: &self.0,
            index: self.0.streams.create()?,
        })
    }
}

impl Stream<'_> {
    /// The device's handle, such as a `CUstream`, for other libraries.
    pub fn id(&self) -> StreamId {
        self.job.streams.id(self.index)
    }

    /// Queues a kernel of `module`. A shape that the device cannot run is an error.
    pub fn launch<A>(&self, module: &Module, shape: Shape, call: Call<A>) -> Result<(), Error> {
        let (device, call) = (&self.job.open.device, call.raw());
        let refused = |reason| Error::Invalid(format!("cannot launch `{}`: {reason}", call.name));
        check(shape, device.properties()).map_err(refused)?;
        let mut state = self.job.state();
        state.workgroup_memory = shape.workgroup_memory;
        if shape.cooperative {
            state.grid_barrier = state.heap + grid_barrier_offset(self.index);
        }
        let launch = Launch {
            module: module.id,
            call,
            shape,
            state,
            host: &self.job.host,
        };
        if shape.cooperative {
            let room = device.resident_workgroups(&launch)?;
            if shape.workgroups > room {
                return Err(refused(format!(
                    "a cooperative grid of {} workgroups of {} threads does not fit: \
                     this PE can run {room} at once",
                    shape.workgroups, shape.threads
                )));
            }
        }
        let _in_order = lock(&self.job.streams.slots[self.index].launching);
        // SAFETY: the job's own handles and heap, and a shape that the device can run.
        unsafe { device.launch(self.id(), &launch) }.map_err(|error| refused(error.to_string()))
    }

    /// Waits for all work queued so far.
    pub fn synchronize(&self) -> Result<(), Error> {
        // SAFETY: the device's own stream.
        let outcome = unsafe { self.job.open.device.synchronize(self.id()) };
        // When a process dies under MPS, the kernels of all others on its GPU fail too. The launcher
        // is about to end this PE and name the right one, so the side effect goes unreported.
        outcome.map_err(|error| {
            self.job.link.wait_for_hangup(BYSTANDER_PATIENCE);
            error.into()
        })
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if self.index != DEFAULT {
            self.job.streams.destroy(self.index);
        }
    }
}

fn check(shape: Shape, device: &Properties) -> Result<(), String> {
    for (what, value, allowed) in [
        ("workgroups", shape.workgroups, 1..=device.max_workgroups),
        (
            "threads in a workgroup",
            shape.threads,
            1..=device.max_workgroup_size,
        ),
        (
            "bytes of workgroup memory",
            shape.workgroup_memory,
            0..=device.max_workgroup_memory,
        ),
    ] {
        if !allowed.contains(&value) {
            let (least, most) = allowed.into_inner();
            return Err(format!(
                "{value} {what} are outside the device's range of {least} to {most}"
            ));
        }
    }
    Ok(())
}
