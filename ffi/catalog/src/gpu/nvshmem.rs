//! How NVSHMEM names the operations, and what it adds.

use super::operations;
use super::{Form, Operation};
use crate::types::{CHAR, FLOAT, HALVES};
use crate::{Family, Routine};

/// What NVSHMEM calls extensions, even in their plain forms.
fn extensions() -> [Operation; 1] {
    let prototype = "void signal_op(uint64_t *sig_addr, uint64_t signal, int sig_op, int pe)";
    let family = Family {
        prefix: "shmemx_",
        ..Family::new(prototype, "")
    };
    let host = "put_signal(0, 0, 0, 1, sig_addr, signal, sig_op, pe, STREAM)";
    [Operation::new(
        family,
        "signal_op(sig_addr, signal, sig_op, pe)",
        host,
    )]
}

fn forms<'a>(operation: &'a Operation, mut routine: Routine) -> Vec<Form<'a>> {
    for parameter in &mut routine.parameters {
        parameter.c_type = parameter.c_type.replace("shmem_", "nvshmem_");
    }
    let name = |suffix: &str| match suffix {
        "" => format!("nv{}", routine.name),
        _ => format!("nv{}{suffix}", routine.name.replace("shmem_", "shmemx_")),
    };
    operation.forms(&routine, ["_warp", "_block", "_on_stream"], name)
}

/// Transfers and collectives have them wherever they have other floats.
pub(super) fn add_halves(family: &mut Family) {
    if family.types.contains(&CHAR) && family.types.contains(&FLOAT) {
        family.types.extend(HALVES.concat());
    }
}

pub(crate) fn routines() -> String {
    let mut text = String::new();
    for mut operation in operations::all().into_iter().chain(extensions()) {
        let family = &mut operation.family;
        family.has_contexts = false;
        add_halves(family);
        for routine in operation.family.routines() {
            text.extend(forms(&operation, routine).iter().map(Form::define));
        }
    }
    text
}
