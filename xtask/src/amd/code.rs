//! What the instructions of a code object do, by the memory model in LLVM's guide to AMD GPUs.

use anyhow::{Context, Result, bail, ensure};

use crate::scope::{self, Reading};

/// Chips that spell scopes and cache operations alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Family {
    Cdna2,
    Cdna3,
    Rdna3,
    Rdna4,
}

use Family::*;

impl Family {
    pub(super) fn of(chip: &str) -> Result<Self> {
        Ok(match chip {
            "gfx90a" => Cdna2,
            "gfx942" => Cdna3,
            "gfx1100" => Rdna3,
            "gfx1201" => Rdna4,
            _ => bail!("the check does not know the instructions of {chip}"),
        })
    }

    pub(super) fn wave_size(self) -> u32 {
        match self {
            Cdna2 | Cdna3 => 64,
            Rdna3 | Rdna4 => 32,
        }
    }

    /// CDNA 2 and RDNA 3 mark only loads: their stores and atomics get their scope from the memory.
    fn read(self, line: &str) -> Reading {
        let words = Vec::from_iter(instruction(line).split_whitespace());
        let has = |word| words.contains(&word);
        let opcode = words.first().copied().unwrap_or_default();
        let kind = match Vec::from_iter(opcode.split('_'))[..] {
            ["global" | "flat", "load", ..] => "load",
            ["global" | "flat", "store", ..] => "store",
            ["global" | "flat", "atomic", ..] => "atomic",
            ["buffer", "wbl2"] | ["global", "wb"] => "fence",
            // RDNA 3 writes through, so it only has to wait for its stores.
            ["s", "waitcnt", "vscnt"] if self == Rdna3 => "fence",
            ["buffer", "invl2"] | ["buffer", "gl1", "inv"] => "invalidation",
            ["buffer" | "global", "inv"] => "invalidation",
            _ => return Reading::Other,
        };
        let is_system = match (self, kind) {
            (Cdna2 | Rdna3, "load") => has("glc"),
            (Cdna2 | Rdna3, _) => true,
            (Cdna3, "atomic") => has("sc1"),
            (Cdna3, _) => has("sc0") && has("sc1"),
            (Rdna4, _) => has("scope:SCOPE_SYS"),
        };
        match kind {
            _ if is_system => Reading::System(kind),
            "load" | "store" => Reading::Other,
            // A workgroup's barrier, since its waves may be on two compute units.
            "invalidation" if has("scope:SCOPE_SE") => Reading::Other,
            _ => Reading::Narrow,
        }
    }
}

/// A function's name and instructions.
type Function<'a> = (&'a str, Vec<&'a str>);

/// The name in a line such as `0000000000002800 <ping_pong>:`.
fn label(line: &str) -> Option<&str> {
    line.strip_suffix(">:")?.split_once(" <").map(|it| it.1)
}

fn instruction(line: &str) -> &str {
    line.split_once("//").map_or(line, |it| it.0).trim()
}

fn functions(listing: &str) -> Vec<Function<'_>> {
    let mut functions = Vec::<Function>::new();
    for line in listing.lines() {
        match (label(line), functions.last_mut()) {
            (Some(name), _) => functions.push((name, Vec::new())),
            (None, Some((_, code))) => code.push(instruction(line)),
            (None, None) => {}
        }
    }
    functions
}

/// Checks what `llvm-objdump --disassemble --demangle` prints.
pub(super) fn check(listing: &str, family: Family, has_probes: bool) -> Result<()> {
    let entry = |line: &str| label(line).map(str::to_owned);
    let ended = format!("{listing}\n\n");
    scope::check(&ended, has_probes, entry, str::is_empty, |line| {
        family.read(line)
    })?;
    let functions = functions(listing);
    for (name, code) in &functions {
        caches_are_complete(code, family).with_context(|| format!("in {name}"))?;
    }
    if !has_probes {
        return Ok(());
    }
    let find = |name: &str| {
        let found = functions.iter().find(|it| it.0.ends_with(name));
        found.map(|it| &it.1).context(format!("there is no {name}"))
    };
    // Inlined, its accesses would pass for those of the probes.
    find("::sender::post")?;
    for (name, code) in &functions {
        let is_ordered = name.starts_with("probe_load") || name.starts_with("probe_atomic_fetch");
        let count = |&&line: &&&str| family.read(line) == Reading::System("invalidation");
        ensure!(
            !is_ordered || code.iter().filter(count).count() >= 2,
            "{name} leaves stale lines in the caches"
        );
    }
    one_atomic_a_wave(find("probe_atomic_fetch_incr")?).context("in fetch_incr")?;
    let (aligned, skewed) = (
        find("::copy::copy_shared_chunks")?,
        find("::copy::copy_shared")?,
    );
    copies_widely(&[&aligned[..], &skewed[..]].concat())
}

/// Nothing may follow a write-back before it is over, and CDNA 2 must invalidate both levels.
fn caches_are_complete(code: &[&str], family: Family) -> Result<()> {
    for (index, line) in code.iter().enumerate() {
        if line.starts_with("buffer_wbl2") || line.starts_with("global_wb") {
            let awaits = |line: &str| line.contains("vmcnt(0)") || is_store_wait(line);
            let leaves = |line: &str| {
                let is_access = ["load", "store", "atomic"].map(Reading::System);
                is_access.contains(&family.read(line))
                    || ["branch", "s_setpc", "s_swappc"]
                        .iter()
                        .any(|it| line.contains(it))
            };
            let next = code[index..]
                .iter()
                .find(|line| awaits(line) || leaves(line));
            ensure!(
                next.is_some_and(|line| awaits(line)),
                "{next:?} does not wait for `{line}`"
            );
        }
    }
    let count = |opcode| code.iter().filter(|line| line.starts_with(opcode)).count();
    ensure!(
        count("buffer_wbinvl1_vol") == count("buffer_invl2"),
        "an invalidation lacks system scope"
    );
    Ok(())
}

fn is_store_wait(line: &str) -> bool {
    line.starts_with("s_wait_storecnt") && line.ends_with(" 0x0")
}

/// At each width: count the active lanes, switch all off but one, add, and pass the result on.
fn one_atomic_a_wave(code: &[&str]) -> Result<()> {
    let event = |line: &&str| match line.split_whitespace().next()? {
        opcode if opcode.starts_with("s_bcnt1") => Some('c'),
        opcode if opcode.starts_with("v_cmpx_eq") || opcode.starts_with("s_and_saveexec") => {
            Some('1')
        }
        opcode if opcode.contains("_atomic_add") => Some('+'),
        opcode if opcode.starts_with("ds_bpermute") || opcode.starts_with("v_readlane") => {
            Some('>')
        }
        _ => None,
    };
    let events = String::from_iter(code.iter().filter_map(event));
    // The third is the count of exits, with which every kernel ends.
    let parts = Vec::from_iter(events.split('+'));
    let [before, between, after, _] = parts[..] else {
        bail!("there are {} atomics for two calls", parts.len() - 1);
    };
    ensure!(
        before.contains('c') && before.contains('1') && between.contains('1'),
        "every lane issues the atomic"
    );
    ensure!(
        between.contains('>') && after.contains('>'),
        "the other lanes do not get the result"
    );
    Ok(())
}

/// The aligned case has eight loads of 16 bytes in flight. The four skewed ones store 16 bytes at a
/// time too, and load only the words that they need.
fn copies_widely(code: &[&str]) -> Result<()> {
    let event = |line: &&str| match line.split_whitespace().next()?.split_once('_')? {
        ("flat" | "global", "load_dwordx4" | "load_b128") => Some('L'),
        ("flat" | "global", "store_dwordx4" | "store_b128") => Some('S'),
        _ if line.contains("vmcnt") || line.starts_with("s_wait_loadcnt") => Some('.'),
        _ => None,
    };
    let events = String::from_iter(code.iter().filter_map(event));
    let is_stored = |(at, _)| {
        events[at..]
            .replace('.', "")
            .starts_with("LLLLLLLLSSSSSSSS")
    };
    ensure!(
        events.match_indices("LLLLLLLL").any(is_stored) && events.matches('S').count() >= 8 + 4 * 4,
        "a copy's loads (L) and stores (S) of 16 bytes, and its waits (.), are {events}"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(family: Family, code: &str) -> bool {
        let listing = format!("0 <probe_load>:\n{}", code.replace("; ", "// 0\n"));
        let listing = match code.contains("load") {
            true => listing,
            false => listing.replace("probe_load", "other"),
        };
        check(&listing, family, false).is_ok()
    }

    #[test]
    fn narrow_scopes_and_unfinished_write_backs_are_refused() {
        for (family, right, wrong) in [
            (Cdna3, "flat_atomic_add v0 sc1", "flat_atomic_add v0 sc0"),
            (Cdna3, "buffer_inv sc0 sc1", "buffer_inv sc1"),
            (
                Cdna3,
                "buffer_wbl2 sc0 sc1; s_waitcnt vmcnt(0); flat_store_dword v0 sc0 sc1",
                "buffer_wbl2 sc0 sc1; flat_store_dword v0 sc0 sc1; s_waitcnt vmcnt(0)",
            ),
            (
                Cdna2,
                "buffer_invl2; buffer_wbinvl1_vol",
                "buffer_wbinvl1_vol",
            ),
            (
                Rdna3,
                "flat_load_b32 v0 glc; flat_load_b64 v0 glc",
                "flat_load_b32 v0 glc; flat_load_b64 v0",
            ),
            (
                Rdna4,
                "global_wb scope:SCOPE_SYS; s_wait_storecnt 0x0",
                "global_wb scope:SCOPE_SYS; s_endpgm",
            ),
            (
                Rdna4,
                "global_inv scope:SCOPE_SE",
                "global_inv scope:SCOPE_DEV",
            ),
        ] {
            assert!(passes(family, right), "{family:?}: {right}");
            assert!(!passes(family, wrong), "{family:?}: {wrong}");
        }
    }

    #[test]
    fn an_atomic_for_each_lane_is_refused() {
        let call = [
            "s_bcnt1_i32_b64",
            "s_and_saveexec_b64",
            "flat_atomic_add",
            "ds_bpermute_b32",
        ];
        let kernel = |call: &[&'static str]| [call, call, &["flat_atomic_add_x2"]].concat();
        one_atomic_a_wave(&kernel(&call)).unwrap();
        for missing in 0..call.len() {
            let call = [&call[..missing], &call[missing + 1..]].concat();
            assert!(one_atomic_a_wave(&kernel(&call)).is_err(), "{call:?}");
        }
    }

    #[test]
    fn a_narrow_or_shallow_copy_is_refused() {
        let copy = |load: &[&'static str], stores| {
            copies_widely(&[load.repeat(8), vec!["flat_store_b128 v0"; stores]].concat())
        };
        copy(&["flat_load_b128 v0"], 24).unwrap();
        assert!(copy(&["flat_load_b128 v0"], 8).is_err());
        assert!(copy(&["flat_load_b64 v0"], 24).is_err());
        assert!(copy(&["flat_load_b128 v0", "s_waitcnt vmcnt(0)"], 24).is_err());
    }
}
