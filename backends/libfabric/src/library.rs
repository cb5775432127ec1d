//! The library, loaded once, and its way of calling objects.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;
use std::sync::LazyLock;

use rushmem_core::BackendError;
use rushmem_net::Needed;

use crate::Result;
use crate::sys::{Ofi, fid};

const LIBFABRIC: Needed = Needed {
    name: "libfabric",
    file: "libfabric.so.1",
    package: "libfabric1",
    oldest: (1, 17),
};

/// Newer libraries behave as this version did.
pub(crate) const API_VERSION: u32 = LIBFABRIC.oldest.0 << 16 | LIBFABRIC.oldest.1;

/// The functions and the version.
pub(crate) fn load() -> Result<&'static (Ofi, (u32, u32))> {
    // SAFETY: the file is libfabric, and every version of it has this function.
    static LOADED: LazyLock<Result<(Ofi, (u32, u32))>> = LazyLock::new(|| unsafe {
        let version = |library: &libloading::Library| {
            let version = library.get::<unsafe extern "C" fn() -> u32>(c"fi_version")?();
            Ok((version >> 16, version & 0xffff))
        };
        LIBFABRIC.load(version, |library| Ofi::from_library(library))
    });
    LOADED.as_ref().map_err(Clone::clone)
}

/// Calls through one of an object's tables, as the headers' inline functions do, and gives an
/// `isize`. It needs `unsafe`.
macro_rules! call {
    ($object:expr, $($table:ident).+ => $function:ident($($argument:expr),* $(,)?)) => {
        match (*$object).$($table).+.as_ref().and_then(|table| table.$function) {
            Some(function) => function($($argument),*) as isize,
            None => -libc::ENOSYS as isize,
        }
    };
}
pub(crate) use call;

/// Passes on a count, and turns a negative code into an error.
#[inline]
pub(crate) fn check(code: isize, doing: &str) -> Result<usize> {
    usize::try_from(code).map_err(|_| error(-code as i32, doing))
}

#[cold]
pub(crate) fn error(code: i32, doing: &str) -> BackendError {
    // SAFETY: it returns a static string for any code.
    let reason = load().map(|(ofi, _)| unsafe { text(ofi.fi_strerror(code)) });
    BackendError::new(format_args!(
        "libfabric cannot {doing}: {}",
        reason.unwrap_or_default()
    ))
}

/// # Safety
/// It is a C string or null.
pub(crate) unsafe fn text(string: *const c_char) -> String {
    if string.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }
        .to_string_lossy()
        .into_owned()
}

/// One of libfabric's objects, which all begin with a `fid`. Dropping closes it.
pub(crate) struct Object<T>(pub(crate) *mut T);

impl<T> Object<T> {
    /// # Safety
    /// `open` makes such an object, unless it returns an error.
    pub(crate) unsafe fn open(
        doing: &str,
        open: impl FnOnce(&mut *mut T) -> isize,
    ) -> Result<Self> {
        let mut object = null_mut();
        check(open(&mut object), doing).map(|_| Self(object))
    }

    pub(crate) fn fid(&self) -> *mut fid {
        self.0.cast()
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        // SAFETY: it is open, and owners drop objects before those that they were made from.
        unsafe { call!(self.fid(), ops => close(self.fid())) };
    }
}

/// A struct with room for the fields that newer versions add at its end.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Roomy<T>(pub(crate) T, pub(crate) [u64; 16]);
