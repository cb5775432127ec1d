//! Compiles the test kernels for the selected GPUs.

fn main() {
    rushmem_build::kernels("rushmem-test-kernels");
}
