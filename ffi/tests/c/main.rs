//! Builds and runs the programs in `tests/programs` with an installed tree, as a user would.

mod building;
mod checking;
// Only a tree with GPUs has their library.
#[cfg(feature = "cuda")]
mod gpu;
mod mpi;
mod running;
mod tree;
