//! The modules whose kernels call the library. Each has a copy of the environment.

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rushmem::guest::Environment;
use rushmem::{DeviceKind, Job};

use crate::failure::{fail, succeed};
use crate::{cuda, lifecycle};

/// What a handle is, as `rushmem/host.h` numbers it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
#[allow(dead_code, reason = "C makes them")]
enum Kind {
    /// A function that returns one of the module's kernels, or null.
    FindsKernel,
    /// A function that returns the environment's address, or null.
    FindsVariable,
    Module,
    Library,
}

static MODULES: Mutex<BTreeSet<(Kind, usize)>> = Mutex::new(BTreeSet::new());

/// Whether a module has come since the last were written. One that is being loaded cannot be asked
/// for its kernels yet.
static HAS_NEWCOMERS: AtomicBool = AtomicBool::new(false);

pub fn has_newcomers() -> bool {
    HAS_NEWCOMERS.load(Ordering::Acquire)
}

/// Writes `environment` to all modules.
pub fn publish(job: &Job, environment: &Environment) {
    let modules = succeed(MODULES.lock());
    if !job.device().has_host_heap() {
        // This makes the job's GPU the current one.
        succeed(job.stream().synchronize());
        // SAFETY: a handle is valid while it is listed.
        let addresses = modules
            .iter()
            .filter_map(|&(kind, handle)| unsafe { locate(kind, handle) });
        for address in BTreeSet::from_iter(addresses) {
            // SAFETY: the variable of a module on that GPU.
            succeed(unsafe { job.set_environment(address, environment) });
        }
    }
    HAS_NEWCOMERS.store(false, Ordering::Release);
}

unsafe fn locate(kind: Kind, handle: usize) -> Option<usize> {
    type Finder = extern "C" fn() -> *mut c_void;
    // SAFETY: the handle is of its kind.
    unsafe {
        let find =
            || Some(std::mem::transmute::<usize, Finder>(handle)()).filter(|it| !it.is_null());
        match kind {
            Kind::FindsKernel => cuda::beside_function(find()?),
            Kind::FindsVariable => find().map(|it| it as usize),
            Kind::Module => cuda::in_module(handle as _),
            Kind::Library => cuda::in_library(handle as _),
        }
    }
}

export! {
    fn add_module(kind: Kind, handle: usize) -> i32 {
        let is_loaded = kind >= Kind::Module;
        if is_loaded && lifecycle::complete().job.device() != DeviceKind::Cuda {
            fail!("the job does not run on `cuda`");
        }
        if handle == 0 {
            fail!("the handle is a null pointer");
        }
        succeed(MODULES.lock()).insert((kind, handle));
        HAS_NEWCOMERS.store(true, Ordering::Release);
        if is_loaded {
            lifecycle::complete();
        }
        0
    }

    fn remove_module(kind: Kind, handle: usize) -> i32 {
        (!succeed(MODULES.lock()).remove(&(kind, handle))).into()
    }
}
