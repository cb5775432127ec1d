//! How rocSHMEM names the operations, and what it adds.

use super::operations::{self, standard};
use super::{Form, Operation};
use crate::Family;

fn operations() -> Vec<Operation> {
    let mut all = operations::all();
    // The header has its own for the PE's number, which a host may ask for before it starts.
    all.retain(|it| !["my_pe", "n_pes", "signal_fetch"].contains(&&*it.family.stem));
    all.extend([
        Operation::new(standard("signal_fetch"), "signal_fetch_GROUP(sig_addr)", ""),
        Operation::new(standard("pe_quiet"), "quiet()", "quiet(RUSHMEM_NOW)"),
        Operation::new(
            Family::new("void fence(int pe)", "").contexts(),
            "fence()",
            "quiet(RUSHMEM_NOW)",
        ),
    ]);
    for operation in &mut all {
        // A collective takes a context too, and has no use for it.
        operation.family.has_contexts |= is_collective(operation);
    }
    all
}

fn is_collective(operation: &Operation) -> bool {
    operation.returns_zero || ["barrier_all", "sync_all"].contains(&&*operation.family.stem)
}

/// Up to ROCm 6.4, a workgroup's collective has `wg` before its verb.
fn older_name(name: &str) -> Option<String> {
    let verbs = [
        "barrier_all",
        "sync_all",
        "team_sync",
        "broadcast",
        "fcollect",
        "alltoall",
        "reduce",
    ];
    let name = name.strip_suffix("_wg")?;
    let split = |verb| Some(format!("{}wg_{verb}", name.strip_suffix(verb)?));
    verbs.into_iter().find_map(split)
}

pub(crate) fn routines() -> String {
    let mut text = String::new();
    for operation in operations() {
        for mut routine in operation.family.routines() {
            for parameter in &mut routine.parameters {
                parameter.c_type = parameter.c_type.replace("shmem_", "rocshmem_");
            }
            let name = |suffix: &str| format!("roc{}{suffix}", routine.name);
            for form in operation.forms(&routine, ["_wave", "_wg", "_on_stream"], name) {
                let form = Form {
                    is_ordered: true,
                    ..form
                };
                text += &form.define();
                text.extend(older_name(&form.name).map(|name| Form { name, ..form }.define()));
            }
        }
    }
    text
}
