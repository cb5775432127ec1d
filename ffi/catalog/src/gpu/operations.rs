//! The operations that NVSHMEM and rocSHMEM share. Most have OpenSHMEM's prototypes and types.

use super::Operation;
use crate::routines::{ATOMICS, REDUCTIONS};
use crate::types::{COMPLEX_DOUBLE, COMPLEX_FLOAT, LONG_DOUBLE};
use crate::{Family, families};

/// OpenSHMEM's operation with this stem, for the types that a GPU has.
pub(super) fn standard(stem: &str) -> Family {
    let mut all = families().into_iter().flat_map(|(_, families)| families);
    let mut family = all.find(|it| it.stem == stem).expect("OpenSHMEM has it");
    (family.types).retain(|it| ![LONG_DOUBLE, COMPLEX_FLOAT, COMPLEX_DOUBLE].contains(it));
    family
}

impl Operation {
    /// An empty `host` means that only kernels can call it, and an empty `device` only streams.
    pub(super) fn new(family: Family, device: &str, host: &str) -> Self {
        Self {
            family,
            device: device.to_owned(),
            host: (!host.is_empty()).then(|| host.to_owned()),
            has_groups: device.contains("GROUP"),
            has_stream: host.contains("STREAM"),
            returns_zero: false,
        }
    }

    pub(super) fn returning_zero(self) -> Self {
        let returns_zero = true;
        Self {
            returns_zero,
            ..self
        }
    }
}

pub(super) fn all() -> Vec<Operation> {
    [queries(), transfers(), atomics(), waits(), collectives()].concat()
}

fn queries() -> Vec<Operation> {
    let same = |stem, call| Operation::new(standard(stem), call, call);
    vec![
        same("my_pe", "team_my_pe(0)"),
        same("n_pes", "team_n_pes(0)"),
        same("team_my_pe", "team_my_pe(team)"),
        same("team_n_pes", "team_n_pes(team)"),
        same(
            "team_translate_pe",
            "team_translate_pe(src_team, src_pe, dest_team)",
        ),
        same("ptr", "ptr(dest, pe)"),
        Operation::new(standard("fence"), "fence()", "quiet(RUSHMEM_NOW)"),
        Operation::new(standard("quiet"), "quiet()", "quiet(STREAM)"),
    ]
}

fn transfers() -> Vec<Operation> {
    let mut all = vec![
        Operation::new(
            standard("p"),
            "p_WORD(dest, value, pe)",
            "atomic(RUSHMEM_SWAP, dest, SIZE, value, 0, 0, pe, STREAM)",
        ),
        Operation::new(
            standard("g"),
            "g_WORDORDER(source, pe)",
            "g(&result, source, SIZE, pe, STREAM)",
        ),
        Operation::new(
            standard("signal_fetch"),
            "signal_fetch_thread(sig_addr)",
            "",
        ),
        Operation::new(
            standard("signal_wait_until"),
            "wait_until_u64(sig_addr, cmp, cmp_value)",
            "",
        ),
        Operation::new(
            Family {
                returns: "void".to_owned(),
                ..standard("signal_wait_until")
            },
            "",
            "wait_u64(sig_addr, 1, 0, cmp, &cmp_value, 0, STREAM)",
        ),
    ];
    for (way, is_put) in [("put", 1), ("get", 0)] {
        let (device, host) = (
            format!("{way}_GROUP(dest, source, nelems, SIZE, pe)"),
            format!("transfer({is_put}, dest, source, 1, 1, nelems, SIZE, pe, STREAM)"),
        );
        all.extend(
            ["#", "#_nbi"]
                .map(|end| Operation::new(standard(&format!("{way}{end}")), &device, &host)),
        );
        let arguments = "dest, source, dst, sst, nelems, SIZE, pe";
        all.push(Operation::new(
            standard(&format!("i{way}#")),
            &format!("i{way}_GROUP({arguments})"),
            &format!("transfer({is_put}, {arguments}, STREAM)"),
        ));
    }
    let arguments = "dest, source, nelems, SIZE, sig_addr, sig_value, sig_op, pe";
    all.extend(["put#_signal", "put#_signal_nbi"].map(|stem| {
        let device = format!("put_signal_GROUP({arguments})");
        Operation::new(
            standard(stem),
            &device,
            &format!("put_signal({arguments}, STREAM)"),
        )
    }));
    all
}

fn atomics() -> Vec<Operation> {
    let operation = |(name, _, fetches, ..): crate::routines::Atomic| {
        let family = standard(&format!("atomic_{name}"));
        let names = Vec::from_iter(family.parameters.iter().map(|it| &*it.name));
        let or_null = |name| if names.contains(&name) { name } else { "0" };
        let op = match name.trim_start_matches("fetch_") {
            "set" => "SWAP".to_owned(),
            other => other.to_uppercase(),
        };
        let (order, result) = if fetches {
            ("ORDER", "&result")
        } else {
            ("", "0")
        };
        let (cell, value, cond) = (names[0], or_null("value"), or_null("cond"));
        Operation::new(
            family.clone(),
            &format!("{name}_WORD{order}({})", names.join(", ")),
            &format!(
                "atomic(RUSHMEM_{op}, {cell}, SIZE, {value}, {cond}, {result}, pe, RUSHMEM_NOW)"
            ),
        )
    };
    ATOMICS.map(operation).into()
}

fn waits() -> Vec<Operation> {
    let mut all = Vec::new();
    for (verb, waits) in [("wait_until", true), ("test", false)] {
        let queued = |call: String| if waits { call } else { String::new() };
        all.push(Operation::new(
            standard(verb),
            &format!("{verb}_RUST(ivar, cmp, cmp_value)"),
            &queued("wait_RUST(ivar, 1, 0, cmp, cmp_value, 0, STREAM)".to_owned()),
        ));
        for (which, name) in ["all", "any", "some"].into_iter().enumerate() {
            let indices = if name == "some" { "indices" } else { "0" };
            for (suffix, values) in [("", "cmp_value, 0"), ("_vector", "0, cmp_values")] {
                let host = format!("wait_RUST(ivars, nelems, status, cmp, {values}, STREAM)");
                all.push(Operation::new(
                    standard(&format!("{verb}_{name}{suffix}")),
                    &format!("several_RUST({which}, {waits}, ivars, nelems, {indices}, status, cmp, {values})"),
                    &if name == "all" { queued(host) } else { String::new() },
                ));
            }
        }
    }
    all
}

fn collectives() -> Vec<Operation> {
    let mut all = Vec::new();
    for (name, completes) in [("barrier", 1), ("sync", 0)] {
        all.push(Operation::new(
            standard(&format!("{name}_all")),
            &format!("{name}_GROUP(0)"),
            &format!("barrier(0, {completes}, STREAM)"),
        ));
        let on_team = standard("team_sync");
        let stems = [name.to_owned()]
            .into_iter()
            .chain((name == "sync").then(|| on_team.stem.clone()));
        all.extend(stems.map(|stem| {
            let host = format!("barrier(team, {completes}, STREAM)");
            let family = Family {
                stem,
                ..on_team.clone()
            };
            Operation::new(family, &format!("{name}_GROUP(team)"), &host).returning_zero()
        }));
    }
    let buffers = "team, dest, source, nelems, SIZE";
    for (name, root) in [
        ("broadcast", ", PE_root"),
        ("fcollect", ""),
        ("alltoall", ""),
    ] {
        let device = format!("{name}_GROUP({buffers}{root})");
        let host = format!("{name}({buffers}{root}, STREAM)");
        all.push(Operation::new(standard(&format!("{name}#")), &device, &host).returning_zero());
    }
    for (name, op, ..) in REDUCTIONS {
        for (kind, scatters) in [("reduce", 0), ("reducescatter", 1)] {
            let family = Family {
                stem: format!("{name}_{kind}"),
                ..standard(&format!("{name}_reduce"))
            };
            let device = format!("{kind}_GROUP {op}_RUST({buffers})");
            let host = format!("reduce(rushmem_host_{op}_RUST(), {scatters}, {buffers}, STREAM)");
            all.push(Operation::new(family, &device, &host).returning_zero());
        }
    }
    all
}
