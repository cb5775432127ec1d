//! Checks that compiled atomics and fences have system scope.
//!
//! Without it they still work between processes on one GPU, so no test on one card would notice.
//! Every such instruction in an image is checked. Since a plain load or store looks like any other,
//! the kernels named `probe_KIND_*` must also contain a scoped instruction of their kind.

use anyhow::{Result, bail, ensure};

const PROBE_KINDS: [&str; 4] = ["load", "store", "atomic", "fence"];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reading {
    /// A load, store, atomic, fence or invalidation with system scope.
    System(&'static str),
    /// An atomic or fence with a narrower scope.
    Narrow,
    Other,
}

pub(crate) fn check_ptx(text: &str, has_probes: bool) -> Result<()> {
    let entry = |line: &str| {
        Some(
            line.strip_prefix(".visible .entry ")?
                .trim_end_matches('(')
                .to_owned(),
        )
    };
    check(text, has_probes, entry, |line| line == "}", read_ptx)
}

fn read_ptx(line: &str) -> Reading {
    let statements = line
        .split([';', '{'])
        .filter_map(|part| part.split_whitespace().find(|word| !word.starts_with('@')));
    let mut readings = statements.map(|opcode| {
        let parts: Vec<&str> = opcode.split('.').collect();
        let is_ordered = ["relaxed", "acquire", "release"]
            .iter()
            .any(|order| parts.contains(order));
        let kind = match parts[0] {
            "atom" | "red" => "atomic",
            "fence" | "membar" => "fence",
            "ld" if is_ordered => "load",
            "st" if is_ordered => "store",
            _ => return Reading::Other,
        };
        match parts.contains(&"sys") {
            true => Reading::System(kind),
            // Its word is never touched by a peer.
            false if line.ends_with("// grid barrier") => Reading::Other,
            false => Reading::Narrow,
        }
    });
    readings
        .find(|&reading| reading != Reading::Other)
        .unwrap_or(Reading::Other)
}

pub(crate) fn check(
    text: &str,
    has_probes: bool,
    entry: impl Fn(&str) -> Option<String>,
    is_end: impl Fn(&str) -> bool,
    read: impl Fn(&str) -> Reading,
) -> Result<()> {
    let (mut kernel, mut seen, mut probed) = (None, Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines()) {
        if let Some(name) = entry(line) {
            (kernel, seen) = (Some(name), Vec::new());
        }
        match read(line) {
            Reading::System(kind) => seen.push(kind),
            Reading::Narrow => bail!("line {number} lacks system scope: {}", line.trim()),
            Reading::Other => {}
        }
        let Some(name) = kernel.take_if(|_| is_end(line)) else {
            continue;
        };
        for kind in PROBE_KINDS
            .into_iter()
            .filter(|kind| name.starts_with(&format!("probe_{kind}")))
        {
            // Each probe does its operation at both widths.
            let count = seen.iter().filter(|&&other| other == kind).count();
            ensure!(
                count >= 2,
                "{name} has {count} system-scoped instructions of the kind {kind}"
            );
            probed.push(kind);
        }
    }
    let unprobed = PROBE_KINDS
        .iter()
        .find(|kind| has_probes && !probed.contains(kind));
    unprobed.map_or(Ok(()), |kind| {
        bail!("no probe of the kind {kind} was found")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ptx_without_system_scope_is_refused() {
        for line in [
            "atom.add.u32 %r1, [%rd1], 1;",
            "@%p1 red.relaxed.gpu.global.add.u64 [%rd1], 1;",
            "{ .reg .u64 a; ld.acquire.cta.u32 %r1, [a]; }",
            "membar.gl;",
            ".visible .entry probe_load_g(\nld.u32 %r1, [%rd1];\n}",
        ] {
            assert!(check_ptx(line, false).is_err(), "{line}");
        }
        check_ptx(
            "atom.relaxed.sys.global.add.u32 %r1, [%rd1], 1;\nfence.sc.sys;",
            false,
        )
        .unwrap();
        assert!(check_ptx("", true).is_err());
    }
}
