//! Tells `rushmem-build` which GPU backends are selected, and compiles the streams' kernels.

fn main() {
    let gpus = if cfg!(feature = "cuda") { "cuda" } else { "" };
    println!("cargo::metadata=gpus={gpus}");
    rushmem_build::kernels_for_backends("rushmem-stream-kernels", gpus);
}
