//! The library, loaded once.

use std::ffi::CStr;
use std::sync::LazyLock;

use rushmem_core::BackendError;
use rushmem_net::Needed;

use crate::Result;
use crate::sys::{UCP_API_MAJOR, UCP_API_MINOR, UCS_OK, Ucp, ucs_status_t};

const UCX: Needed = Needed {
    name: "UCX",
    file: "libucp.so.0",
    package: "libucx0",
    oldest: (UCP_API_MAJOR, UCP_API_MINOR),
};

/// The functions and the version.
pub(crate) fn load() -> Result<&'static (Ucp, (u32, u32))> {
    type GetVersion = unsafe extern "C" fn(&mut u32, &mut u32, &mut u32);
    // SAFETY: the file is UCP, and every version of it has this function.
    static LOADED: LazyLock<Result<(Ucp, (u32, u32))>> = LazyLock::new(|| unsafe {
        let version = |library: &libloading::Library| {
            let (mut major, mut minor) = (0, 0);
            library.get::<GetVersion>(c"ucp_get_version")?(&mut major, &mut minor, &mut 0);
            Ok((major, minor))
        };
        UCX.load(version, |library| Ucp::from_library(library))
    });
    LOADED.as_ref().map_err(Clone::clone)
}

impl Ucp {
    #[inline]
    pub(crate) fn check(&self, status: ucs_status_t, doing: &str) -> Result {
        match status {
            UCS_OK => Ok(()),
            _ => Err(self.error(status, doing)),
        }
    }

    #[cold]
    pub(crate) fn error(&self, status: ucs_status_t, doing: &str) -> BackendError {
        // SAFETY: it returns a static string for any status.
        let reason = unsafe { CStr::from_ptr(self.ucs_status_string(status)) };
        BackendError::new(format_args!(
            "UCX cannot {doing}: {}",
            reason.to_string_lossy()
        ))
    }
}
