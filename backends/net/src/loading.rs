//! Loads a network library without letting it change the process.

use std::error::Error;
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use libloading::Library;
use rushmem_core::BackendError;

use crate::Result;

/// A shared library that a fabric needs.
pub struct Needed {
    /// What people call it.
    pub name: &'static str,
    /// What the loader calls it.
    pub file: &'static str,
    /// The Debian package that has it.
    pub package: &'static str,
    /// The oldest version that will do.
    pub oldest: (u32, u32),
}

impl Needed {
    /// Loads the library, checks its `version`, and then looks up its functions with `bind`.
    /// Keep the result for ever: these libraries start threads and hook the allocator.
    ///
    /// # Safety
    /// The file is the library that it is named for.
    pub unsafe fn load<T>(
        &self,
        version: impl FnOnce(&Library) -> Result<(u32, u32), libloading::Error>,
        bind: impl FnOnce(Library) -> Result<T, libloading::Error>,
    ) -> Result<(T, (u32, u32))> {
        let Self { name, package, .. } = self;
        let (major, minor) = self.oldest;
        let refuse = |reason: String| {
            BackendError::new(format_args!(
                "{reason}: install {name} {major}.{minor} or newer ({package} on Debian), or add \
                 its directory to LD_LIBRARY_PATH"
            ))
        };
        let unloadable = |error: libloading::Error| {
            let cause = error.source().unwrap_or(&error);
            refuse(format!("cannot load {name} ({cause})"))
        };
        // SAFETY: the caller's promise.
        let library = keeping_signal_handlers(|| unsafe { Library::new(self.file) });
        let library = library.map_err(unloadable)?;
        let found = version(&library).map_err(unloadable)?;
        if found < self.oldest {
            std::mem::forget(library);
            return Err(refuse(format!("{name} {}.{} is too old", found.0, found.1)));
        }
        Ok((bind(library).map_err(unloadable)?, found))
    }
}

/// Runs `work`, then puts back the signal handlers and the thread's signal stack. UCX, libfabric's
/// providers and the libraries that those load all install their own.
pub fn keeping_signal_handlers<T>(work: impl FnOnce() -> T) -> T {
    // Otherwise one thread could save what another's library has just installed.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);

    let handlers: Vec<_> = (1..=libc::SIGSYS).map(|s| (s, handler(s))).collect();
    // SAFETY: all zeros is a `stack_t`, and the call only fills it in.
    let stack = unsafe {
        let mut stack = zeroed();
        libc::sigaltstack(null(), &mut stack);
        stack
    };
    let outcome = work();
    for (signal, before) in handlers {
        if handler(signal).sa_sigaction != before.sa_sigaction {
            // SAFETY: the action was in force a moment ago.
            unsafe { libc::sigaction(signal, &before, null_mut()) };
        }
    }
    // SAFETY: the stack was this thread's a moment ago.
    unsafe { libc::sigaltstack(&stack, null_mut()) };
    outcome
}

fn handler(signal: i32) -> libc::sigaction {
    // SAFETY: all zeros is a `sigaction`, and the call only fills it in.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, null(), &mut action);
        action
    }
}
