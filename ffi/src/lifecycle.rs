//! Starting and ending the library, as often as a program likes.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, Once};
use std::{process, ptr};

use rushmem::{Error, Job};

use crate::call::Call;
use crate::constants::{THREAD_MULTIPLE, THREAD_SINGLE};
use crate::failure::{self, fail, give, succeed};
use crate::pe::Pe;
use crate::{environment, query, window};

/// Held while the library starts or ends.
static CHANGING: Mutex<()> = Mutex::new(());

/// The starts that have had no finalize yet.
static STARTS: AtomicUsize = AtomicUsize::new(0);

/// The process that started the library last, or 0. A forked child is no PE.
static STARTER: AtomicU32 = AtomicU32::new(0);

/// The standard lets a program that began with `start_pes` just exit.
static MAY_SKIP_FINALIZE: AtomicBool = AtomicBool::new(false);

static ENDED_AT_EXIT: AtomicBool = AtomicBool::new(false);

/// Runs before the program has threads. It stands beside `start`, so a static link includes it.
#[used]
#[unsafe(link_section = ".init_array.00101")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn share_statics() {
        // SAFETY: there is no other thread yet. A failure shows again when the library starts.
        let _ = unsafe { rushmem::share_statics() };
    }
    share_statics
};

unsafe extern "C" {
    /// Like `atexit`, with the exit status.
    fn on_exit(handler: extern "C" fn(i32, *mut c_void), argument: *mut c_void) -> i32;
}

/// A program that succeeds without finalizing is finalized for. One that fails must end the job.
extern "C" fn finalize_at_exit(status: i32, _: *mut c_void) {
    if status == 0 && STARTER.load(SeqCst) == process::id() && STARTS.load(SeqCst) > 0 {
        STARTS.store(1, SeqCst);
        if !MAY_SKIP_FINALIZE.load(SeqCst) {
            Call::new(c"exit").enter().job.linger();
        }
        // SAFETY: a program's other threads are done with the library when it exits.
        unsafe { finalize(Call::new(c"exit")) };
        ENDED_AT_EXIT.store(true, SeqCst);
    }
}

/// Whether the library was finalized for the program, whose last destructors may yet free things.
pub fn ended_at_exit() -> bool {
    ENDED_AT_EXIT.load(SeqCst)
}

#[cold]
pub fn refuse_call() -> ! {
    match STARTER.load(SeqCst) {
        0 => fail!("called before shmem_init"),
        _ => fail!("called after shmem_finalize"),
    }
}

#[inline(never)]
unsafe fn start() -> Result<(), Error> {
    static HANDLERS: Once = Once::new();
    static EXIT_HANDLER: Once = Once::new();
    // A linker takes only the parts of a static library that something refers to.
    std::hint::black_box(&CONSTRUCTOR);
    HANDLERS.call_once(failure::install_handlers);
    let _changing = succeed(CHANGING.lock());
    if STARTS.load(SeqCst) == 0 {
        // SAFETY: the constructor has shared them already.
        let config = unsafe { environment::config()?.with_statics() }?;
        let job = Box::leak(Box::new(config.init()?));
        // SAFETY: the caller's promise.
        unsafe { window::open(Box::leak(Box::new(Pe::new(job)?))) };
        STARTER.store(process::id(), SeqCst);
        // After the network's libraries have registered their handlers, so that it runs first.
        // SAFETY: the handler ignores its argument.
        EXIT_HANDLER.call_once(|| _ = unsafe { on_exit(finalize_at_exit, ptr::null_mut()) });
        environment::announce(job);
    }
    STARTS.fetch_add(1, SeqCst);
    Ok(())
}

pub unsafe fn init(call: Call) {
    call.routine.enter();
    // SAFETY: the caller's promise.
    succeed(unsafe { start() });
}

pub unsafe fn init_thread(call: Call, requested: i32, provided: *mut i32) -> i32 {
    call.routine.enter();
    if !(THREAD_SINGLE..=THREAD_MULTIPLE).contains(&requested) {
        fail!("requested is {requested}, not one of the SHMEM_THREAD_ constants");
    }
    // SAFETY: the caller's promise.
    unsafe {
        init(call);
        if !provided.is_null() {
            query::query_thread(call, provided);
        }
    }
    0
}

pub unsafe fn start_pes(call: Call, _ignored: i32) {
    if STARTS.load(SeqCst) == 0 {
        MAY_SKIP_FINALIZE.store(true, SeqCst);
        // SAFETY: the caller's promise.
        unsafe { init(call) };
    }
}

pub unsafe fn finalize(call: Call) {
    if ended_at_exit() {
        return;
    }
    let _changing = succeed(CHANGING.lock());
    let this = call.enter();
    if STARTS.fetch_sub(1, SeqCst) > 1 {
        return this.shmem().barrier_all();
    }
    // SAFETY: `start` leaked both boxes, only the first borrows the second, and nothing reaches
    // them once the window is closed.
    let job = unsafe {
        let job = ptr::from_ref::<Job>(this.job).cast_mut();
        window::close();
        drop(Box::from_raw(ptr::from_ref(this).cast_mut()));
        Box::from_raw(job)
    };
    succeed(job.finalize());
}

pub fn global_exit(call: Call, status: i32) {
    call.enter().job.global_exit(status)
}

pub unsafe fn query_initialized(call: Call, initialized: *mut i32) {
    call.routine.enter();
    // SAFETY: the caller's promise.
    unsafe { give("initialized", initialized, (STARTS.load(SeqCst) > 0).into()) }
}
