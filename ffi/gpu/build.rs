//! Names the shared library.

fn main() {
    let soname = concat!("librushmem_gpu.so.", env!("CARGO_PKG_VERSION_MAJOR"));
    // It is never unloaded, because it leaves threads and handlers behind.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,{soname},-z,nodelete");
}
