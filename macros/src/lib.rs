//! Macros of `rushmem-core`, which re-exports and documents them.

mod argument;
mod kernel;

use proc_macro::TokenStream;
use syn::{Error, parse_macro_input};

/// Turns a function into a kernel.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    parse_macro_input!(options as syn::parse::Nothing);
    kernel::expand(parse_macro_input!(function))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// Lets a struct or enum with a fixed layout be passed to a kernel.
#[proc_macro_derive(KernelArg)]
pub fn derive_kernel_arg(item: TokenStream) -> TokenStream {
    argument::expand(parse_macro_input!(item))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}
