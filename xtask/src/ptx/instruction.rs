//! One instruction as C++: an expression if that means the same, so that nvcc can fold it with the
//! caller's constants, and else inline assembly.

use anyhow::{Context, Result, ensure};

/// What only computes its first operand from the others.
const PURE: [&str; 24] = [
    "abs", "add", "bfe", "bfi", "brev", "clz", "cvt", "cvta", "div", "fma", "mad", "max", "min",
    "mov", "mul", "neg", "popc", "prmt", "rem", "setp", "shf", "shl", "shr", "sub",
];

/// What starts with a register that it only reads.
const READS_FIRST: [&str; 4] = ["bar.warp.sync", "bar.sync", "barrier.sync", "nanosleep"];

/// The prefix of each kind of register, its type and its constraint. Longer prefixes come first.
const REGISTERS: [(&str, &str, char); 5] = [
    ("SP", "uint64_t", 'l'),
    ("rd", "uint64_t", 'l'),
    ("rs", "uint16_t", 'h'),
    ("r", "uint32_t", 'r'),
    ("p", "bool", 'r'),
];

pub(super) struct Instruction<'a> {
    pub(super) opcode: &'a str,
    pub(super) operands: Vec<&'a str>,
}

/// The C++ type and the constraint of `%name`, unless it is a special register.
pub(super) fn register_kind(name: &str) -> Option<(&'static str, char)> {
    let fits = |rest: &str| rest == "L" || rest.bytes().all(|it| it.is_ascii_digit());
    let mut kinds = REGISTERS.into_iter();
    let kind = kinds.find(|(prefix, ..)| name.strip_prefix(prefix).is_some_and(fits));
    kind.map(|(_, cxx_type, constraint)| (cxx_type, constraint))
}

/// The name after each `%`, and the text up to the next.
pub(super) fn registers(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let end = |part: &str| part.find(|c: char| !c.is_ascii_alphanumeric());
    let parts = text.split('%').skip(1);
    parts.map(move |part| part.split_at(end(part).unwrap_or(part.len())))
}

/// The C++ type and the bits of an integer type of PTX, such as `s32`.
pub(super) fn integer(suffix: &str) -> Option<(String, u32)> {
    let (kind, bits) = suffix.split_at_checked(1)?;
    let sign = match kind {
        "s" => "",
        "u" | "b" => "u",
        _ => return None,
    };
    Some((format!("{sign}int{bits}_t"), bits.parse().ok()?))
}

/// A register, or a number as the unsigned one with the same low `bits`.
pub(super) fn value(operand: &str, bits: u32) -> Option<String> {
    if let Some(name) = operand.strip_prefix('%') {
        return register_kind(name).map(|_| format!("{name}_"));
    }
    let number = match operand.split_at_checked(2) {
        Some(("0f" | "0d" | "0x", digits)) => i128::from_str_radix(digits, 16),
        _ => operand.parse(),
    };
    let number = number.ok()? as u64 & u64::MAX >> (64 - bits.min(64));
    Some(format!("{number}{}", if bits > 32 { "ul" } else { "u" }))
}

/// The elements of a vector in braces, or else the operand itself.
pub(super) fn elements(operand: &str) -> Vec<&str> {
    operand
        .trim_matches(['{', '}'])
        .split(',')
        .map(str::trim)
        .collect()
}

impl<'a> Instruction<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let text = text.trim().trim_end_matches(';');
        let (opcode, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let mut depth = 0;
        let ends_operand = |c| {
            depth += i32::from(matches!(c, '{' | '(')) - i32::from(matches!(c, '}' | ')'));
            c == ',' && depth == 0
        };
        let operands = rest.split_terminator(ends_operand).map(str::trim).collect();
        Self { opcode, operands }
    }

    /// The assignment that means the same, if there is one.
    pub(super) fn assignment(&self) -> Option<String> {
        let parts = Vec::from_iter(self.opcode.split('.'));
        let (&suffix, operation) = parts.split_last()?;
        let (cast, bits) = match suffix {
            "pred" => (String::new(), 1),
            _ => integer(suffix)?,
        };
        if operation == ["mov"] && self.operands.iter().any(|it| it.starts_with('{')) {
            return self.packing(&cast, bits);
        }
        let at = |index: usize| value(self.operands.get(index)?, bits);
        let typed = |index| match suffix.starts_with('s') {
            true => Some(format!("({cast}){}", at(index)?)),
            false => at(index),
        };
        let infix = |sign: &str| Some(format!("{}{sign}{}", at(1)?, at(2)?));
        let compare = |sign: &str| Some(format!("{}{sign}{}", typed(1)?, typed(2)?));
        let shift = || {
            self.operands
                .get(2)?
                .parse()
                .ok()
                .filter(|&by: &u32| by < bits)
        };
        let expression = match operation {
            ["mov"] => at(1)?,
            ["add"] => infix("+")?,
            ["sub"] => infix("-")?,
            ["and"] => infix("&")?,
            ["or"] => infix("|")?,
            ["xor"] => infix("^")?,
            ["not"] if bits == 1 => format!("!{}", at(1)?),
            ["not"] => format!("~{}", at(1)?),
            ["neg"] => format!("0u-{}", at(1)?),
            // Narrower factors would be promoted to a signed type.
            ["mul", "lo"] if bits >= 32 => infix("*")?,
            ["mad", "lo"] if bits >= 32 => format!("{}+{}", infix("*")?, at(3)?),
            ["mul", "wide"] if suffix == "u32" => format!("(uint64_t){}", infix("*")?),
            ["mul", "hi"] if suffix == "u64" => format!("__umul64hi({})", infix(",")?),
            ["shl"] if bits >= 32 => format!("{}<<{}", at(1)?, shift()?),
            ["shr"] => format!("{}>>{}", typed(1)?, shift()?),
            ["min"] => format!("{}?{}", compare("<")?, infix(":")?),
            ["max"] => format!("{}?{}", compare(">")?, infix(":")?),
            ["selp"] => format!("{}?{}", at(3)?, infix(":")?),
            ["cvt", to] => format!("({})({cast}){}", integer(to)?.0, at(1)?),
            ["setp", relation] if self.operands.len() == 3 => compare(match *relation {
                "eq" => "==",
                "ne" => "!=",
                "lt" => "<",
                "le" => "<=",
                "gt" => ">",
                "ge" => ">=",
                _ => return None,
            })?,
            _ => return None,
        };
        Some(format!("{}={expression};", at(0)?))
    }

    /// A `mov` between a word and its parts, of which those that are no registers are dropped.
    fn packing(&self, cast: &str, bits: u32) -> Option<String> {
        let [to, from] = self.operands[..] else {
            return None;
        };
        let parts = elements(if to.starts_with('{') { to } else { from });
        let each = bits / parts.len() as u32;
        let parts = parts.into_iter().zip((0..bits).step_by(each as usize));
        if to.starts_with('{') {
            let whole = value(from, bits)?;
            let cut = |(part, at)| Some(format!("{}={whole}>>{at};", value(part, each)?));
            return (each >= 16).then(|| parts.filter_map(cut).collect());
        }
        let place = |(part, at)| Some(format!("({cast}){}<<{at}", value(part, each)?));
        let parts: Vec<_> = parts.map(place).collect::<Option<_>>()?;
        Some(format!("{}={};", value(to, bits)?, parts.join("|")))
    }

    fn is_pure(&self) -> bool {
        PURE.contains(&self.opcode.split('.').next().unwrap_or_default())
    }

    fn written(&self) -> &'a str {
        let reads = READS_FIRST.iter().any(|it| self.opcode.starts_with(it));
        let first = self.operands.first().copied().unwrap_or_default();
        if reads || first.starts_with('[') {
            ""
        } else {
            first
        }
    }
}

/// Instructions as one statement of inline assembly. None reads a `%` register that another writes.
pub(super) fn assembly(text: &str) -> Result<String> {
    ensure!(!text.contains('@'), "only a branch can have a guard");
    let statements = text.split_inclusive(';');
    // Each operand's register and whether it is written, and the text around them.
    let (mut operands, mut pieces, mut is_pure) = (Vec::new(), vec![String::new()], true);
    for statement in statements {
        let instruction = Instruction::parse(statement.trim_start_matches([' ', '{', '}']));
        let is_syntax = instruction.opcode.is_empty() || instruction.opcode.starts_with('.');
        is_pure &= is_syntax || instruction.is_pure();
        let written = registers(instruction.written()).count();
        let mut push = |text: &str, starts_piece: bool| {
            pieces.extend(starts_piece.then(String::new));
            pieces.last_mut().into_iter().for_each(|last| *last += text);
        };
        push(statement.split('%').next().unwrap_or_default(), false);
        for (index, (name, rest)) in registers(statement).enumerate() {
            match register_kind(name) {
                Some(_) => {
                    operands.push((name, index < written));
                    push(rest, true);
                }
                None => push(&format!("%%{name}{rest}"), false),
            }
        }
    }
    let outputs = operands
        .iter()
        .filter(|(_, is_written)| *is_written)
        .count();
    let (mut before, mut body, mut after) = (String::new(), pieces[0].clone(), String::new());
    let (mut lists, mut votes) = ([Vec::new(), Vec::new()], String::new());
    for (&(name, is_written), piece) in operands.iter().zip(&pieces[1..]) {
        let (cxx_type, constraint) = register_kind(name).context("no register")?;
        let list = &mut lists[usize::from(!is_written)];
        let number = list.len() + if is_written { 0 } else { outputs };
        // No constraint stands for a predicate, so it travels as an integer.
        let (operand, variable) = match (cxx_type, is_written) {
            ("bool", true) => {
                before += &format!(".reg .pred q{number}; ");
                after += &format!(" selp.u32 %{number}, 1, 0, q{number};");
                votes += &format!("{name}_=vote_;");
                (format!("q{number}"), "vote_".to_owned())
            }
            ("bool", false) => {
                before += &format!(".reg .pred q{number}; setp.ne.u32 q{number}, %{number}, 0; ");
                (format!("q{number}"), format!("(uint32_t){name}_"))
            }
            _ => (format!("%{number}"), format!("{name}_")),
        };
        list.push(format!(
            "\"{}{constraint}\"({variable})",
            if is_written { "=" } else { "" }
        ));
        body += &(operand + piece);
    }
    ensure!(
        votes.matches(';').count() <= 1,
        "it writes several predicates"
    );
    if !before.is_empty() {
        body = format!("{{ {before}{body}{after} }}");
    }
    let (volatile, clobber) = if is_pure {
        ("", "")
    } else {
        (" volatile", ":\"memory\"")
    };
    let [outputs, inputs] = lists.map(|list| list.join(","));
    Ok(format!(
        "asm{volatile}(\"{body}\":{outputs}:{inputs}{clobber});{votes}"
    ))
}
