//! One operation, and the routines that it has for each type and with or without a context.

use crate::types::{Table, Type};

/// A parameter of a routine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its C type, in which `T` stands for the element type.
    pub c_type: String,
    /// Its name, which is empty for `...`.
    pub name: String,
}

/// An operation.
#[derive(Clone, Debug)]
pub struct Family {
    /// The name without prefix and type. A size goes in place of `#`.
    pub(crate) stem: String,
    pub(crate) prefix: &'static str,
    pub(crate) returns: String,
    pub(crate) parameters: Vec<Parameter>,
    /// The Rust function that its routines forward to.
    pub(crate) target: String,
    /// What the target gets after the routine's arguments.
    pub(crate) extra: Option<&'static str>,
    pub(crate) types: Vec<Type>,
    pub(crate) has_contexts: bool,
    pub(crate) is_generic: bool,
}

/// One function of the library.
#[derive(Clone, Debug)]
pub struct Routine {
    /// Its name. With a `p` before it, it is the name in the profiling interface.
    pub name: String,
    /// Its element type.
    pub element: Option<Type>,
    /// Whether its first parameter is a context that the family's other routines lack.
    pub has_context: bool,
    pub(crate) returns: String,
    pub(crate) parameters: Vec<Parameter>,
    pub(crate) target: String,
    pub(crate) extra: Option<&'static str>,
}

impl Parameter {
    /// Takes the name off the end of a C declaration.
    pub(crate) fn parse(declaration: &str) -> Self {
        let c_type =
            declaration.trim_end_matches(|c: char| c.is_alphanumeric() || "_#".contains(c));
        Self {
            c_type: c_type.trim().to_owned(),
            name: declaration[c_type.len()..].to_owned(),
        }
    }
}

impl Family {
    /// Reads a C prototype whose name lacks `shmem_` and the type.
    pub(crate) fn new(prototype: &str, target: &str) -> Self {
        let (head, list) = prototype.split_once('(').expect("a prototype");
        let head = Parameter::parse(head);
        let list = list.trim_end_matches(')').split_terminator(',');
        Self {
            stem: head.name,
            prefix: "shmem_",
            returns: head.c_type,
            parameters: list.map(Parameter::parse).collect(),
            target: target.to_owned(),
            extra: None,
            types: Vec::new(),
            has_contexts: false,
            is_generic: false,
        }
    }

    /// Adds routines for the types of `table`.
    pub(crate) fn over(mut self, table: Table) -> Self {
        self.types.extend(table.concat());
        self
    }

    /// Like `over`, and adds a name that chooses among them by its arguments.
    pub(crate) fn generic(self, table: Table) -> Self {
        Self {
            is_generic: true,
            ..self.over(table)
        }
    }

    /// Adds a `shmem_ctx_` form of each routine.
    pub(crate) fn contexts(self) -> Self {
        Self {
            has_contexts: true,
            ..self
        }
    }

    /// Passes the Rust expression `extra` to the target too.
    pub(crate) fn with(self, extra: &'static str) -> Self {
        let extra = Some(extra);
        Self { extra, ..self }
    }

    /// Leaves `shmem_` out of the name.
    pub(crate) fn bare(self) -> Self {
        Self { prefix: "", ..self }
    }

    /// The name without type or size.
    pub fn name(&self) -> String {
        self.routine(None, false).name
    }

    /// Each of its routines.
    pub fn routines(&self) -> Vec<Routine> {
        let mut elements: Vec<_> = self.types.iter().copied().map(Some).collect();
        if elements.is_empty() {
            elements.push(None);
        }
        let forms = &[false, true][..1 + usize::from(self.has_contexts)];
        let of_form = |&form| elements.iter().map(move |&it| self.routine(it, form));
        forms.iter().flat_map(of_form).collect()
    }

    fn routine(&self, element: Option<Type>, has_context: bool) -> Routine {
        let stem = match element {
            Some(size) if size.is_untyped() => self.stem.replace('#', size.name),
            Some(element) => format!("{}_{}", element.name, self.stem.replace('#', "")),
            None => self.stem.replace('#', ""),
        };
        let context = has_context.then(|| Parameter::parse("shmem_ctx_t ctx"));
        let infix = if has_context { "ctx_" } else { "" };
        Routine {
            name: format!("{}{infix}{stem}", self.prefix),
            element,
            has_context,
            returns: self.returns.clone(),
            parameters: context.into_iter().chain(self.parameters.clone()).collect(),
            target: self.target.clone(),
            extra: self.extra,
        }
    }
}

impl Routine {
    /// Its C prototype, with `name` in place of its own.
    pub fn prototype(&self, name: &str) -> String {
        let declare = |c_type: &str, name: &str| {
            let gap = if c_type.ends_with(['*', '.']) {
                ""
            } else {
                " "
            };
            format!("{}{gap}{name}", self.spell(c_type))
        };
        let list: Vec<_> = (self.parameters.iter())
            .map(|parameter| declare(&parameter.c_type, &parameter.name))
            .collect();
        let list = if list.is_empty() {
            "void".to_owned()
        } else {
            list.join(", ")
        };
        format!("{}({list})", declare(&self.returns, name))
    }

    /// Puts the element type into `c_type`.
    pub(crate) fn spell(&self, c_type: &str) -> String {
        c_type.replace('T', self.element.map_or("T", |element| element.c))
    }
}
