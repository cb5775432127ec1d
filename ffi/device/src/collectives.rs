//! Collectives that move data, all on bytes.
//!
//! They need many registers, so each stays a call, where those are limited: nothing limits those of
//! the program's kernel, and above 64 a large block does not launch.

use rushmem_core::guest::group;
use rushmem_core::{Group, Reduction, Thread, Wave, Workgroup};

use super::groups::symmetric;
use super::queries::team;

/// The bytes of `count` elements, and of as many from each PE of a team.
#[inline(always)]
fn sizes(handle: u32, count: usize, size: usize) -> (usize, usize) {
    let each = count.saturating_mul(size);
    (each, each.saturating_mul(team(handle).n_pes() as usize))
}

/// # Safety
/// `how` is what the header has for a reduction.
#[inline(always)]
unsafe fn reduction(how: u32) -> impl Reduction<u8> {
    cfg_select! {
        target_arch = "nvptx64" => rushmem_core::guest::Linked(how),
        // SAFETY: the caller's promise.
        _ => unsafe { rushmem_core::AnyReduction::from_bits(how) },
    }
}

/// Exports each for all groups. A body sees the group as `G`.
macro_rules! collectives {
    ($($name:ident($($parameter:ident: $type:ty),*) $body:block)*) => {$(
        #[inline(never)]
        fn $name<G: Group>($($parameter: $type),*) $body

        export! {
            [$name _ thread]($($parameter: $type),*) { $name::<Thread>($($parameter),*) }
            [$name _ wave]($($parameter: $type),*) { $name::<Wave>($($parameter),*) }
            [$name _ workgroup]($($parameter: $type),*) { $name::<Workgroup>($($parameter),*) }
        }
    )*};
}

collectives! {
    broadcast(handle: u32, dest: usize, source: usize, count: usize, size: usize, root: u32) {
        let (each, _) = sizes(handle, count, size);
        group::<G>().broadcast(team(handle), symmetric(dest, each), symmetric(source, each), root);
    }

    fcollect(handle: u32, dest: usize, source: usize, count: usize, size: usize) {
        let (each, all) = sizes(handle, count, size);
        group::<G>().fcollect(team(handle), symmetric(dest, all), symmetric(source, each));
    }

    alltoall(handle: u32, dest: usize, source: usize, count: usize, size: usize) {
        let (_, all) = sizes(handle, count, size);
        group::<G>().alltoall(team(handle), symmetric(dest, all), symmetric(source, all));
    }

    reduce(how: u32, handle: u32, dest: usize, source: usize, count: usize, size: usize) {
        let (each, _) = sizes(handle, count, size);
        // SAFETY: the header passes it.
        let op = unsafe { reduction(how) };
        group::<G>().reduce(team(handle), op, symmetric(dest, each), symmetric(source, each));
    }

    reducescatter(how: u32, handle: u32, dest: usize, source: usize, count: usize, size: usize) {
        let (each, all) = sizes(handle, count, size);
        // SAFETY: the header passes it.
        let op = unsafe { reduction(how) };
        group::<G>().reduce_scatter(team(handle), op, symmetric(dest, each), symmetric(source, all));
    }
}
