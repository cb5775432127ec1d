//! Starting and ending. As in NVSHMEM, a program may learn its place in the job first and then
//! choose its GPU, which is opened by the first call that needs it.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, Once};
use std::{env, process, ptr};

use rushmem::device::State;
use rushmem::guest::Environment;
use rushmem::{Config, DeviceKind, Error, Job, Place, Setting, parse_size};

use crate::failure::{self, Routine, fail, succeed};
use crate::pe::Pe;
use crate::{cuda, joining, modules};

/// What the header says about itself and the program.
#[repr(C)]
struct Interface {
    /// The device that it was compiled for.
    device: *const c_char,
    /// The variable for the heap's size.
    heap_size: *const c_char,
    /// The GPU that the program has chosen, or -1 if the library must ask.
    gpu: i32,
}

struct Started {
    config: Config,
    place: Place,
    /// The starts that have had no finalize yet.
    count: usize,
}

static STARTED: Mutex<Option<Started>> = Mutex::new(None);

/// Null until the device is open.
static OPEN: AtomicPtr<Pe> = AtomicPtr::new(ptr::null_mut());

/// The process that opened it. A forked child is no PE.
static OPENER: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    /// Like `atexit`, with the exit status.
    fn on_exit(handler: extern "C" fn(i32, *mut c_void), argument: *mut c_void) -> i32;
}

/// A program that succeeds without finalizing is finalized for. One that fails must end the job.
extern "C" fn close_at_exit(status: i32, _: *mut c_void) {
    if status == 0
        && OPENER
            .compare_exchange(process::id(), AT_EXIT, SeqCst, SeqCst)
            .is_ok()
    {
        Routine::new(c"exit").enter();
        open().inspect(|this| this.job.linger());
        close();
    }
}

/// No process has this id.
const AT_EXIT: u32 = u32::MAX;

/// Whether the program is exiting, though its last destructors may yet free things.
pub fn is_exiting() -> bool {
    OPENER.load(SeqCst) == AT_EXIT
}

/// The PE, if its device is open.
pub fn open() -> Option<&'static Pe> {
    // SAFETY: it lives until the library ends, when no other thread is in it.
    unsafe { OPEN.load(SeqCst).as_ref() }
}

/// The PE, for a call that may be captured in a graph, and so must not write to modules.
pub fn queueing() -> &'static Pe {
    open().unwrap_or_else(complete)
}

/// The PE, with its device open and all modules up to date.
pub fn complete() -> &'static Pe {
    let this = open().unwrap_or_else(|| match &*succeed(STARTED.lock()) {
        Some(started) => open().unwrap_or_else(|| open_device(started, cuda::chosen_gpu())),
        None => refuse(),
    });
    if modules::has_newcomers() {
        this.publish();
    }
    this
}

/// This PE's place, which is known before the device is open.
pub fn place() -> Place {
    let before = || {
        succeed(STARTED.lock())
            .as_ref()
            .map_or_else(|| refuse(), |it| it.place)
    };
    open().map_or_else(before, |this| this.place)
}

fn refuse() -> ! {
    fail!("the library has not been initialized, or has been finalized")
}

fn open_device(started: &Started, gpu: Option<u32>) -> &'static Pe {
    static EXIT_HANDLER: Once = Once::new();
    let job = Box::leak(Box::new(succeed(
        started.config.clone().for_guests(gpu).init(),
    )));
    let this = Box::leak(Box::new(succeed(Pe::new(job, started.place))));
    this.publish();
    if this.job.device() == DeviceKind::Cuda {
        cuda::keep_context();
    }
    OPEN.store(this, SeqCst);
    OPENER.store(process::id(), SeqCst);
    // After the GPU's and the network's libraries have registered theirs, so that it runs first.
    // SAFETY: the handler ignores its argument.
    EXIT_HANDLER.call_once(|| _ = unsafe { on_exit(close_at_exit, ptr::null_mut()) });
    this
}

fn close() {
    let this = OPEN.swap(ptr::null_mut(), SeqCst);
    if this.is_null() {
        return;
    }
    // SAFETY: `open_device` leaked both boxes, only the first borrows the second, and no other
    // thread is in the library.
    let job = unsafe {
        let job = (*this).job;
        succeed(job.stream().synchronize());
        if job.device() == DeviceKind::Cuda {
            // The program's kernels may still be using the heap.
            cuda::synchronize();
        }
        modules::publish(job, &Environment::new(State::default(), 0));
        drop(Box::from_raw(this));
        Box::from_raw(ptr::from_ref::<Job>(job).cast_mut())
    };
    succeed(job.finalize());
}

/// The settings, where `auto` is the header's device: its kernels run nowhere else.
fn config(device: &str, heap_size: &'static str) -> Result<Config, Error> {
    let is_auto = (Setting::DEVICE.given()).is_none_or(|it| it.eq_ignore_ascii_case("auto"));
    let config = Config::from_env_with(
        is_auto
            .then(|| (Setting::DEVICE, device.to_owned()))
            .as_slice(),
    )?;
    let value = env::var(heap_size).unwrap_or_default().trim().to_owned();
    match parse_size(&value) {
        _ if value.is_empty() => Ok(config),
        Ok(bytes) => Ok(config.initial_heap(bytes)),
        Err(reason) => Err(Error::Setting {
            name: heap_size,
            value,
            reason: reason.to_owned(),
        }),
    }
}

export! {
    fn start(interface: &Interface, how: &joining::How) -> i32 {
        static HANDLERS: Once = Once::new();
        HANDLERS.call_once(failure::install_handlers);
        let mut started = succeed(STARTED.lock());
        if let Some(started) = &mut *started {
            started.count += 1;
        } else {
            // SAFETY: the header passes two literals.
            let [device, heap_size] = [interface.device, interface.heap_size]
                .map(|it| succeed(unsafe { CStr::from_ptr(it) }.to_str()));
            let config = succeed(config(device, heap_size));
            let gpu = u32::try_from(interface.gpu).ok().or_else(cuda::chosen_gpu);
            // SAFETY: the caller's promise.
            let (place, all_chose) = unsafe { joining::meet(how, &config, gpu.is_some()) };
            let started = started.insert(Started {
                config,
                place,
                count: 1,
            });
            if all_chose {
                open_device(started, gpu);
            }
        }
        drop(started);
        // A shared library that starts again has brought its kernels.
        open().map(|_| complete());
        0
    }

    fn finalize() {
        if is_exiting() {
            return;
        }
        let mut started = succeed(STARTED.lock());
        let count = &mut started.as_mut().unwrap_or_else(|| refuse()).count;
        *count -= 1;
        if *count == 0 {
            *started = None;
            close();
        }
    }

    fn status() -> i32 {
        i32::from(succeed(STARTED.lock()).is_some()) + i32::from(open().is_some())
    }

    fn global_exit(status: i32) {
        place();
        rushmem::exit_all(status)
    }
}
