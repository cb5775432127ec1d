//! PMIx, through a library that is loaded only when a launcher asks for it.

use std::error::Error as _;
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::LazyLock;

use libloading::os::unix::{self, RTLD_GLOBAL, RTLD_NOW};

use crate::Error;
use crate::exchange::{Ending, Member, Store};
use crate::sys::*;

/// The same file name from PMIx 2 on.
const FILE: &str = "libpmix.so.2";

static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    // SAFETY: the library's initialisers are harmless, and its functions are as the bindings say.
    // Its symbols are global because its plug-ins may not link to it.
    let loaded = unsafe {
        unix::Library::open(Some(FILE), RTLD_NOW | RTLD_GLOBAL)
            .and_then(|library| Library::from_library(library))
    };
    loaded.map_err(|error| error.source().unwrap_or(&error).to_string())
});

fn library() -> Result<&'static Library, Error> {
    LIBRARY.as_ref().map_err(|reason| {
        let remedy = "install it, or add its directory to LD_LIBRARY_PATH";
        Error::failed("load PMIx", format_args!("{reason}; {remedy}"))
    })
}

/// Loads the PMIx library and returns what it calls itself.
pub fn pmix_version() -> Result<String, Error> {
    // SAFETY: it may be called before `PMIx_Init`, and returns a static string.
    Ok(unsafe { text(library()?.PMIx_Get_version()) })
}

/// # Safety
/// `string` is null or a C string.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.unwrap_or_default().to_string_lossy().into_owned()
}

fn c_string(text: &str) -> Result<CString, Error> {
    CString::new(text).map_err(|error| Error::failed("pass text to PMIx", error))
}

/// A value of the type `kind`, whose C type `T` must be.
fn value_of<T: Copy>(kind: u32, content: T) -> pmix_value_t {
    const { assert!(size_of::<T>() <= size_of::<usize>()) };
    let mut value = pmix_value_t {
        type_: kind as pmix_data_type_t,
        ..Default::default()
    };
    // SAFETY: every member starts the union, which has the size and alignment for a pointer.
    unsafe { (&raw mut value.data).cast::<T>().write(content) };
    value
}

pub(crate) struct Pmix {
    library: &'static Library,
    me: pmix_proc_t,
}

impl Pmix {
    fn check(&self, function: &str, status: pmix_status_t) -> Result<(), Error> {
        if status == PMIX_SUCCESS as pmix_status_t {
            return Ok(());
        }
        // SAFETY: it returns a static string for any status.
        let reason = unsafe { text(self.library.PMIx_Error_string(status)) };
        let reason = format_args!("{function} failed with {reason}");
        Err(Error::failed("use the launcher of PMIX_NAMESPACE", reason))
    }

    /// # Safety
    /// `T` is the C type of `kind`.
    unsafe fn fetch<T: Copy>(&self, rank: u32, key: &CStr, kind: u32) -> Result<T, Error> {
        let (owner, mut value) = (pmix_proc_t { rank, ..self.me }, ptr::null_mut());
        // SAFETY: all pointers are valid for the call.
        let status = unsafe {
            self.library
                .PMIx_Get(&owner, key.as_ptr(), ptr::null(), 0, &mut value)
        };
        self.check("PMIx_Get", status)?;
        // SAFETY: success leaves a value from `malloc` that is ours, whose tag says what it holds.
        let content = unsafe {
            let has_kind = u32::from((*value).type_) == kind;
            let content = has_kind.then(|| (&raw const (*value).data).cast::<T>().read());
            libc::free(value.cast());
            content
        };
        content.ok_or_else(|| Error::failed(format!("read {key:?}"), "it has an unexpected type"))
    }
}

impl Store for Pmix {
    const NAME: &str = "PMIx";

    fn open() -> Result<(Self, Member), Error> {
        let (library, mut me) = (library()?, pmix_proc_t::default());
        // SAFETY: it fills `me`. Calls are counted, so an MPI library may make its own.
        let status = unsafe { library.PMIx_Init(&mut me, ptr::null_mut(), 0) };
        let pmix = Self { library, me };
        pmix.check("PMIx_Init", status)?;
        let size = CStr::from_bytes_until_nul(PMIX_JOB_SIZE).unwrap_or_default();
        let member = Member {
            // SAFETY: a namespace ends with a zero.
            job: unsafe { text(me.nspace.as_ptr()) },
            pe: me.rank,
            // SAFETY: the types match.
            pes: unsafe { pmix.fetch::<u32>(PMIX_RANK_WILDCARD, size, PMIX_UINT32) }?,
        };
        Ok((pmix, member))
    }

    fn put(&mut self, key: &str, value: &str) -> Result<(), Error> {
        let (key, string) = (c_string(key)?, c_string(value)?);
        let (scope, mut value) = (PMIX_GLOBAL as _, value_of(PMIX_STRING, string.as_ptr()));
        // SAFETY: it copies the key and the value, which outlive the call.
        let status = unsafe { self.library.PMIx_Put(scope, key.as_ptr(), &mut value) };
        self.check("PMIx_Put", status)?;
        // SAFETY: the library is initialised.
        self.check("PMIx_Commit", unsafe { self.library.PMIx_Commit() })
    }

    fn fence(&mut self) -> Result<(), Error> {
        let mut collect = pmix_info_t {
            value: value_of(PMIX_BOOL, true),
            ..Default::default()
        };
        for (slot, &byte) in collect.key.iter_mut().zip(PMIX_COLLECT_DATA) {
            *slot = byte as c_char;
        }
        // SAFETY: no list of processes means the whole job, and the directive outlives the call.
        let status = unsafe { self.library.PMIx_Fence(ptr::null(), 0, &collect, 1) };
        self.check("PMIx_Fence", status)
    }

    fn get(&mut self, pe: u32, key: &str) -> Result<String, Error> {
        // SAFETY: the types match, and the string comes from `malloc` and is ours.
        unsafe {
            let string = self.fetch::<*mut c_char>(pe, &c_string(key)?, PMIX_STRING)?;
            let value = text(string);
            libc::free(string.cast());
            Ok(value)
        }
    }

    fn finalize(self, ending: Ending) {
        // SAFETY: the first call balances the one in `open`, and the rest an MPI library's.
        unsafe {
            self.library.PMIx_Finalize(ptr::null(), 0);
            while ending == Ending::Abrupt && self.library.PMIx_Initialized() != 0 {
                self.library.PMIx_Finalize(ptr::null(), 0);
            }
        }
    }
}
