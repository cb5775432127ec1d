//! What kernels in CUDA and HIP C++ call. Each function turns C's addresses, counts and constants
//! into the core's terms, once for each size of element, and takes and returns only integers.
//!
//! A CPU gets only the [`arguments`] and the names of reductions, which the host's routines share.

#![no_std]

pub mod arguments;
mod reductions;

#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
#[path = "."]
mod on_gpu {
    /// Exports `rushmem_device_` and the parts of the name. The contract is that of the C routine:
    /// local buffers are as long as the arguments say.
    macro_rules! export {
        ($([$($name:tt)*]($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)? $body:block)*) => {$(
            const _: () = {
                #[unsafe(export_name = concat!("rushmem_device_" $(, stringify!($name))*))]
                unsafe extern "C" fn function($($parameter: $type),*) $(-> $result)? $body
            };
        )*};
    }

    mod collectives;
    mod elements;
    mod groups;
    mod queries;
    mod waits;
}
