//! A peer can write any bits, so a type that has invalid ones cannot be symmetric.

fn allocate(job: &rushmem::Job) {
    let _ = job.alloc::<bool>(1).is_ok();
}

fn main() {}
