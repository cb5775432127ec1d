//! Work that is recorded once and launched many times.

use std::sync::Mutex;

use rushmem_core::device::{GraphId, ModuleId, RawCall, Shape};

use super::{Mode, Stream};
use crate::Error;
use crate::process::lock;

pub(super) type Recorded = (ModuleId, Shape, RawCall);

/// Recorded work. It borrows its stream, and all that the recording did.
pub struct Graph<'a> {
    stream: &'a Stream<'a>,
    work: Work,
}

enum Work {
    Native(GraphId),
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
        let graph = |work| Graph { stream: self, work };
        let Some(graphs) = self.job.open.device.graphs() else {
            let launches = Mutex::default();
            record(&self.in_mode(Mode::Capturing(Some(&launches))))?;
            return Ok(graph(Work::Launches(std::mem::take(&mut lock(&launches)))));
        };
        // SAFETY: the device's own stream, whose capture ends below.
        unsafe { graphs.begin_capture(self.id()) }?;
        let recorded = record(&self.in_mode(Mode::Capturing(None)));
        // SAFETY: the stream is being captured.
        let captured = unsafe { graphs.end_capture(self.id()) }.map(|id| graph(Work::Native(id)));
        recorded.and(captured.map_err(Error::from))
    }
}

impl Graph<'_> {
    /// Queues the work on the stream that it was recorded on.
    pub fn launch(&self) -> Result<(), Error> {
        let stream = self.stream;
        match (&self.work, stream.job.open.device.graphs()) {
            (Work::Launches(launches), _) => launches
                .iter()
                .try_for_each(|(module, shape, call)| stream.submit(*module, *shape, call)),
            (&Work::Native(graph), Some(graphs)) => {
                // SAFETY: the device's own graph and stream.
                unsafe { graphs.launch_graph(stream.id(), graph) }?;
                stream.settle()
            }
            (Work::Native(_), None) => Ok(()),
        }
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        if let (&Work::Native(graph), Some(graphs)) =
            (&self.work, self.stream.job.open.device.graphs())
        {
            // SAFETY: the device's own graph, which is not used again.
            unsafe { graphs.destroy_graph(graph) };
        }
    }
}
