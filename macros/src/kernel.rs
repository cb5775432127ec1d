//! `#[kernel]`.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{Error, FnArg, ItemFn, Pat, Result, ReturnType, Visibility, parse_quote};

pub(crate) fn expand(mut body: ItemFn) -> Result<TokenStream> {
    check_signature(&body)?;
    let attributes = std::mem::take(&mut body.attrs);
    let visibility = std::mem::replace(&mut body.vis, Visibility::Inherited);
    let name = std::mem::replace(&mut body.sig.ident, parse_quote!(__rushmem_body));
    let (symbol, safety) = (name.to_string(), body.sig.safety.clone());

    let (mut names, mut types) = (Vec::new(), Vec::new());
    for (position, input) in body.sig.inputs.iter().enumerate().skip(1) {
        let FnArg::Typed(input) = input else { continue };
        names.push(match &*input.pat {
            Pat::Ident(pattern) => pattern.ident.clone(),
            _ => format_ident!("argument{position}"),
        });
        types.push(&input.ty);
    }
    // Spacing between tokens is not stable, and must not change the signature.
    let signature = quote!(#(#types),*).to_string().replace(' ', "");
    let packed = names.iter().rev().fold(
        quote!(()),
        |rest, name| quote!(::rushmem_core::__private::Pack(#name, #rest)),
    );

    Ok(quote! {
        #(#attributes)*
        #visibility #safety fn #name(#(#names: #types),*) -> ::rushmem_core::Call<impl Sized> {
            #[inline(always)]
            #body

            #[inline(always)]
            unsafe fn __rushmem_unpack(
                __rushmem_ctx: ::rushmem_core::Ctx,
                __rushmem_arguments: &::rushmem_core::device::Arguments,
            ) {
                // SAFETY: the caller passes what `Call::new` packed below.
                let #packed = unsafe { __rushmem_arguments.unpack() };
                #safety { __rushmem_body(__rushmem_ctx, #(#names),*) };
                ::rushmem_core::__private::count_exit(&__rushmem_ctx);
            }

            const __RUSHMEM_SIGNATURE: u32 = ::rushmem_core::__private::signature(#signature);
            ::rushmem_core::__private::gpu_entry!(#symbol, __RUSHMEM_SIGNATURE, __rushmem_unpack);

            // SAFETY: `__rushmem_unpack` reads the same types in the same order.
            unsafe {
                ::rushmem_core::Call::new(#symbol, __RUSHMEM_SIGNATURE, __rushmem_unpack, #packed)
            }
        }
    })
}

fn check_signature(function: &ItemFn) -> Result<()> {
    let signature = &function.sig;
    let refuse = |place: &dyn ToTokens, why: &str| Err(Error::new_spanned(place, why));
    if !signature.generics.params.is_empty() {
        return refuse(
            &signature.generics,
            "a kernel cannot be generic: call a generic function from it",
        );
    }
    if let Some(asyncness) = &signature.asyncness {
        return refuse(asyncness, "a kernel cannot be async");
    }
    if !matches!(signature.output, ReturnType::Default) {
        return refuse(
            &signature.output,
            "a kernel returns nothing: store results in symmetric memory",
        );
    }
    if !matches!(signature.inputs.first(), Some(FnArg::Typed(_))) {
        return refuse(&signature.ident, "a kernel's first parameter is a `Ctx`");
    }
    Ok(())
}
