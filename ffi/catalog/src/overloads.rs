//! Names that choose a routine by their arguments: macros in C11, and overloads in C++.

use std::collections::HashSet;

use crate::{Family, Routine, families, routines};

/// Each generic name, with its routines for the types that a compiler can tell apart.
fn generics() -> impl Iterator<Item = (String, Vec<Routine>)> {
    let families = families().into_iter().flat_map(|(_, families)| families);
    let choices = |family: Family| {
        let (mut routines, mut seen) = (family.routines(), HashSet::new());
        routines.retain(|routine| {
            let underlying = routine.element.map(|element| element.underlying);
            underlying != Some("void") && seen.insert((underlying, routine.has_context))
        });
        (family.name(), routines)
    };
    families.filter(|family| family.is_generic).map(choices)
}

pub(crate) fn c11() -> String {
    let define = |(name, routines): (String, Vec<Routine>)| {
        let (with_context, plain): (Vec<_>, _) = routines.iter().partition(|it| it.has_context);
        let (position, mut arms) = associations(&plain);
        if !with_context.is_empty() {
            // Both branches must compile, whichever is chosen.
            let (position, inner) = associations(&with_context);
            arms += &format!(
                ", \\\n  shmem_ctx_t: _Generic(RUSHMEM_ARGUMENT_{position}(__VA_ARGS__, 0), \
                 default: rushmem_unsupported_type{inner})"
            );
        }
        format!(
            "#define {name}(...) _Generic(RUSHMEM_ARGUMENT_{position}(__VA_ARGS__, 0){arms})(__VA_ARGS__)\n"
        )
    };
    generics().map(define).collect()
}

/// The position of the first pointer among the parameters, and the routine for each type of it.
fn associations(routines: &[&Routine]) -> (usize, String) {
    let mut parameters = routines[0].parameters.iter();
    let position = parameters.position(|parameter| parameter.c_type.ends_with('*'));
    let position = position.expect("a generic routine has a pointer");
    let arms = routines.iter().flat_map(|routine| {
        let pointer = routine.spell(&routine.parameters[position].c_type);
        let writable = pointer.strip_prefix("const ").map(str::to_owned);
        let pointers = writable.into_iter().chain([pointer]);
        pointers.map(|pointer| format!(", \\\n  {pointer}: {}", routine.name))
    });
    (position, arms.collect())
}

pub(crate) fn cxx() -> String {
    let declared: HashSet<_> = routines().iter().map(|it| it.prototype(&it.name)).collect();
    let mut text = String::new();
    for (name, routines) in generics() {
        for routine in routines {
            let prototype = routine.prototype(&name);
            let arguments: Vec<_> = routine.parameters.iter().map(|it| &*it.name).collect();
            if !declared.contains(&prototype) {
                let call = format!("{}({})", routine.name, arguments.join(", "));
                text += &format!("RUSHMEM_OVERLOAD {prototype} {{ return {call}; }}\n");
            }
        }
    }
    text
}
