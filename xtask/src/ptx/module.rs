//! The functions and tables of a module, as LLVM prints them.

use anyhow::{Context, Result, bail};

pub(super) struct Module<'a> {
    pub(super) functions: Vec<Function<'a>>,
    /// Each name, and its bytes as a list in braces.
    pub(super) tables: Vec<(&'a str, &'a str)>,
}

pub(super) struct Function<'a> {
    pub(super) name: &'a str,
    pub(super) is_exported: bool,
    pub(super) result: Option<Variable<'a>>,
    pub(super) parameters: Vec<Variable<'a>>,
    pub(super) body: Vec<&'a str>,
}

/// A parameter or a result, or a function's stack.
#[derive(Clone)]
pub(super) struct Variable<'a> {
    pub(super) name: &'a str,
    pub(super) bytes: usize,
}

impl<'a> Module<'a> {
    pub(super) fn parse(ptx: &'a str) -> Result<Self> {
        let (mut functions, mut tables) = (Vec::new(), Vec::new());
        let mut lines = ptx.lines();
        while let Some(line) = lines.next() {
            // LLVM can leave an unused variable without a value behind.
            if let Some((head, bytes)) = line.split_once(" = ")
                && line.starts_with(".global")
            {
                tables.push((Variable::parse(head)?.name, bytes.trim_end_matches(';')));
            } else if line.starts_with(".func") || line.starts_with(".visible .func") {
                functions.extend(Function::parse(line, &mut lines)?);
            }
        }
        Ok(Self { functions, tables })
    }

    /// Rust's own names would take much of the header.
    pub(super) fn cxx_name(&self, name: &str) -> Result<String> {
        let index = self.functions.iter().position(|it| it.name == name);
        let index = index.with_context(|| format!("`{name}` is not defined"))?;
        Ok(match self.functions[index].is_exported {
            true => name.to_owned(),
            false => format!("rushmem_part{index}"),
        })
    }
}

impl<'a> Function<'a> {
    /// `None` for a mere declaration.
    fn parse(head: &'a str, lines: &mut impl Iterator<Item = &'a str>) -> Result<Option<Self>> {
        let result = head
            .split_once("(.param")
            .and_then(|(_, rest)| rest.split_once(')'));
        let name = head.trim_end_matches(['(', ')']).rsplit(' ').next();
        let mut function = Self {
            name: name.unwrap_or_default(),
            is_exported: head.starts_with(".visible"),
            result: result.map(|(it, _)| Variable::parse(it)).transpose()?,
            parameters: Vec::new(),
            body: Vec::new(),
        };
        loop {
            match lines
                .next()
                .context("the module ends in a function")?
                .trim()
            {
                "{" => break,
                line if line.ends_with(';') => return Ok(None),
                line if line.starts_with(".param") => {
                    function.parameters.push(Variable::parse(line)?)
                }
                _ => {}
            }
        }
        function
            .body
            .extend(lines.take_while(|&line| line != "}").map(str::trim));
        Ok(Some(function))
    }

    pub(super) fn callees(&self) -> impl Iterator<Item = &'a str> {
        let calls = self.body.iter().filter(|line| line.starts_with("call"));
        calls.filter_map(|line| callee(line))
    }
}

/// The name in `call.uni (result), name, (arguments);`, with or without a result.
pub(super) fn callee(call: &str) -> Option<&str> {
    call.rsplit_once(", (")?.0.rsplit(' ').next()
}

impl<'a> Variable<'a> {
    /// Reads what ends in `.b32 name` or `.b8 name[24]`.
    pub(super) fn parse(declaration: &'a str) -> Result<Self> {
        let mut words = declaration
            .trim_end_matches([',', ';', ']'])
            .split_whitespace();
        let (Some(name), Some(bits)) = (
            words.next_back(),
            words.next_back().and_then(|it| it.get(2..)),
        ) else {
            bail!("`{declaration}` declares nothing");
        };
        let (name, count) = name.split_once('[').unwrap_or((name, "1"));
        let bytes = bits.parse::<usize>()? / 8 * count.parse::<usize>()?;
        Ok(Self { name, bytes })
    }

    pub(super) fn cxx_type(&self) -> String {
        match self.bytes {
            ..=4 => "uint32_t".to_owned(),
            5..=8 => "uint64_t".to_owned(),
            bytes => format!("rushmem_words<{}>", bytes.div_ceil(8)),
        }
    }
}
