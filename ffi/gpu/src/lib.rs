//! The host's part of NVSHMEM's and rocSHMEM's interfaces. The headers' typed routines are inline,
//! and forward to the few functions here, which `rushmem/host.h` declares.
//!
//! Each function has the contract of its C routine: local buffers are as long as the arguments say,
//! streams are the device's, and no thread is in the library while another starts or ends it.

/// Exports `rushmem_host_NAME`, whose first parameter names the routine that the program called.
macro_rules! export {
    ($(fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(export_name = concat!("rushmem_host_", stringify!($name)))]
        unsafe extern "C" fn $name(routine: $crate::failure::Routine, $($parameter: $type),*) $(-> $result)? {
            routine.enter();
            $body
        }
    )*};
}

#[path = "../../src/caller.rs"]
mod caller;
mod collectives;
mod cuda;
#[path = "../../src/failure.rs"]
mod failure;
mod heap;
mod joining;
mod lifecycle;
mod modules;
mod pe;
mod teams;
mod transfers;
mod waits;
