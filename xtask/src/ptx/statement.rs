//! A function's body as C++. Registers become variables, branches `goto`s, and calls stay calls.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Context, Result, bail};

use super::COMBINE;
use super::instruction::{
    Instruction, assembly, elements, integer, register_kind, registers, value,
};
use super::module::{Function, Module, Variable, callee};

pub(super) struct Translator<'a> {
    module: &'a Module<'a>,
    combining: &'a HashSet<&'a str>,
    function: &'a Function<'a>,
    /// The C++ name and the size of each `.param` variable.
    parameters: HashMap<&'a str, (String, usize)>,
    /// The labels of the jump table that comes next.
    targets: Vec<&'a str>,
    stack: Option<&'a str>,
}

fn label(name: &str) -> &str {
    name.trim_matches(['$', ',', ';', ':'])
}

impl<'a> Translator<'a> {
    pub(super) fn new(
        module: &'a Module,
        combining: &'a HashSet<&str>,
        function: &'a Function,
    ) -> Self {
        let own = function.parameters.iter().enumerate();
        let own = own.map(|(index, it)| (it, format!("a{index}_")));
        let result = function.result.iter().map(|it| (it, "result_".to_owned()));
        let parameters = own
            .chain(result)
            .map(|(it, name)| (it.name, (name, it.bytes)));
        Self {
            module,
            combining,
            function,
            parameters: parameters.collect(),
            targets: Vec::new(),
            stack: None,
        }
    }

    pub(super) fn translate(mut self) -> Result<String> {
        let (mut text, mut lines) = (self.declarations(), self.function.body.iter().copied());
        while let Some(line) = lines.next() {
            let translated = if line == "// begin inline asm" {
                let inside = lines.by_ref().take_while(|&it| it != "// end inline asm");
                let inside = inside.map(|it| it.split("//").next().unwrap_or_default());
                self.instructions(&Vec::from_iter(inside).join(" "))
            } else {
                self.line(line)
            };
            text += &translated.with_context(|| format!("cannot translate `{line}`"))?;
            if line.ends_with(':') {
                text.push('\n');
            }
        }
        // A compiler that doubts whether the last block returns would warn.
        Ok(text + "__builtin_unreachable();\n")
    }

    /// They come first, since a `goto` may not pass an initialisation.
    fn declarations(&self) -> String {
        let mut by_type = BTreeMap::<_, BTreeSet<_>>::new();
        let code = self
            .function
            .body
            .iter()
            .filter(|line| !line.starts_with(".reg"));
        for (name, _) in code.flat_map(|line| registers(line)) {
            if let Some((cxx_type, _)) = register_kind(name) {
                by_type
                    .entry(cxx_type)
                    .or_default()
                    .insert(format!("{name}_"));
            }
        }
        let declare =
            |(cxx_type, names)| format!("{cxx_type} {};\n", Vec::from_iter(names).join(","));
        let by_type = by_type.into_iter().map(declare);
        let result =
            (self.function.result.iter()).map(|it| format!("{} result_={{}};", it.cxx_type()));
        by_type.chain(result).collect::<String>() + "uint32_t vote_;"
    }

    fn line(&mut self, line: &'a str) -> Result<String> {
        let first = line.split_whitespace().next().unwrap_or_default();
        Ok(match first {
            "" | "//" | ".reg" | ".pragma" => String::new(),
            "{" | "}" if line.contains("callseq") => first.to_owned(),
            ".local" => {
                let Variable { name, bytes } = Variable::parse(line)?;
                self.stack = Some(name);
                format!("alignas(16) char stack_[{bytes}];")
            }
            ".param" => {
                let variable = Variable::parse(line)?;
                let name = format!("{}_", variable.name);
                let declaration = format!("{} {name}={{}};", variable.cxx_type());
                self.parameters
                    .insert(variable.name, (name, variable.bytes));
                declaration
            }
            _ if line.ends_with(".branchtargets") => {
                self.targets.clear();
                String::new()
            }
            _ if line.starts_with('$') && line.ends_with(':') => match self.is_jumped_back_to(line)
            {
                // Rust's compiler has unrolled what gains from it, and more would only take registers.
                true => format!(
                    "{}:asm volatile(\".pragma \\\"nounroll\\\";\");",
                    label(line)
                ),
                false => format!("{}:;", label(line)),
            },
            _ if line.starts_with('$') => {
                self.targets.push(label(line));
                String::new()
            }
            _ if line.starts_with('@') => {
                match line[first.len()..].trim().split_once(char::is_whitespace) {
                    Some(("bra" | "bra.uni", target)) => {
                        format!(
                            "if({}_)goto {};",
                            first[1..].replace('%', ""),
                            label(target.trim())
                        )
                    }
                    _ => bail!("only a branch can have a guard"),
                }
            }
            _ => self.instructions(line)?,
        })
    }

    fn is_jumped_back_to(&self, place: &str) -> bool {
        let mut later = self
            .function
            .body
            .iter()
            .skip_while(|&&line| line != place)
            .skip(1);
        later.any(|line| line.rsplit(char::is_whitespace).next().map(label) == Some(label(place)))
    }

    fn instructions(&self, text: &str) -> Result<String> {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        // LLVM's way to take one half of a register.
        let half = text
            .strip_suffix(" }")
            .and_then(|it| it.split_once(" tmp; "));
        let single = half.map_or(&*text, |(_, instruction)| instruction);
        if single.matches(';').count() != 1 {
            let ends = match text.ends_with("exit;") {
                true if self.function.body.contains(&"ret;") => "__builtin_unreachable();",
                // nvcc writes wrong PTX for a function with a limit that it knows not to return.
                true => "return;",
                false => "",
            };
            return Ok(assembly(&text)? + ends);
        }
        let instruction = Instruction::parse(single);
        let word = |operand| value(operand, 64).context("a number or a register is needed");
        Ok(match (instruction.opcode, &instruction.operands[..]) {
            ("bra" | "bra.uni", [target]) => format!("goto {};", label(target)),
            ("brx.idx", [index, _]) => {
                let case = |(index, target)| format!("case {index}:goto {target};");
                let cases: String = self.targets.iter().enumerate().map(case).collect();
                format!(
                    "switch({}){{{cases}default:__builtin_unreachable();}}",
                    word(index)?
                )
            }
            ("ret", _) if self.function.result.is_some() => "return result_;".to_owned(),
            ("ret", _) => "return;".to_owned(),
            ("call" | "call.uni", _) => self.call(single, &instruction.operands)?,
            (opcode @ ("ld.const.b32" | "ld.const.b64"), [to, from]) => {
                let offset = from
                    .strip_prefix("[rushmem_environment+")
                    .context("no such constant")?;
                let (offset, bits) = (
                    word(offset.trim_end_matches(']'))?,
                    &opcode[opcode.len() - 2..],
                );
                format!("{}=RUSHMEM_READ({bits},{offset});", word(to)?)
            }
            ("cvta.shared.u64", [to, "rushmem_workgroup_memory"]) => {
                format!("{}=(uint64_t)rushmem_workgroup_memory();", word(to)?)
            }
            ("mov.b64" | "mov.u64", [to, name]) if self.stack == Some(name) => {
                format!("{}=__cvta_generic_to_local(stack_);", word(to)?)
            }
            ("mov.b64" | "mov.u64", [to, name])
                if let Some((_, bytes)) = self.module.tables.iter().find(|it| it.0 == *name) =>
            {
                let table = format!("alignas(16) static const unsigned char table_[]={bytes};");
                format!("{{{table}{}=__cvta_generic_to_global(table_);}}", word(to)?)
            }
            (opcode, [registers, place]) if opcode.starts_with("ld.param") => {
                self.pass(opcode, registers, place)?
            }
            (opcode, [place, registers]) if opcode.starts_with("st.param") => {
                self.pass(opcode, registers, place)?
            }
            _ => instruction
                .assignment()
                .map_or_else(|| assembly(&text), Ok)?,
        })
    }

    fn call(&self, text: &str, operands: &[&str]) -> Result<String> {
        let name = callee(text).context("an indirect call")?;
        let function = match name {
            COMBINE => COMBINE.to_owned(),
            _ if self.combining.contains(name) => {
                format!("{}<Lazy_,{COMBINE}>", self.module.cxx_name(name)?)
            }
            _ => format!("{}<Lazy_>", self.module.cxx_name(name)?),
        };
        let variables = |list: &str| {
            let names = list.trim_matches(['(', ')']).split_terminator(',');
            Vec::from_iter(names.map(|name| format!("{}_", name.trim()))).join(",")
        };
        Ok(match operands {
            [result, _, arguments] => format!(
                "{}={function}({});",
                variables(result),
                variables(arguments)
            ),
            [_, arguments] => format!("{function}({});", variables(arguments)),
            _ => bail!("an indirect call"),
        })
    }

    /// Loads from or stores to a parameter. One that is stored to starts as zeros.
    fn pass(&self, opcode: &str, operands: &str, place: &str) -> Result<String> {
        let place = place.trim_matches(['[', ']']);
        let (name, offset) = place.split_once('+').unwrap_or((place, "0"));
        let (variable, bytes) = self.parameters.get(name).context("no such parameter")?;
        let suffix = opcode.rsplit('.').next().unwrap_or_default();
        let (cast, bits) = integer(suffix).context("not an integer")?;
        let offsets = (offset.parse::<usize>()?..).step_by(bits as usize / 8);
        let mut text = String::new();
        for (operand, offset) in elements(operands).into_iter().zip(offsets) {
            let operand = value(operand, bits).context("a number or a register is needed")?;
            let (word, shift) = match bytes {
                ..=8 => (variable.clone(), offset * 8),
                _ => (format!("{variable}.word[{}]", offset / 8), offset % 8 * 8),
            };
            text += &match (opcode.starts_with("ld"), shift, bits) {
                (true, 0, 64) => format!("{operand}={word};"),
                (true, ..) => format!("{operand}=({cast})({word}>>{shift});"),
                (false, 0, 64) => format!("{word}={operand};"),
                (false, ..) => format!("{word}|=(uint64_t)(uint{bits}_t){operand}<<{shift};"),
            };
        }
        Ok(text)
    }
}
