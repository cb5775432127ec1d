//! Collectives, and the launch of a kernel that all PEs run together.

use std::ffi::c_void;

use rushmem::{AnyReduction, Error, Stream, SymSlice, Team};

use crate::failure::fail;
use crate::lifecycle;
use crate::pe::When;

/// Which of a collective's buffers have a part for each PE.
#[derive(Clone, Copy)]
enum Parts {
    Neither,
    Dest,
    Source,
    Both,
}

fn collective(
    (handle, when): (i32, When),
    (dest, source, parts): (*const u8, *const u8, Parts),
    (count, size): (usize, usize),
    queue: impl FnOnce(&Stream, Team, SymSlice<u8>, SymSlice<u8>) -> Result<(), Error>,
) {
    let this = when.enter();
    let entry = this.teams.get(handle);
    let each = count.saturating_mul(size);
    let all = each.saturating_mul(entry.team.n_pes() as usize);
    let (to, from) = match parts {
        Parts::Neither => (each, each),
        Parts::Dest => (all, each),
        Parts::Source => (each, all),
        Parts::Both => (all, all),
    };
    let (dest, source) = (
        this.symmetric("dest", dest, to),
        this.symmetric("source", source, from),
    );
    when.through(&entry.stream, |stream| {
        queue(stream, entry.team, dest, source)
    });
}

export! {
    fn barrier(handle: i32, completes: bool, when: When) {
        let entry = when.enter().teams.get(handle);
        when.through(&entry.stream, |stream| match completes {
            true => stream.barrier(entry.team),
            false => stream.sync(entry.team),
        });
    }

    fn broadcast(
        handle: i32,
        dest: *const u8,
        source: *const u8,
        count: usize,
        size: usize,
        root: i32,
        when: When,
    ) {
        collective(
            (handle, when),
            (dest, source, Parts::Neither),
            (count, size),
            |stream, team, dest, source| {
                if root as u32 >= team.n_pes() {
                    fail!(
                        "PE_root {root} is out of range: PEs are 0 to {}",
                        team.n_pes() - 1
                    );
                }
                stream.broadcast(team, dest, source, root as u32)
            },
        );
    }

    fn fcollect(
        handle: i32,
        dest: *const u8,
        source: *const u8,
        count: usize,
        size: usize,
        when: When,
    ) {
        collective(
            (handle, when),
            (dest, source, Parts::Dest),
            (count, size),
            |stream, team, dest, source| stream.fcollect(team, dest, source),
        );
    }

    fn alltoall(
        handle: i32,
        dest: *const u8,
        source: *const u8,
        count: usize,
        size: usize,
        when: When,
    ) {
        collective(
            (handle, when),
            (dest, source, Parts::Both),
            (count, size),
            |stream, team, dest, source| stream.alltoall(team, dest, source),
        );
    }

    fn reduce(
        op: u32,
        scatters: bool,
        handle: i32,
        dest: *const u8,
        source: *const u8,
        count: usize,
        size: usize,
        when: When,
    ) {
        // SAFETY: the header has it from `rushmem-device`.
        let op = unsafe { AnyReduction::from_bits(op) };
        let parts = if scatters {
            Parts::Source
        } else {
            Parts::Neither
        };
        collective(
            (handle, when),
            (dest, source, parts),
            (count, size),
            |stream, team, dest, source| stream.reduce_any(team, (op, scatters), dest, source),
        );
    }

    // Across a network, one multiprocessor is left to the courier.
    fn resident_blocks(on_each: i32, multiprocessors: i32) -> i32 {
        let this = lifecycle::queueing();
        let resident = on_each * (multiprocessors - i32::from(!this.state().maps_all()));
        this.job.properties().cooperative_room(resident as u32) as i32
    }

    // Only the program's own copy of the CUDA runtime knows its kernels, so the header launches.
    fn launch(launch: extern "C" fn(*mut c_void) -> i32, argument: *mut c_void) -> i32 {
        let mut status = 0;
        lifecycle::complete()
            .job
            .after_courier(|| status = launch(argument));
        status
    }
}
