//! An MPI library in this process, which uses the same connection to the launcher.

use std::ffi::c_int;

use libloading::os::unix::Library;

/// Whether `MPI_Init` has been called, whatever came after.
pub(crate) fn has_started() -> bool {
    type Query = unsafe extern "C" fn(*mut c_int) -> c_int;
    let mut flag = 0;
    // SAFETY: every MPI has this signature for it, and lets any thread call it at any time.
    unsafe {
        let query = Library::this().get::<Query>(c"MPI_Initialized");
        query.is_ok_and(|query| query(&mut flag) == 0) && flag != 0
    }
}
