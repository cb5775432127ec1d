//! Reads AMD code objects with LLVM's tools, and checks what no card here can.

mod code;
mod metadata;

use std::path::Path;

use anyhow::Result;
use xshell::{Shell, cmd};

/// `has_probes` is for the crate with a kernel for each operation.
pub(crate) fn check(image: &Path, chip: &str, has_probes: bool) -> Result<()> {
    let (sh, family) = (Shell::new()?, code::Family::of(chip)?);
    let notes = cmd!(sh, "llvm-readelf-22 --notes {image}").quiet().read()?;
    metadata::check_notes(&notes, chip, family.wave_size(), has_probes)?;
    let symbols = cmd!(sh, "llvm-nm-22 --dynamic --print-size {image}").quiet();
    metadata::check_symbols(&symbols.read()?)?;
    let listing = cmd!(
        sh,
        "llvm-objdump-22 --disassemble --demangle --no-show-raw-insn {image}"
    );
    code::check(&listing.quiet().read()?, family, has_probes)
}
