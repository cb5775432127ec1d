//! Compiles the kernels for the GPUs that the features select.

fn main() {
    rushmem_build::kernels("application-kernels");
}
