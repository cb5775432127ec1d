//! A kernel is concrete, returns nothing, and takes only types whose layout is fixed.

#[derive(Clone, Copy, rushmem::KernelArg)]
struct NoFixedLayout(u8, u32);

#[rushmem::kernel]
fn returns(_: rushmem::Ctx) -> u32 {
    1
}

#[rushmem::kernel]
fn generic<T>(_: rushmem::Ctx) {}

fn main() {}
