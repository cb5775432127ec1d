//! Compiles the reference kernels for the selected GPUs.

fn main() {
    rushmem_build::kernels("rushmem-bench-kernels");
}
