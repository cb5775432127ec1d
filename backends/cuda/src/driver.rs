//! Starting the driver, and turning its status codes into errors.

use std::ffi::{CStr, c_int};
use std::ptr;

pub(crate) use cudarc::driver::sys;
use rushmem_core::BackendError;

/// The first driver that can list a module's kernels.
const OLDEST_DRIVER: c_int = 12_040;

/// Calls a function of the driver, and names it if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::driver::check(stringify!($function), $crate::driver::sys::$function($($argument),*))
    };
}

/// Like `call`, for a function that returns its result through its first parameter.
macro_rules! query {
    ($function:ident($($argument:expr),* $(,)?)) => {
        rushmem_gpu::output(|result| $crate::driver::call!($function(result, $($argument),*)))
    };
}

pub(crate) use {call, query};

pub(crate) fn check(function: &str, status: sys::CUresult) -> Result<(), BackendError> {
    if status == sys::CUresult::CUDA_SUCCESS {
        return Ok(());
    }
    let mut text = ptr::null();
    // SAFETY: the driver stores a static string, or null for a status that it does not know.
    let text = unsafe {
        sys::cuGetErrorString(status, &mut text);
        if text.is_null() {
            c"unknown error"
        } else {
            CStr::from_ptr(text)
        }
    };
    Err(BackendError::new(format_args!(
        "{function}: {} ({status:?})",
        text.to_string_lossy()
    )))
}

/// Starts the driver, and returns how many GPUs this process can see: at least one.
pub(crate) fn gpu_count() -> Result<u32, BackendError> {
    // SAFETY: loading the driver runs only its own initialisers, and the calls take plain values.
    unsafe {
        // cudarc panics if any other function finds the library missing.
        if !sys::is_culib_present() {
            return Err(BackendError::new(
                "no NVIDIA driver (libcuda.so.1) was found; install it, or choose the device `sim`",
            ));
        }
        let version = query!(cuDriverGetVersion())?;
        if version < OLDEST_DRIVER {
            return Err(BackendError::new(format_args!(
                "the NVIDIA driver is for CUDA {}.{}; update it to one for 12.4 or newer",
                version / 1000,
                version % 1000 / 10
            )));
        }
        call!(cuInit(0))?;
        match query!(cuDeviceGetCount())? {
            0 => Err(BackendError::new(
                "no NVIDIA GPU is visible; check CUDA_VISIBLE_DEVICES",
            )),
            count => Ok(count as u32),
        }
    }
}
