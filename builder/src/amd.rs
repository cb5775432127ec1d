//! Which AMD chips a build carries. Unlike PTX, a code object runs on one chip only.

use std::env;

use crate::Error;
use crate::toolchain::{output, rustc};

/// Lists the AMD chips to compile for, in place of [`AMD_CHIPS`].
pub const AMD_CHIPS_VARIABLE: &str = "RUSHMEM_AMD_CHIPS";

/// MI200 and MI300, with waves of 64, and RDNA 3 and 4, with waves of 32.
pub const AMD_CHIPS: [&str; 4] = ["gfx90a", "gfx942", "gfx1100", "gfx1201"];

pub(crate) const TRIPLE: &str = "amdgcn-amd-amdhsa";

/// rustc ignores `#[inline(never)]` for AMD, where LLVM inlines eleven times as eagerly as for a CPU.
/// This undoes that factor, which keeps the proxy's code out of every operation.
pub(crate) const INLINING: &str = "-inline-threshold=25";

/// For the LLVM in the linker, which generates the code.
pub(crate) const LINK_TIME_OPTIONS: [&str; 3] = [
    INLINING,
    // Every loader of ROCm 6 and 7 knows this one.
    "-amdhsa-code-object-version=5",
    // Local arrays would take workgroup memory that a launch has been promised.
    "-disable-promote-alloca-to-lds",
];

/// For a build script.
pub(crate) fn chosen_chips() -> Result<Vec<String>, Error> {
    println!("cargo::rerun-if-env-changed={AMD_CHIPS_VARIABLE}");
    let list = env::var_os(AMD_CHIPS_VARIABLE).unwrap_or_default();
    parse(&list.to_string_lossy())
}

/// Takes the separators of CMake, of PyTorch and of a shell, and drops features such as `:xnack-`,
/// since the code runs with either setting.
pub fn parse(list: &str) -> Result<Vec<String>, Error> {
    let is_separator = |c: char| c.is_whitespace() || ",;\"'".contains(c);
    let names = Vec::from_iter(list.split(is_separator).filter(|name| !name.is_empty()));
    if names.is_empty() {
        return Ok(AMD_CHIPS.map(String::from).into());
    }
    // Given a name that it does not know, LLVM only warns.
    let listing = ["--print=target-cpus", "--target", TRIPLE];
    let known = output(rustc().args(listing), "listing AMD chips")?;
    let mut chips = Vec::new();
    for name in names {
        let chip = name.split(':').next().unwrap_or(name).to_ascii_lowercase();
        if !is_recent_chip(&chip) || !known.split_whitespace().any(|it| it == chip) {
            return Err(Error::UnknownChip(name.to_owned()));
        }
        if !chips.contains(&chip) {
            chips.push(chip);
        }
    }
    Ok(chips)
}

/// A name is `gfx`, the generation, and two hexadecimal digits.
fn is_recent_chip(name: &str) -> bool {
    name.strip_prefix("gfx")
        .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        .is_some_and(|number| number >= 0x900)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_as_people_type_them() {
        for list in [
            "gfx90a,gfx1030",
            " GFX90A, gfx1030,\r\n",
            "gfx90a;gfx1030;gfx90a",
            "\"gfx90a:sramecc+:xnack- gfx1030\"",
        ] {
            assert_eq!(parse(list).unwrap(), ["gfx90a", "gfx1030"], "{list:?}");
        }
        assert_eq!(parse(" ").unwrap(), AMD_CHIPS);
    }

    #[test]
    fn what_is_no_chip_is_named() {
        for name in [
            "MI300X",
            "942",
            "gfx9999",
            "gfx803",
            "gfx11-generic",
            "../x",
        ] {
            let message = parse(&format!("gfx942,{name}")).unwrap_err().to_string();
            assert!(message.contains(&format!("has {name:?}")), "{message}");
        }
    }
}
