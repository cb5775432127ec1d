//! The executable's constants. They are the same on every PE, so reading a peer's needs no peer.

use std::ops::Range;
use std::sync::LazyLock;

static RANGES: LazyLock<Vec<Range<usize>>> = LazyLock::new(rushmem::constant_ranges);

/// Whether all `bytes` at `start` are constant.
#[cold]
pub fn holds(start: *const u8, bytes: usize) -> bool {
    let start = start.addr();
    (RANGES.iter()).any(|range| range.contains(&start) && bytes <= range.end - start)
}
