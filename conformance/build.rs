//! Compiles the test bodies for the selected GPUs.

fn main() {
    rushmem_build::kernels("rushmem-conformance-kernels");
}
