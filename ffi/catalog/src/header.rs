//! The headers, from their templates in `include`.

use crate::constants::{CONSTANTS, HANDLES, VENDOR_STRING};
use crate::{Family, families, gpu, overloads};

/// Fills in the `@MARKS@` of a header's template.
pub fn fill(template: &str) -> String {
    type Part = fn() -> String;
    let parts: [(&str, Part); 10] = [
        ("@CONSTANTS@", constants),
        ("@ROUTINES@", || declarations("")),
        ("@PROFILED_ROUTINES@", || declarations("p")),
        ("@NVSHMEM_CONSTANTS@", || {
            gpu_constants(|name, value| format!("#define NVSHMEM_{name} {value}\n"))
        }),
        ("@REDUCTION_NUMBERS@", gpu::reduction_numbers),
        ("@NVSHMEM_ROUTINES@", gpu::nvshmem),
        ("@ROCSHMEM_CONSTANTS@", || {
            gpu_constants(|name, value| format!("constexpr auto ROCSHMEM_{name} = {value};\n"))
        }),
        ("@ROCSHMEM_ROUTINES@", gpu::rocshmem),
        ("@GENERICS@", overloads::c11),
        ("@OVERLOADS@", overloads::cxx),
    ];
    (parts.iter())
        .filter(|(mark, _)| template.contains(mark))
        .fold(template.to_owned(), |text, (mark, part)| {
            text.replace(mark, part().trim())
        })
}

fn constants() -> String {
    let define = |name: &str, value: String, has_old_form| {
        let old = format!("#define _SHMEM_{name} SHMEM_{name}\n");
        let old = if has_old_form { &*old } else { "" };
        format!("#define SHMEM_{name} {value}\n{old}")
    };
    let integers =
        (CONSTANTS.iter()).map(|&(name, value, old)| define(name, value.to_string(), old));
    let handles = (HANDLES.iter()).map(|(name, c_type, value)| {
        define(name, format!("RUSHMEM_HANDLE({c_type}, {value})"), false)
    });
    let vendor = define("VENDOR_STRING", format!("{VENDOR_STRING:?}"), true);
    [vendor]
        .into_iter()
        .chain(integers)
        .chain(handles)
        .collect()
}

/// Those that the libraries for GPUs have too.
fn gpu_constants(define: fn(&str, String) -> String) -> String {
    let kinds = ["MAX_NAME_LEN", "THREAD_", "TEAM_", "SIGNAL_", "CMP_"];
    let shared = (CONSTANTS.iter()).filter(|it| kinds.iter().any(|kind| it.0.starts_with(kind)));
    let defines = shared.map(|(name, value, _)| define(name, value.to_string()));
    defines.collect::<String>() + &define("VENDOR_STRING", format!("{VENDOR_STRING:?}"))
}

fn declarations(prefix: &str) -> String {
    let chapter = |(title, families): (&str, Vec<Family>)| {
        let routines = families.iter().flat_map(Family::routines).map(|routine| {
            let ends = routine.name == "shmem_global_exit";
            format!(
                "RUSHMEM_API {}{};\n",
                routine.prototype(&format!("{prefix}{}", routine.name)),
                if ends { " RUSHMEM_NORETURN" } else { "" }
            )
        });
        format!("/* {title} */\n{}\n", routines.collect::<String>())
    };
    families().into_iter().map(chapter).collect()
}
