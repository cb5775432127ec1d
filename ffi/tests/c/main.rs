//! Builds and runs the programs in `tests/programs` with an installed tree, as a user would.

mod building;
mod running;
mod tree;
