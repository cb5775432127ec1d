//! A symmetric buffer outlives its views and graphs, and its job outlives it.

use rushmem::{Error, Job, Sum};

fn view_after_free(job: &Job) -> Result<(), Error> {
    let buffer = job.alloc::<u64>(1)?;
    let cell = buffer.at(0);
    job.free(buffer)?;
    job.ctx()?.p(cell, 1, 0);
    Ok(())
}

fn free_under_a_graph(job: &Job) -> Result<(), Error> {
    let (buffer, stream) = (job.alloc::<u64>(1)?, job.stream());
    let graph = stream.capture(|stream| stream.reduce(job.world(), Sum, buffer.all(), buffer.all()))?;
    job.free(buffer)?;
    graph.launch()
}

fn buffer_after_finalize(job: Job) -> Result<(), Error> {
    let buffer = job.alloc::<u64>(1)?;
    job.finalize()?;
    drop(buffer);
    Ok(())
}

fn main() {}
