//! The device of a job that has none.

use std::sync::atomic::{Ordering, fence};

use rushmem_core::device::{Device, Launch, Properties, StreamId};
use rushmem_core::{BackendError, Ctx};

/// Runs a kernel on the calling thread, as a grid of one.
pub(crate) struct HostDevice(Properties);

impl HostDevice {
    pub(crate) fn new() -> Self {
        Self(Properties {
            model: "host threads".parse().unwrap_or_default(),
            image_format: None,
            wave_size: 1,
            splits_waves: false,
            is_shared: false,
            lock_step: false,
            max_workgroup_size: 1,
            max_workgroups: 1,
            max_workgroup_memory: 0,
            ticks_per_second: 1_000_000_000,
        })
    }
}

// SAFETY: the only shape that it takes is one thread without workgroup memory.
unsafe impl Device for HostDevice {
    fn properties(&self) -> &Properties {
        &self.0
    }

    fn resident_workgroups(&self, _: &Launch) -> Result<u32, BackendError> {
        Ok(1)
    }

    unsafe fn launch(&self, _: StreamId, launch: &Launch) -> Result<(), BackendError> {
        // SAFETY: the caller vouches for the state, and the body gets its own call's arguments.
        unsafe {
            (launch.call.body)(
                Ctx::on_cpu(launch.state, launch.host, None),
                &launch.call.arguments,
            );
        }
        fence(Ordering::SeqCst);
        Ok(())
    }
}
