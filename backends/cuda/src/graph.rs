//! CUDA graphs.

use rushmem_core::BackendError;
use rushmem_core::device::{GraphId, Graphs, StreamId};
use rushmem_gpu::{Driver, output};

use crate::Cuda;
use crate::driver::{call, query, sys};

impl Graphs for Cuda {
    unsafe fn begin_capture(&self, stream: StreamId) -> Result<(), BackendError> {
        self.bind()?;
        // Other threads may go on with calls that a capture forbids.
        let mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        // SAFETY: the caller's stream.
        unsafe { call!(cuStreamBeginCapture_v2(stream.0 as _, mode)) }
    }

    unsafe fn is_capturing(&self, stream: StreamId) -> bool {
        // SAFETY: the caller's stream.
        let ask =
            |()| unsafe { output(|status| call!(cuStreamIsCapturing(stream.0 as _, status))) };
        self.bind().and_then(ask) != Ok(sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }

    unsafe fn end_capture(&self, stream: StreamId) -> Result<GraphId, BackendError> {
        self.bind()?;
        // SAFETY: the caller's stream; an executable graph does not refer to its template.
        unsafe {
            let template = output(|graph| call!(cuStreamEndCapture(stream.0 as _, graph)))?;
            let executable = query!(cuGraphInstantiateWithFlags(template, 0));
            call!(cuGraphDestroy(template))?;
            Ok(GraphId(executable? as usize))
        }
    }

    unsafe fn launch_graph(&self, stream: StreamId, graph: GraphId) -> Result<(), BackendError> {
        self.bind()?;
        // SAFETY: the caller's handles.
        unsafe { call!(cuGraphLaunch(graph.0 as _, stream.0 as _)) }
    }

    unsafe fn destroy_graph(&self, graph: GraphId) {
        // SAFETY: the caller's graph; the driver lets its launches finish.
        let _ = self
            .bind()
            .and_then(|()| unsafe { call!(cuGraphExecDestroy(graph.0 as _)) });
    }
}
