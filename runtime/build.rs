//! Tells `rushmem-build` which GPU backends are selected.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let gpus = if cfg!(feature = "cuda") { "cuda" } else { "" };
    println!("cargo::metadata=gpus={gpus}");
}
