//! Rewrites the PTX of `rushmem-device` as CUDA C++, instruction by instruction.
//!
//! Linked PTX would cost a call for each operation, and would not link with a kernel that allows
//! fewer registers than it uses. As source it is compiled with the kernel, for the kernel's card.
//! Each function becomes a template, so that a program pays only for those that it calls.

mod instruction;
mod module;
mod statement;

use std::collections::HashSet;
use std::fmt::Write;

use anyhow::{Context, Result};

use self::module::{Function, Module, Variable};
use self::statement::Translator;

/// The function that the core leaves undefined, and that becomes a template parameter.
const COMBINE: &str = "rushmem_combine";

/// In the names of the core's copies, which like reductions need registers for many loads at once.
const COPIES: &str = "copy_s";

/// The definitions of all functions.
pub(crate) fn to_cuda(ptx: &str) -> Result<String> {
    let module = Module::parse(ptx)?;
    let combining = reaching(&module, [COMBINE]);
    let names = module.functions.iter().map(|it| it.name);
    let moving = reaching(
        &module,
        names.filter(|name| name.contains(COPIES)).chain([COMBINE]),
    );
    let (mut declarations, mut definitions) = (String::new(), String::new());
    for function in &module.functions {
        let parameter = match combining.contains(function.name) {
            true => format!("class Lazy_, rushmem_combiner {COMBINE}"),
            false => "class Lazy_".to_owned(),
        };
        let placement = match (function.is_exported, moving.contains(function.name)) {
            (true, true) => "RUSHMEM_INLINE_FROM_HOPPER",
            (true, false) => "__forceinline__",
            (false, true) => "RUSHMEM_APART(RUSHMEM_REGISTERS)",
            (false, false) => "RUSHMEM_APART(32)",
        };
        let head = format!(
            "template <{parameter}> RUSHMEM_LINKAGE __device__ {placement} {}",
            prototype(function, &module.cxx_name(function.name)?)
        );
        let body = Translator::new(&module, &combining, function).translate();
        writeln!(declarations, "{head};")?;
        writeln!(
            definitions,
            "{head} {{\n{}}}",
            body.context(function.name.to_owned())?
        )?;
    }
    Ok(declarations + &definitions)
}

/// The prototypes of the exported functions, which are the same for AMD. There a reduction's
/// function returns its number.
pub(crate) fn to_prototypes(ptx: &str) -> Result<String> {
    let module = Module::parse(ptx)?;
    let exported = module.functions.iter().filter(|it| it.is_exported);
    let declare = |function: &Function| match is_combiner(function) {
        true => format!("__device__ uint32_t {}();\n", function.name),
        false => format!("__device__ {};\n", prototype(function, function.name)),
    };
    Ok(exported.map(declare).collect())
}

fn is_combiner(function: &Function) -> bool {
    function.is_exported && function.result.as_ref().is_some_and(|it| it.bytes == 16)
}

fn prototype(function: &Function, name: &str) -> String {
    let declare = |(index, it): (usize, &Variable)| format!("{} a{index}_", it.cxx_type());
    let parameters = Vec::from_iter(function.parameters.iter().enumerate().map(declare));
    let result = function
        .result
        .as_ref()
        .map_or("void".to_owned(), Variable::cxx_type);
    format!("{result} {name}({})", parameters.join(", "))
}

/// These functions, and all that call one of them, however indirectly.
fn reaching<'a>(module: &Module<'a>, names: impl IntoIterator<Item = &'a str>) -> HashSet<&'a str> {
    let mut found = HashSet::from_iter(names);
    loop {
        let calls_one = |it: &&Function| it.callees().any(|name| found.contains(name));
        let callers = Vec::from_iter(module.functions.iter().filter(calls_one).map(|it| it.name));
        let before = found.len();
        found.extend(callers);
        if found.len() == before {
            return found;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::to_cuda;

    fn function(body: &str) -> anyhow::Result<String> {
        to_cuda(&format!(
            ".visible .func (.param .b32 func_retval0) f(\n.param .b64 f_param_0\n)\n{{\n{body}\n}}\n"
        ))
    }

    #[test]
    fn instructions_keep_their_meaning() {
        for (ptx, cxx) in [
            ("add.s32 %r1, %r2, -1;", "r1_=r2_+4294967295u;"),
            (
                "setp.lt.s16 %p1, %rs1, -2;",
                "p1_=(int16_t)rs1_<(int16_t)65534u;",
            ),
            ("cvt.s64.s32 %rd1, %r1;", "rd1_=(int64_t)(int32_t)r1_;"),
            (
                "ld.param.b8 %rs1, [f_param_0+2];",
                "rs1_=(uint8_t)(a0_>>16);",
            ),
            ("mov.b64 {%r1, %r2}, %rd1;", "r1_=rd1_>>0;r2_=rd1_>>32;"),
            ("@!%p1 bra $L__BB0_2;", "if(!p1_)goto L__BB0_2;"),
            // PTX defines a shift by the width or more, and C++ does not.
            (
                "shl.b32 %r1, %r2, %r3;",
                r#"asm("shl.b32 %0, %1, %2;":"=r"(r1_):"r"(r2_),"r"(r3_));"#,
            ),
            (
                "bar.warp.sync %r1;",
                r#"asm volatile("bar.warp.sync %0;"::"r"(r1_):"memory");"#,
            ),
            (
                "st.b64 [%rd1+8], %rd2;",
                r#"asm volatile("st.b64 [%0+8], %1;"::"l"(rd1_),"l"(rd2_):"memory");"#,
            ),
        ] {
            let translated = function(ptx).unwrap();
            assert!(translated.contains(cxx), "{ptx} became {translated}");
        }
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        for ptx in [
            "@%p1 st.b32 [%rd1], %r1;",
            "call.uni nowhere, ();",
            "ld.param.b32 %r1, [other];",
        ] {
            assert!(function(ptx).is_err(), "{ptx}");
        }
    }
}
