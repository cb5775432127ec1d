//! A two-dimensional view.

use bytemuck::Pod;

use crate::fault::{Cause, require};
use crate::{KernelArg, Sym, SymSlice};

/// Symmetric elements seen as rows of equal length.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Matrix<'a, T> {
    elements: SymSlice<'a, T>,
    rows: usize,
    columns: usize,
}

// SAFETY: `repr(C)`, of a symmetric slice and integers.
unsafe impl<T: Pod> KernelArg for Matrix<'_, T> {}

impl<'a, T: Pod> Matrix<'a, T> {
    /// Lays the rows out one after another. Too few elements end the job.
    #[inline(always)]
    #[track_caller]
    pub fn new(elements: SymSlice<'a, T>, rows: usize, columns: usize) -> Self {
        Self {
            elements: elements.slice(..rows.saturating_mul(columns)),
            rows,
            columns,
        }
    }

    /// One row. An index out of range ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn row(self, row: usize) -> SymSlice<'a, T> {
        require(row < self.rows, Cause::Index, [row, self.rows]);
        self.rows(row, 1).elements
    }

    /// `count` rows from `first` on, checked once for all. Rows out of range end the job.
    #[inline(always)]
    #[track_caller]
    pub fn rows(self, first: usize, count: usize) -> Self {
        let inside = count <= self.rows && first <= self.rows - count;
        require(
            inside,
            Cause::Range,
            [first, first.wrapping_add(count), self.rows],
        );
        let start = self.elements.offset() + first * self.columns * size_of::<T>();
        // SAFETY: `new` has checked that all rows are within `elements`.
        let elements = unsafe { SymSlice::from_offset(start, count * self.columns) };
        Self {
            elements,
            rows: count,
            ..self
        }
    }

    /// One element. An index out of range ends the job.
    #[inline(always)]
    #[track_caller]
    pub fn at(self, row: usize, column: usize) -> Sym<'a, T> {
        self.row(row).at(column)
    }
}
