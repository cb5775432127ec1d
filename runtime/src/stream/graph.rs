//! Work that is recorded once and launched many times.

use std::sync::Mutex;

use rushmem_core::device::{GraphId, Graphs, ModuleId, RawCall, Shape};

use super::{Mode, Stream};
use crate::Error;
use crate::dropped::Hold;
use crate::process::lock;

pub(super) type Recorded = (ModuleId, Shape, RawCall);

/// Recorded work. It borrows its stream, and all that the recording did.
pub struct Graph<'a> {
    stream: &'a Stream<'a>,
    work: Work<'a>,
    _hold: Hold<'a>,
}

enum Work<'a> {
    /// With the number of threads in it.
    Native(&'a dyn Graphs, GraphId, u64),
    /// For devices that have no graphs of their own.
    Launches(Vec<Recorded>),
}

impl Stream<'_> {
    /// Records what `record` queues on the stream that it is given, without running it. On `cuda`
    /// the result is a CUDA graph. Other libraries can capture the stream by its [`id`](Self::id).
    ///
    /// ```
    /// use rushmem::Sum;
    ///
    /// rushmem::run(|job| {
    ///     let (stream, total) = (job.create_stream()?, job.alloc_from(&[1_u64])?);
    ///     let graph = stream.capture(|stream| stream.reduce(job.world(), Sum, total.all(), total.all()))?;
    ///     graph.launch()?;
    ///     graph.launch()?;
    ///     stream.synchronize()?;
    ///     assert_eq!(job.read(total.all())?, [u64::from(job.n_pes()).pow(2)]);
    ///     Ok::<_, rushmem::Error>(())
    /// })?;
    /// # Ok::<_, rushmem::Error>(())
    /// ```
    pub fn capture<'a>(
        &'a self,
        record: impl FnOnce(&Stream) -> Result<(), Error> + 'a,
    ) -> Result<Graph<'a>, Error> {
        let mut hold = self.job.allocator.dropped.begin_capture();
        let launches = Mutex::default();
        let native = self.job.open.device.graphs();
        if let Some(graphs) = native {
            // SAFETY: the device's own stream, whose capture ends below.
            unsafe { graphs.begin_capture(self.id()) }?;
        }
        let recorded = record(&self.in_mode(Mode::Capturing(&launches, native.is_some())));
        hold.end_capture();
        let launches: Vec<Recorded> = std::mem::take(&mut lock(&launches));
        let work = match native {
            Some(graphs) => {
                let threads = launches.iter().map(|it| it.1.total_threads()).sum();
                // SAFETY: the stream is being captured.
                unsafe { graphs.end_capture(self.id()) }.map(|id| Work::Native(graphs, id, threads))
            }
            None => Ok(Work::Launches(launches)),
        };
        let graph = work.map(|work| Graph {
            stream: self,
            work,
            _hold: hold,
        });
        recorded.and(graph.map_err(Error::from))
    }
}

impl Graph<'_> {
    /// Queues the work on the stream that it was recorded on.
    #[track_caller]
    pub fn launch(&self) -> Result<(), Error> {
        crate::observation::called();
        let stream = self.stream;
        match &self.work {
            Work::Launches(launches) => launches
                .iter()
                .try_for_each(|(module, shape, call)| stream.submit(*module, *shape, call)),
            Work::Native(graphs, graph, threads) => {
                // SAFETY: the device's own graph and stream.
                stream.with_network(*threads, || unsafe {
                    graphs.launch_graph(stream.id(), *graph)
                })?;
                stream.settle()
            }
        }
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        if let Work::Native(graphs, graph, _) = self.work {
            // SAFETY: the device's own graph, which is not used again.
            unsafe { graphs.destroy_graph(graph) };
        }
    }
}
