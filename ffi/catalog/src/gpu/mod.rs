//! NVSHMEM's and rocSHMEM's routines, as inline functions that forward to `rushmem-device` in a
//! kernel and to `rushmem-gpu-ffi` on the host.

mod nvshmem;
mod operations;
mod rocshmem;

use std::collections::BTreeSet;
use std::ffi::c_char;

use crate::routines::REDUCTIONS;
use crate::types::Type;
use crate::{Family, Parameter, Routine};

pub(crate) use self::{nvshmem::routines as nvshmem, rocshmem::routines as rocshmem};

/// An operation, and what it calls. In those texts a parameter stands for its value in the form
/// that the callee takes, and these for the routine's own:
///
/// | Mark | Meaning |
/// |---|---|
/// | `SIZE`, `RUST`, `WORD` | The element's size, its Rust type, and the unsigned one of that size |
/// | `GROUP` | `thread`, `wave` or `workgroup` |
/// | `ORDER` | `_ordered`, where later operations may not overtake a fetch |
/// | `STREAM` | The stream, or the sign to wait |
#[derive(Clone)]
struct Operation {
    family: Family,
    /// A call to a function of `rushmem-device`, without its prefix.
    device: String,
    /// The same for `rushmem-gpu-ffi`, without the first argument, which names the routine.
    host: Option<String>,
    /// Whether a wave or a workgroup can call it together.
    has_groups: bool,
    has_stream: bool,
    /// Whether it returns a status, which is always 0, since a failure ends the job.
    returns_zero: bool,
}

/// One function of a header.
struct Form<'a> {
    routine: Routine,
    name: String,
    /// The group and the call, if a kernel can call it.
    device: Option<(&'a str, &'a str)>,
    host: Option<&'a str>,
    is_ordered: bool,
    returns_zero: bool,
}

impl Operation {
    /// The forms of `routine`: the plain one, and one for each of `suffixes` that it has, which are
    /// those for a wave, a workgroup and a stream. `name` gets the suffix.
    fn forms(
        &self,
        routine: &Routine,
        suffixes: [&str; 3],
        name: impl Fn(&str) -> String,
    ) -> Vec<Form<'_>> {
        let form = |suffix, group: Option<&'static str>, on_host: bool| Form {
            routine: routine.clone(),
            name: name(suffix),
            device: group.map(|group| (group, &*self.device)),
            host: self.host.as_deref().filter(|_| on_host),
            is_ordered: false,
            returns_zero: self.returns_zero,
        };
        let mut forms =
            Vec::from_iter((!self.device.is_empty()).then(|| form("", Some("thread"), true)));
        if self.has_groups {
            forms.push(form(suffixes[0], Some("wave"), false));
            forms.push(form(suffixes[1], Some("workgroup"), false));
        }
        if self.has_stream && !routine.has_context {
            let mut queued = form(suffixes[2], None, true);
            queued
                .routine
                .parameters
                .push(Parameter::parse("rushmem_stream_t stream"));
            forms.push(queued);
        }
        forms
    }
}

impl Form<'_> {
    fn define(&self) -> String {
        let place = match (self.device, self.host) {
            (Some(_), Some(_)) => "ANYWHERE",
            (Some(_), None) => "DEVICE",
            (None, _) => "HOST",
        };
        let device = self
            .device
            .map_or(String::new(), |(group, call)| self.on_device(group, call));
        let host = self.host.map_or(String::new(), |call| self.on_host(call));
        let prototype = self.routine.prototype(&self.name);
        let definition = format!("RUSHMEM_{place}({prototype}, ({device}), ({host}))");
        match self.routine.element {
            Some(it) if it.rust.ends_with("f16") => format!("RUSHMEM_WITH_HALVES({definition})\n"),
            _ => definition + "\n",
        }
    }

    fn on_device(&self, group: &str, call: &str) -> String {
        let order = if self.is_ordered { "_ordered" } else { "" };
        let call = self.fill(&call.replace("GROUP", group).replace("ORDER", order));
        let (function, arguments) = split(&call);
        let convert = |argument: &str| match self.parameter(argument) {
            Some(it) if it.c_type == "T" => format!("rushmem_to_bits({argument})"),
            Some(it) if it.c_type.ends_with('*') => format!("(uint64_t){argument}"),
            _ => self.pe(argument, "RUSHMEM_CALL(pe_in_world)(int(ctx), pe)"),
        };
        let arguments = Vec::from_iter(arguments.map(convert)).join(", ");
        let call = match function.split_once(' ') {
            Some((function, reduction)) => {
                format!("RUSHMEM_REDUCE({function}, {reduction}, {arguments})")
            }
            None => format!("RUSHMEM_CALL({function})({arguments})"),
        };
        match &*self.routine.returns {
            "void" => format!("{call};"),
            "T" => format!(
                "return rushmem_from_bits<{}>({call});",
                self.routine.spell("T")
            ),
            "int" if self.returns_zero => format!("{call}; return 0;"),
            other => format!("return ({other}){call};"),
        }
    }

    fn on_host(&self, call: &str) -> String {
        let stream = match self.parameter("stream") {
            Some(_) => "RUSHMEM_ON(stream)",
            None => "RUSHMEM_NOW",
        };
        let call = self.fill(&call.replace("STREAM", stream));
        let (function, arguments) = split(&call);
        let convert = |argument: &str| match self.parameter(argument) {
            Some(it) if it.c_type == "T" => format!("&{argument}"),
            _ => self.pe(argument, "rushmem_host_pe_in_world(__func__, int(ctx), pe)"),
        };
        let arguments: String = arguments.map(|it| format!(", {}", convert(it))).collect();
        let call = format!("rushmem_host_{function}(__func__{arguments})");
        match &*self.routine.returns {
            "void" => format!("{call};"),
            "T" => format!("{} result; {call}; return result;", self.routine.spell("T")),
            "int" if self.returns_zero => format!("{call}; return 0;"),
            _ => format!("return {call};"),
        }
    }

    /// A context names PEs by their ranks in its team.
    fn pe(&self, argument: &str, translated: &str) -> String {
        let is_rank = argument == "pe" && self.routine.has_context;
        (if is_rank { translated } else { argument }).to_owned()
    }

    fn parameter(&self, name: &str) -> Option<&Parameter> {
        self.routine.parameters.iter().find(|it| it.name == name)
    }

    fn fill(&self, call: &str) -> String {
        let Some(element) = self.routine.element else {
            return call.to_owned();
        };
        let rust = rust_type(element);
        let bits: usize = rust
            .trim_start_matches(char::is_alphabetic)
            .parse()
            .expect("a number");
        (call.replace("SIZE", &(bits / 8).to_string()))
            .replace("RUST", rust)
            .replace("WORD", &format!("u{bits}"))
    }
}

/// The prototypes of the functions that give the host each reduction's number.
pub(crate) fn reduction_numbers() -> String {
    let mut prototypes = BTreeSet::new();
    for (name, op, ..) in REDUCTIONS {
        let mut family = operations::standard(&format!("{name}_reduce"));
        nvshmem::add_halves(&mut family);
        let declare = |&it| format!("RUSHMEM_NUMBER({op}_{})\n", rust_type(it));
        prototypes.extend(family.types.iter().map(declare));
    }
    prototypes.into_iter().collect()
}

fn rust_type(element: Type) -> &'static str {
    match element.rust {
        "c_char" if c_char::MIN == 0 => "u8",
        "c_char" => "i8",
        other => other,
    }
}

/// A call's function, and its arguments.
fn split(call: &str) -> (&str, impl Iterator<Item = &str>) {
    let (function, arguments) = call.split_once('(').expect("a call");
    let arguments = arguments.strip_suffix(')').expect("a call");
    (function, arguments.split_terminator(',').map(str::trim))
}
