//! Jacobi's method for Laplace's equation on a rectangle. Each PE has a band of rows, and one
//! launch does all sweeps, exchanges and tests for convergence.

use rushmem_core::{Cmp, Ctx, KernelArg, Max, Sym, SymSlice, kernel};

/// One PE's part of the problem.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Band<'a> {
    /// The PE's own rows: at least 2.
    pub rows: usize,
    /// The points in a row.
    pub columns: usize,
    /// The field after an even and after an odd number of sweeps. Each has one more row above and
    /// below, which keeps its first values, as do the first and last columns.
    pub fields: [SymSlice<'a, f32>; 2],
    /// Four rows for the neighbours' points. They start as 0, like the cells below.
    pub halos: SymSlice<'a, u64>,
    /// The last tested sweep that moved a point of this PE by more than the tolerance.
    pub moved_here: Sym<'a, u32>,
    /// The latest of those on any PE.
    pub moved_anywhere: Sym<'a, u32>,
}

/// When to stop.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Limits {
    /// The most sweeps.
    pub sweeps: u32,
    /// The sweeps from one test for convergence to the next.
    pub test_every: u32,
    /// The field has converged when a sweep moves no point by more.
    pub tolerance: f32,
}

/// Sweeps until the field has converged. It needs a cooperative launch.
#[kernel]
pub fn solve(shmem: Ctx, band: Band, limits: Limits) {
    let (workgroup, grid) = (shmem.workgroup(), shmem.grid());
    let (here, anywhere) = (band.moved_here.as_slice(), band.moved_anywhere.as_slice());
    for sweep in 1..limits.sweeps + 1 {
        let moved = sweep_rows(&shmem, band, sweep) > limits.tolerance;
        let tests = sweep.is_multiple_of(limits.test_every);
        if tests && workgroup.sync_threads_or(moved) && workgroup.is_leader() {
            shmem.local(here).set(0, sweep);
        }
        grid.sync_threads();
        if tests {
            if shmem.workgroup_index() == 0 && workgroup.rank() < shmem.wave_size() as usize {
                shmem.wave().reduce(shmem.world(), Max, anywhere, here);
            }
            grid.sync_threads();
            if shmem.local(anywhere).get(0) < sweep {
                break;
            }
        }
    }
    workgroup.quiet();
}

/// Updates this workgroup's rows, and returns the farthest that the caller has moved a point.
///
/// A point travels in one word with the number of its sweep, so it is its own signal and needs no
/// fence. A thread sends only after it has received, so two halos a side are enough.
#[inline(always)]
fn sweep_rows(shmem: &Ctx, band: Band, sweep: u32) -> f32 {
    let (me, Band { rows, columns, .. }) = (shmem.my_pe(), band);
    let [even, odd] = band.fields.map(|field| shmem.local(field));
    let (old, new) = if sweep % 2 == 1 {
        (even, odd)
    } else {
        (odd, even)
    };
    let (mut row, mut farthest) = (1 + shmem.workgroup_index(), 0.0_f32);
    while row <= rows {
        let (is_top, is_bottom) = (row == 1 && me > 0, row == rows && me + 1 < shmem.n_pes());
        for column in shmem.workgroup().share(columns - 2) {
            let at = row * columns + 1 + column;
            let around = [at - columns, at + columns, at - 1, at + 1, at];
            let [mut above, mut below, left, right, before] = around.map(|at| old.get(at));
            let halo = |sweep: u32, is_upper: bool| {
                let row = sweep as usize % 2 * 2 + usize::from(is_upper);
                band.halos.at(row * columns + column)
            };
            if (is_top || is_bottom) && sweep > 1 {
                let least = u64::from(sweep - 1) << 32;
                let word = shmem.wait_until(halo(sweep - 1, is_top), Cmp::Ge, least);
                *(if is_top { &mut above } else { &mut below }) = f32::from_bits(word as u32);
            }
            let mean = 0.25 * (above + below + left + right);
            if is_top || is_bottom {
                let word = u64::from(sweep) << 32 | u64::from(mean.to_bits());
                let neighbour = if is_top { me - 1 } else { me + 1 };
                shmem.set(halo(sweep, is_bottom), word, neighbour);
            }
            new.set(at, mean);
            farthest = farthest.max((mean - before).abs());
        }
        row += shmem.workgroup_count();
    }
    farthest
}
