//! `#[derive(KernelArg)]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{Data, DeriveInput, Error, Field, Meta, Result, Token, parse_quote};

const FIXED_LAYOUTS: [&str; 10] = [
    "C",
    "transparent",
    "u8",
    "u16",
    "u32",
    "u64",
    "i8",
    "i16",
    "i32",
    "i64",
];

pub(crate) fn expand(mut item: DeriveInput) -> Result<TokenStream> {
    if !has_fixed_layout(&item)? {
        return Err(Error::new_spanned(
            &item.ident,
            "host and GPU must agree on the layout: add #[repr(C)], or #[repr(u32)] to an enum",
        ));
    }
    let fields: Vec<&Field> = match &item.data {
        Data::Struct(data) => data.fields.iter().collect(),
        Data::Enum(data) => data.variants.iter().flat_map(|v| &v.fields).collect(),
        Data::Union(data) => data.fields.named.iter().collect(),
    };
    let bounds = &mut item.generics.make_where_clause().predicates;
    let mut checks = TokenStream::new();
    for Field { ty, .. } in fields {
        checks.extend(quote!(<#ty as ::rushmem_core::KernelArg>::check();));
    }
    bounds.push(parse_quote!(Self: ::core::marker::Copy));
    let name = &item.ident;
    let (parameters, arguments, bounds) = item.generics.split_for_impl();
    Ok(quote! {
        // SAFETY: the layout is fixed, and `check` compiles only if every field is a `KernelArg`.
        unsafe impl #parameters ::rushmem_core::KernelArg for #name #arguments #bounds {
            fn check() { #checks }
        }
    })
}

fn has_fixed_layout(item: &DeriveInput) -> Result<bool> {
    for attribute in item.attrs.iter().filter(|a| a.path().is_ident("repr")) {
        let hints = attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)?;
        let fixes = |hint: &Meta| FIXED_LAYOUTS.iter().any(|name| hint.path().is_ident(name));
        if hints.iter().any(fixes) {
            return Ok(true);
        }
    }
    Ok(false)
}
