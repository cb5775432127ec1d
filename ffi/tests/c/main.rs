//! Builds and runs the programs in `tests/programs` with an installed tree, as a user would.

mod building;
mod mpi;
mod running;
mod tree;
