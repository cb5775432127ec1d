//! The library's symbols: Rust functions that only forward, and the list that a linker exports.

use crate::constants::{CONSTANTS, HANDLES, VENDOR_STRING};
use crate::types::LONG_DOUBLE;
use crate::{Routine, routines};

/// The constants, as Rust.
pub fn rust_constants() -> String {
    let integers =
        (CONSTANTS.iter()).map(|(name, value, _)| format!("pub const {name}: i32 = {value};\n"));
    let handles = HANDLES.iter().map(|(name, c_type, value)| {
        let handle = rust_type(c_type, "");
        format!("pub const {name}: {handle} = {handle}({value});\n")
    });
    let vendor = format!("pub const VENDOR_STRING: &str = {VENDOR_STRING:?};\n");
    integers.chain(handles).chain([vendor]).collect()
}

/// Every routine as a Rust function with its profiling name, of which its own name is a weak alias.
///
/// An alias must be in its function's object file, so each module has its own. The compiler works
/// on the modules in parallel.
pub fn rust_routines() -> String {
    let module = |(index, routines): (usize, &[Routine])| {
        let functions: String = routines.iter().map(function).collect();
        let aliases: String = (routines.iter())
            .filter(|routine| !passes_long_double(routine))
            .map(|Routine { name, .. }| format!(".weak {name}\n.set {name}, p{name}\n"))
            .collect();
        format!("mod part{index} {{\nuse super::*;\n{functions}global_asm!({aliases:?});\n}}\n")
    };
    routines().chunks(256).enumerate().map(module).collect()
}

/// A linker script that makes a shared library of the routines, and hides all else.
pub fn linker_script() -> String {
    let names = routines().into_iter().map(|routine| routine.name);
    let names: Vec<_> = names.flat_map(|name| [format!("p{name}"), name]).collect();
    format!(
        "EXTERN({})\nVERSION {{ {{ global: {}; local: *; }}; }}\n",
        names.join(" "),
        names.join("; ")
    )
}

/// Rust cannot, so `long_double.c` defines such a routine and passes the bits on.
fn passes_long_double(routine: &Routine) -> bool {
    let mut types = routine.parameters.iter().map(|it| &it.c_type);
    routine.element == Some(LONG_DOUBLE) && (routine.returns == "T" || types.any(|it| it == "T"))
}

fn function(routine: &Routine) -> String {
    let Routine { name, target, .. } = routine;
    let element = routine.element.map_or("", |element| element.rust);
    let named = routine.parameters.iter().filter(|it| !it.name.is_empty());
    let parameters: String = (named.clone())
        .map(|it| format!("{}: {}, ", it.name, rust_type(&it.c_type, element)))
        .collect();
    let arguments = named
        .skip(routine.has_context.into())
        .map(|it| match &*it.name {
            "cmp_value" if routine.parameters[0].name == "ivars" => "Values::Common(cmp_value)",
            "cmp_values" => "Values::Each(cmp_values)",
            name => name,
        });
    let arguments: String = (arguments.chain(routine.extra))
        .map(|argument| format!(", {argument}"))
        .collect();
    let context = if routine.has_context { ".on(ctx)" } else { "" };
    let prefix = if passes_long_double(routine) {
        "bits_"
    } else {
        "p"
    };
    format!(
        "#[unsafe(no_mangle)] unsafe extern \"C\" fn {prefix}{name}({parameters}) -> {} {{ \
         unsafe {{ {target}(Call::new(c\"{name}\"){context}{arguments}) }} }}\n",
        rust_type(&routine.returns, element)
    )
}

fn rust_type(c_type: &str, element: &str) -> String {
    if let Some(pointee) = c_type.strip_suffix(" *") {
        let (kind, pointee) = match pointee.strip_prefix("const ") {
            Some(pointee) => ("const", pointee),
            None => ("mut", pointee),
        };
        return match pointee {
            "void" => format!("*{kind} u8"),
            _ => format!("*{kind} {}", rust_type(pointee, element)),
        };
    }
    let rust = match c_type {
        "T" => element,
        "void" => "()",
        "char" => "c_char",
        "int" => "i32",
        "long" => "i64",
        "uint64_t" => "u64",
        "size_t" => "usize",
        "ptrdiff_t" => "isize",
        "shmem_ctx_t" => "CtxHandle",
        "shmem_team_t" => "TeamHandle",
        "shmem_team_config_t" => "TeamConfig",
        "shmem_ctx_session_config_t" => "SessionConfig",
        _ => panic!("`{c_type}` has no Rust type"),
    };
    rust.to_owned()
}
