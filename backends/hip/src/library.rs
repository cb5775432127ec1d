//! Finding and starting the HIP runtime, and turning its status codes into errors.

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, ptr};

use libloading::Library;
use libloading::os::unix::{self, RTLD_NOW};
use rushmem_core::BackendError;
use rushmem_gpu::Result;

use crate::sys::{Functions, GetErrorString, GetVersion, Status};

/// The first whose virtual memory management we have read.
const OLDEST: (i32, i32) = (6, 3);

const FILES: [&str; 3] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"];

pub(crate) struct Runtime {
    pub(crate) functions: Functions,
    pub(crate) version: (i32, i32),
    error_string: GetErrorString,
}

/// Calls a function of the runtime, and names it if it fails.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {
        $crate::library::runtime().and_then(|runtime| {
            runtime.check(stringify!($function), (runtime.functions.$function)($($argument),*))
        })
    };
}

/// Like `call`, for a function that returns its result through its first parameter.
macro_rules! query {
    ($function:ident($($argument:expr),* $(,)?)) => {
        rushmem_gpu::output(|result| $crate::library::call!($function(result, $($argument),*)))
    };
}

pub(crate) use {call, query};

pub(crate) fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: LazyLock<Result<Runtime>> = LazyLock::new(|| {
        load().map_err(|cause| {
            let (major, minor) = OLDEST;
            BackendError::new(format_args!(
                "{cause}; install ROCm {major}.{minor} or newer and set ROCM_PATH to it, or choose \
                 the device `sim`"
            ))
        })
    });
    RUNTIME.as_ref().map_err(Clone::clone)
}

/// A runtime that the process has already, as PyTorch's, comes first: two cannot share a card.
fn open() -> std::result::Result<Library, String> {
    let root = env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
    let directory = PathBuf::from(root.unwrap_or_else(|| "/opt/rocm".into())).join("lib");
    let (anywhere, installed) = (FILES.map(PathBuf::from), FILES.map(|it| directory.join(it)));
    let mut cause = format!("no HIP runtime ({}) was found", FILES[2]);
    for (paths, flags) in [
        (&anywhere, libc::RTLD_NOLOAD),
        (&anywhere, 0),
        (&installed, 0),
    ] {
        for path in paths {
            // SAFETY: loading HIP runs only its own initialisers.
            match unsafe { unix::Library::open(Some(path), RTLD_NOW | flags) } {
                Ok(library) => return Ok(library.into()),
                // The loader's message starts with the file that it could not find.
                Err(error) if flags == 0 => {
                    let (reason, absent) =
                        (reason(&error), format!("{}: cannot open", path.display()));
                    if !reason.starts_with(&absent) {
                        cause = format!("cannot load the HIP runtime ({reason})");
                    }
                }
                Err(_) => {}
            }
        }
    }
    Err(cause)
}

fn reason(error: &libloading::Error) -> String {
    error.source().unwrap_or(error).to_string()
}

fn load() -> std::result::Result<Runtime, String> {
    // It starts threads, so it is never unloaded.
    let library: &Library = Box::leak(Box::new(open()?));
    let incomplete = |error| format!("cannot use the HIP runtime ({})", reason(&error));
    // SAFETY: the library is HIP, and a test holds the declarations against its headers.
    unsafe {
        let mut number = 0;
        let get_version = library.get::<GetVersion>("hipRuntimeGetVersion");
        if get_version.map_err(incomplete)?(&mut number) != 0 {
            return Err("the HIP runtime cannot start".to_owned());
        }
        let version = (number / 10_000_000, number / 100_000 % 100);
        if version < OLDEST {
            return Err(format!("HIP {}.{} is too old", version.0, version.1));
        }
        Ok(Runtime {
            functions: Functions::find(library).map_err(incomplete)?,
            error_string: *library.get("hipGetErrorString").map_err(incomplete)?,
            version,
        })
    }
}

impl Runtime {
    pub(crate) fn check(&self, function: &str, status: Status) -> Result {
        if status == 0 {
            return Ok(());
        }
        let mut text: *const c_char = ptr::null();
        // SAFETY: both give a static string, or leave it null for a status that they do not know.
        let text = unsafe {
            match function.starts_with("hsa_") {
                true => _ = (self.functions.hsa_status_string)(status, &mut text),
                false => text = (self.error_string)(status),
            }
            text.as_ref()
                .map_or(c"unknown error", |_| CStr::from_ptr(text))
        };
        let text = text.to_string_lossy();
        Err(BackendError::new(format_args!(
            "{function}: {text} ({status})"
        )))
    }
}

/// Starts the runtime, and returns how many GPUs this process can see: at least one.
pub(crate) fn gpu_count() -> Result<u32> {
    runtime()?;
    // SAFETY: the calls take plain values.
    let cause = match unsafe { call!(hipInit(0)).and_then(|()| query!(hipGetDeviceCount())) } {
        Ok(count @ 1..) => return Ok(count as u32),
        Ok(_) => String::new(),
        // Which error stands for "none" differs between versions.
        Err(error) => format!(" [{error}]"),
    };
    Err(BackendError::new(format_args!(
        "no AMD GPU is visible{cause}; check that you may open /dev/kfd and /dev/dri, check \
         HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES, or choose the device `sim`"
    )))
}
