//! Queues of work for the device.

mod collectives;
mod for_guests;
mod graph;
mod operations;
mod pool;

use std::sync::Mutex;
use std::time::Duration;

use rushmem_check::Op;
use rushmem_core::device::{
    Graphs, Launch, ModuleId, Properties, RawCall, Shape, StreamId, grid_barrier_offset,
};
use rushmem_core::{BackendError, Call};

pub use graph::Graph;
pub(crate) use pool::Streams;

use crate::job::Shared;
use crate::observation::{called, note, traced};
use crate::process::lock;
use crate::{Error, Job, Module};

const ONE_THREAD: Shape = Shape::new(1, 1);

/// How long a PE whose device failed waits to be ended for another PE's fault.
const BYSTANDER_PATIENCE: Duration = Duration::from_millis(250);

/// A queue of work that the device does in order. On a GPU, calls return before their work is done;
/// the devices `sim` and `host` do it on the calling thread.
pub struct Stream<'job> {
    job: &'job Shared,
    index: usize,
    mode: Mode<'job>,
}

#[derive(Clone, Copy)]
enum Mode<'a> {
    /// A handle to the default stream.
    Default,
    /// The same, which waits after every call.
    Blocking,
    /// The one handle to a stream that was created.
    Owner,
    /// Queues on a stream of the program's, with the grid barrier of one of ours.
    Foreign(StreamId),
    /// With the launches so far, and whether the device records them by itself.
    Capturing(&'a Mutex<Vec<graph::Recorded>>, bool),
}

impl Job {
    /// The default stream.
    pub fn stream(&self) -> Stream<'_> {
        Stream {
            job: &self.0,
            index: pool::DEFAULT,
            mode: Mode::Default,
        }
    }

    /// The default stream, with calls that return only when their work is done.
    pub fn blocking(&self) -> Stream<'_> {
        self.stream().in_mode(Mode::Blocking)
    }

    /// A new stream, independent of all others. Dropping it waits for its work.
    pub fn create_stream(&self) -> Result<Stream<'_>, Error> {
        Ok(Stream {
            job: &self.0,
            index: self.0.streams.create()?,
            mode: Mode::Owner,
        })
    }
}

impl<'job> Stream<'job> {
    /// The device's handle, such as a `CUstream`, for other libraries.
    pub fn id(&self) -> StreamId {
        match self.mode {
            Mode::Foreign(id) => id,
            _ => self.job.streams.id(self.index),
        }
    }

    /// Queues a kernel of `module`. A shape that the device cannot run is an error.
    #[track_caller]
    pub fn launch<A>(&self, module: &Module, shape: Shape, call: Call<A>) -> Result<(), Error> {
        let (device, call) = (&self.job.open.device, call.raw());
        check(shape, device.properties()).map_err(|reason| refused(call, reason))?;
        if shape.cooperative {
            let resident = device.resident_workgroups(&self.describe(module.id, shape, call))?;
            let room = device.properties().cooperative_room(resident);
            let Shape {
                workgroups,
                threads,
                ..
            } = shape;
            if workgroups > room {
                return Err(refused(
                    call,
                    format_args!(
                        "a cooperative grid of {workgroups} workgroups of {threads} threads does not fit: \
                     this PE can run {room} at once"
                    ),
                ));
            }
        }
        self.submit(module.id, shape, call)
    }

    /// Waits for all work queued so far.
    #[track_caller]
    pub fn synchronize(&self) -> Result<(), Error> {
        if matches!(self.mode, Mode::Capturing(..)) {
            return Err(Error::Invalid(
                "cannot wait for a stream while it is captured".to_owned(),
            ));
        }
        called();
        // SAFETY: the device's own stream.
        let outcome = traced("synchronize", || unsafe {
            self.job.open.device.synchronize(self.id())
        });
        // When a process dies under MPS, the kernels of all others on its GPU fail too. The launcher
        // is about to end this PE and name the right one, so the side effect goes unreported.
        outcome.map_err(|error| {
            self.job.link.wait_for_hangup(BYSTANDER_PATIENCE);
            error.into()
        })
    }

    fn in_mode<'a>(&self, mode: Mode<'a>) -> Stream<'a>
    where
        'job: 'a,
    {
        Stream {
            job: self.job,
            index: self.index,
            mode,
        }
    }

    /// The threads for an operation of the library that moves `bytes`.
    fn shape_for(&self, bytes: usize) -> Shape {
        // A GPU's threads get eight 16-byte accesses each, until the grid fills any card.
        let (most_workgroups, threads, each) = match self.job.open.kind.has_host_heap() {
            true => (2, 32, 4096),
            false => (1024, 256, 32 << 10),
        };
        let device = self.job.open.device.properties();
        let workgroups = bytes.div_ceil(each).clamp(1, most_workgroups) as u32;
        Shape::new(
            workgroups.min(device.max_workgroups),
            device.max_workgroup_size.min(threads),
        )
    }

    #[track_caller]
    fn builtin<A>(&self, shape: Shape, call: Call<A>) -> Result<(), Error> {
        self.submit(self.job.builtins, shape, call.raw())
    }

    fn describe<'a>(&'a self, module: ModuleId, shape: Shape, call: &'a RawCall) -> Launch<'a> {
        let mut state = self.job.state();
        state.workgroup_memory = shape.workgroup_memory;
        if let Some(proxy) = &self.job.wiring.proxy {
            state.proxy = proxy.address(self.index);
        }
        if shape.cooperative {
            state.grid_barrier = state.heap + grid_barrier_offset(self.index);
        }
        Launch {
            module,
            call,
            shape,
            state,
            host: &self.job.wiring.host,
        }
    }

    /// The shape is one that the device can run.
    #[track_caller]
    fn submit(&self, module: ModuleId, shape: Shape, call: &RawCall) -> Result<(), Error> {
        if matches!(self.mode, Mode::Capturing(_, false)) {
            self.record(module, shape, call);
            return Ok(());
        }
        called();
        let (turn, device) = (self.job.streams.turn(self.index), &self.job.open.device);
        let mut launch = self.describe(module, shape, call);
        let is_recorded = || {
            // SAFETY: the device's own stream.
            let asks = |graphs: &dyn Graphs| unsafe { graphs.is_capturing(self.id()) };
            device.graphs().is_some_and(asks)
        };
        let has_courier = self.job.escort().is_some();
        let runs_now = !(has_courier && is_recorded());
        // Nobody will say when another library's graph is launched.
        let is_known = runs_now || matches!(self.mode, Mode::Capturing(..));
        launch.state.counts_exits = (has_courier && is_known).into();
        // SAFETY: the job's own handles and heap.
        let queue = || traced(call.name, || unsafe { device.launch(self.id(), &launch) });
        let launched = match runs_now {
            true => self.with_network(shape.total_threads(), queue),
            false => queue(),
        };
        drop(turn);
        note(Op::Publish);
        launched.map_err(|reason| refused(call, reason))?;
        self.record(module, shape, call);
        self.settle()
    }

    fn record(&self, module: ModuleId, shape: Shape, call: &RawCall) {
        if let Mode::Capturing(launches, _) = self.mode {
            lock(launches).push((module, shape, *call));
        }
    }

    /// Runs `queue`, and sees to it that the `threads` which it queues can reach and be reached by
    /// PEs that are not mapped.
    fn with_network(
        &self,
        threads: u64,
        queue: impl FnOnce() -> Result<(), BackendError>,
    ) -> Result<(), BackendError> {
        let (wiring, open) = (&self.job.wiring, &self.job.open);
        match (self.job.escort(), &wiring.courier.0) {
            (Some(courier), _) => courier.escort(threads, queue),
            (None, Some(courier)) => queue().map(|()| courier.want()),
            (None, None) => queue(),
        }?;
        match &wiring.proxy {
            // The kernel has ended, and a host thread's next quiet must cover it.
            Some(proxy) if open.kind.has_host_heap() => proxy.drain(Some(wiring.state.heap)),
            _ => Ok(()),
        }
    }

    #[track_caller]
    fn settle(&self) -> Result<(), Error> {
        match self.mode {
            Mode::Blocking => self.synchronize(),
            _ => Ok(()),
        }
    }
}

impl Drop for Stream<'_> {
    fn drop(&mut self) {
        if matches!(self.mode, Mode::Owner) {
            self.job.streams.destroy(self.index);
        }
    }
}

fn refused(call: &RawCall, reason: impl std::fmt::Display) -> Error {
    Error::Invalid(format!("cannot launch `{}`: {reason}", call.name))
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
