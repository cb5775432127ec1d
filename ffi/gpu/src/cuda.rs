//! What only NVIDIA's driver knows: the program's choice of GPU, its modules and its pointers.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use cudarc::driver::sys::{self, CUresult::CUDA_SUCCESS};
use rushmem::guest::Environment;

fn ask<T: Copy>(empty: T, call: impl FnOnce(*mut T) -> sys::CUresult) -> Option<T> {
    let mut answer = empty;
    // SAFETY: loading the driver runs only its own initialisers.
    (unsafe { sys::is_culib_present() } && call(&raw mut answer) == CUDA_SUCCESS).then_some(answer)
}

/// The GPU that the calling thread uses, or else the only one.
pub fn chosen_gpu() -> Option<u32> {
    // SAFETY: each call gets room for its result.
    unsafe {
        ask((), |_| sys::cuInit(0))?;
        let only = || (ask(0, |it| sys::cuDeviceGetCount(it))? == 1).then_some(0);
        ask(0, |it| sys::cuCtxGetDevice(it))
            .or_else(only)
            .map(|it| it as u32)
    }
}

/// Waits for all work on the current GPU.
pub fn synchronize() {
    // SAFETY: it takes no arguments. A device that failed fails the next call too.
    ask((), |_| unsafe { sys::cuCtxSynchronize() });
}

/// The context that the job was opened in.
static CONTEXT: AtomicPtr<sys::CUctx_st> = AtomicPtr::new(ptr::null_mut());

/// Notes the current context as the job's.
pub fn keep_context() {
    // SAFETY: the call gets room for its result.
    let current = ask(ptr::null_mut(), |it| unsafe { sys::cuCtxGetCurrent(it) });
    CONTEXT.store(current.unwrap_or(ptr::null_mut()), Release);
}

/// Like `ask`, also in a thread that has yet to call CUDA, where the driver knows no pointer.
fn ask_in_context<T: Copy>(empty: T, call: impl FnOnce(*mut T) -> sys::CUresult) -> Option<T> {
    // SAFETY: the call gets room for its result, and the job keeps its context.
    unsafe {
        if ask(ptr::null_mut(), |it| sys::cuCtxGetCurrent(it))?.is_null() {
            sys::cuCtxSetCurrent(CONTEXT.load(Acquire));
        }
    }
    ask(empty, call)
}

/// The address at which kernels can use `pointer`, if they can.
pub fn device_address(pointer: *const u8) -> Option<usize> {
    let attribute = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    // SAFETY: that attribute is an address, and any pointer may be asked about.
    ask_in_context(0, |it| unsafe {
        sys::cuPointerGetAttribute(it.cast(), attribute, pointer as _)
    })
}

/// Lets kernels use host memory, and says whether that worked.
pub unsafe fn pin(start: *mut u8, bytes: usize) -> bool {
    let flags = sys::CU_MEMHOSTREGISTER_DEVICEMAP;
    // SAFETY: the caller's buffer.
    ask_in_context((), |_| unsafe {
        sys::cuMemHostRegister_v2(start.cast(), bytes, flags)
    })
    .is_some()
}

/// Undoes `pin`.
pub unsafe fn unpin(start: usize) {
    // SAFETY: the caller's promise.
    ask_in_context((), |_| unsafe { sys::cuMemHostUnregister(start as _) });
}

/// The environment in the `CUmodule`, unless none of its kernels calls the library.
pub unsafe fn in_module(module: *mut c_void) -> Option<usize> {
    let name = Environment::SYMBOL.as_ptr();
    // SAFETY: the caller's handle.
    let found = ask(0, |it| unsafe {
        sys::cuModuleGetGlobal_v2(it, ptr::null_mut(), module.cast(), name)
    });
    found.map(|address| address as usize)
}

/// The same for the module of a `CUfunction`.
pub unsafe fn beside_function(function: *mut c_void) -> Option<usize> {
    // SAFETY: the caller's handle, and then the driver's.
    unsafe {
        in_module(
            ask(ptr::null_mut(), |it| {
                sys::cuFuncGetModule(it, function.cast())
            })?
            .cast(),
        )
    }
}

/// The same for a `CUlibrary`.
pub unsafe fn in_library(library: *mut c_void) -> Option<usize> {
    // SAFETY: the caller's handle, and then the driver's.
    unsafe {
        in_module(
            ask(ptr::null_mut(), |it| {
                sys::cuLibraryGetModule(it, library.cast())
            })?
            .cast(),
        )
    }
}
