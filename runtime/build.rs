//! Tells `rushmem-build` which GPU backends are selected, and compiles the streams' kernels.

fn main() {
    let nvidia = match (cfg!(feature = "cuda"), cfg!(feature = "proxy")) {
        (true, true) => "cuda-proxy,",
        (true, false) => "cuda,",
        (false, _) => "",
    };
    let gpus = &[nvidia, if cfg!(feature = "hip") { "hip" } else { "" }].concat();
    println!("cargo::metadata=gpus={gpus}");
    rushmem_build::kernels_for_backends("rushmem-stream-kernels", gpus);
}
