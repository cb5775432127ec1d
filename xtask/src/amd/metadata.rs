//! What HIP's loader reads from a code object.

use anyhow::{Context, Result, ensure};
use rushmem_core::device::Parameters;
use rushmem_core::fault::Record;

/// HIP cuts a larger frame short if it cannot rule out recursion.
const LARGEST_FRAME: usize = 16 * 1024;

/// Hidden arguments for which HIP would start a service, or a kernel of its own.
const SERVICES: [&str; 4] = ["hostcall", "printf", "heap", "queue"];

/// The values of `key` in a piece of YAML.
fn values<'a>(yaml: &'a str, key: &str) -> Vec<&'a str> {
    let value = |line: &'a str| {
        let (name, value) = line.trim_start_matches([' ', '-']).split_once(':')?;
        (name == key).then(|| value.trim())
    };
    yaml.lines().filter_map(value).collect()
}

fn expect(yaml: &str, key: &str, wanted: impl ToString) -> Result<()> {
    let (found, wanted) = (values(yaml, key), wanted.to_string());
    ensure!(found == [&wanted], "{key} is {found:?}, not {wanted}");
    Ok(())
}

/// Checks what `llvm-readelf --notes` prints. Kernels that are `simple` must have a fixed stack.
pub(super) fn check_notes(notes: &str, chip: &str, wave_size: u32, simple: bool) -> Result<()> {
    expect(notes, "amdhsa.target", format!("amdgcn-amd-amdhsa--{chip}"))?;
    let (kernels, version) = notes
        .split_once("amdhsa.version:")
        .context("there is no metadata")?;
    let version = String::from_iter(version.chars().filter(char::is_ascii_digit));
    ensure!(version == "12", "it is not a code object of version 5");
    let kernels = Vec::from_iter(kernels.split("\n  - ").skip(1));
    ensure!(!kernels.is_empty(), "there is no kernel");
    kernels.into_iter().try_for_each(|kernel| {
        check_kernel(kernel, wave_size, simple).context(values(kernel, ".symbol").concat())
    })
}

fn check_kernel(kernel: &str, wave_size: u32, simple: bool) -> Result<()> {
    let (words, hidden): (Vec<_>, Vec<_>) =
        kernel.split("\n      - ").skip(1).partition(|argument| {
            !values(argument, ".value_kind")
                .concat()
                .starts_with("hidden_")
        });
    let count = words.len();
    ensure!(count == Parameters::WORDS, "it takes {count} arguments");
    for (index, word) in words.into_iter().enumerate() {
        expect(word, ".value_kind", "by_value")?;
        expect(word, ".offset", index * 8)?;
        expect(word, ".size", 8)?;
    }
    for kind in hidden.iter().flat_map(|it| values(it, ".value_kind")) {
        let is_service = SERVICES.iter().any(|service| kind.contains(service));
        ensure!(!is_service, "it takes {kind}");
    }
    expect(kernel, ".wavefront_size", wave_size)?;
    expect(kernel, ".max_flat_workgroup_size", 1024)?;
    expect(kernel, ".group_segment_fixed_size", 0)?;
    if simple {
        expect(kernel, ".uses_dynamic_stack", false)?;
    }
    let frame: usize = values(kernel, ".private_segment_fixed_size")
        .concat()
        .parse()?;
    ensure!(frame <= LARGEST_FRAME, "its frame has {frame} bytes");
    Ok(())
}

/// Checks what `llvm-nm --dynamic --print-size` prints.
pub(super) fn check_symbols(listing: &str) -> Result<()> {
    let (record, mut has_record) = (Record::SYMBOL.to_str()?, false);
    for line in listing.lines() {
        // A symbol that is not defined has no address.
        ensure!(!line.starts_with(' '), "unresolved: {}", line.trim());
        if let [_, size, "B" | "D", name] = Vec::from_iter(line.split(' '))[..] {
            has_record |= name == record && u64::from_str_radix(size, 16)? == 8;
        }
    }
    ensure!(has_record, "the host would not find {record}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn notes() -> String {
        let word = |index| {
            let offset = index * 8;
            format!("      - .offset: {offset}\n        .size: 8\n        .value_kind: by_value\n")
        };
        format!(
            "amdhsa.kernels:\n  - .args:\n{}      - .value_kind: hidden_grid_dims
    .group_segment_fixed_size: 0\n    .max_flat_workgroup_size: 1024
    .private_segment_fixed_size: 48\n    .uses_dynamic_stack: false\n    .wavefront_size: 64
amdhsa.target: amdgcn-amd-amdhsa--gfx942\namdhsa.version:\n  - 1\n  - 2\n...",
            String::from_iter((0..Parameters::WORDS).map(word))
        )
    }

    #[test]
    fn metadata_that_the_host_does_not_expect_is_refused() {
        check_notes(&notes(), "gfx942", 64, true).unwrap();
        for (right, wrong) in [
            ("by_value", "global_buffer"),
            ("by_value", "hidden_none"),
            (".offset: 16", ".offset: 12"),
            (".size: 8", ".size: 4"),
            ("hidden_grid_dims", "hidden_hostcall_buffer"),
            ("fixed_size: 0", "fixed_size: 32768"),
            ("size: 1024", "size: 256"),
            ("size: 48", "size: 20000"),
            ("false", "true"),
            ("size: 64", "size: 32"),
            ("gfx942", "gfx942:xnack+"),
            ("- 2", "- 3"),
        ] {
            let notes = notes().replacen(right, wrong, 1);
            assert!(check_notes(&notes, "gfx942", 64, true).is_err(), "{wrong}");
        }
    }

    #[test]
    fn an_unresolved_symbol_or_a_missing_record_is_refused() {
        let record = "0000000000004cb0 0000000000000008 B rushmem_fault_record";
        check_symbols(record).unwrap();
        assert!(check_symbols(&format!("{record}\n                 U memcmp")).is_err());
        assert!(check_symbols("0000000000002800 0000000000000398 T ping_pong").is_err());
    }
}
