//! Which calls are timed. The baselines are told the same by `compare.py`.

use rushmem::{DeviceKind, Shape};
use rushmem_bench_kernels::operations::Op::{self, *};
use rushmem_bench_kernels::operations::Scope::{self, Thread, Wave, Workgroup};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The largest buffer.
pub(crate) const MOST_BYTES: usize = 64 * MIB;

const COLLECTIVES: [Op; 5] = [Broadcast, Fcollect, Alltoall, ReduceScatter, Sum];

/// Where a call is made.
#[derive(Clone, Copy)]
pub(super) enum Caller {
    /// In every such group of a launch.
    Kernel(Scope, Shape),
    Stream,
    /// On the host, which waits for each.
    Blocking,
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) caller: Caller,
    pub(super) op: Op,
    /// Of a transfer, for all groups together; of a collective, from one PE to one.
    pub(super) bytes: usize,
    /// How far the destination is from an aligned address.
    pub(super) skew: usize,
    pub(super) rounds: u32,
}

impl Call {
    /// The groups that make the call side by side.
    pub(super) fn groups(self) -> usize {
        match self.caller {
            Caller::Kernel(Thread, shape) => shape.total_threads() as usize,
            _ => 1,
        }
    }

    /// The bytes of the destination and of the source.
    pub(super) fn lengths(self, pes: u32) -> (usize, usize) {
        let (each, all) = (self.bytes, self.bytes * pes as usize);
        match self.op {
            _ if self.op <= Lock || self.op == PingPongInFlood => [8 * self.groups(); 2].into(),
            StridedPut | StridedGet => (2 * each, 2 * each),
            Fcollect => (all, each),
            Alltoall => (all, all),
            ReduceScatter => (each, all),
            _ => (each, each),
        }
    }

    /// How many PEs make it.
    pub(super) fn callers(self, pes: u32) -> u32 {
        match self.op {
            _ if self.op < PingPong => 1,
            _ if self.op < Barrier => 2,
            _ => pes,
        }
    }
}

/// Calls, each with as many rounds as move about `traffic` bytes, within a range.
struct List {
    calls: Vec<Call>,
    traffic: usize,
    most_rounds: usize,
}

impl List {
    fn new(traffic: usize, most_rounds: usize) -> Self {
        Self {
            calls: Vec::new(),
            traffic,
            most_rounds,
        }
    }

    fn add(&mut self, caller: Caller, ops: &[Op], sizes: &[usize]) {
        self.add_skewed(caller, ops, sizes, 0);
    }

    fn add_skewed(&mut self, caller: Caller, ops: &[Op], sizes: &[usize], skew: usize) {
        for &op in ops {
            self.calls.extend(sizes.iter().map(|&bytes| Call {
                caller,
                op,
                bytes,
                skew,
                rounds: (self.traffic / bytes.max(1)).clamp(4, self.most_rounds) as u32,
            }));
        }
    }
}

fn kernel(scope: Scope, workgroups: u32, threads: u32) -> Caller {
    Caller::Kernel(scope, Shape::new(workgroups, threads))
}

/// The calls of `operations`. Those between two PEs are left out of larger jobs.
pub(super) fn operations(device: DeviceKind, pes: u32, lanes: u32) -> Vec<Call> {
    let mut calls = match device {
        DeviceKind::Host => on_the_host(pes),
        _ => on_a_device(lanes),
    };
    calls.retain(|call| pes == 2 || call.op >= Barrier);
    calls
}

fn on_the_host(pes: u32) -> Vec<Call> {
    let (mut list, one, all) = (
        List::new(16 * MIB, 10_000),
        kernel(Thread, 1, 1),
        kernel(Workgroup, 1, 1),
    );
    let singles = [P, PAndQuiet, G, Add, FetchAdd, Swap, CompareSwap, Lock];
    list.add(one, &singles, &[8]);
    let sizes = [8, 61, 4 * KIB, 64 * KIB, MIB, 8 * MIB, MOST_BYTES];
    list.add(one, &[Put, Get], &sizes);
    list.add_skewed(one, &[Put, Get], &[100_003], 1);
    list.add(all, &[StridedPut, StridedGet], &[8000]);
    list.most_rounds = if pes == 2 { 500 } else { 40 };
    list.traffic = list.most_rounds * 8 * KIB;
    list.add(one, &[PingPong], &[8]);
    list.add(all, &[PutSignal], &[16, 40_000]);
    list.add(all, &[Barrier], &[0]);
    let moving = [Broadcast, Fcollect, Alltoall, Sum];
    list.add(all, &moving, &[8, 1000, 40_004, MIB, 8 * MIB]);
    list.add_skewed(all, &moving, &[12_344], 4);
    list.add(all, &[Max], &[40_008]);
    // Small broadcasts must outlast the lead that their root may take.
    for call in &mut list.calls {
        if call.op == Broadcast && call.bytes <= 1000 {
            call.rounds = 4000;
        }
    }
    list.calls
}

fn on_a_device(lanes: u32) -> Vec<Call> {
    let (mut list, one, wave, all) = (
        List::new(8 * MIB, 100),
        kernel(Thread, 1, 1),
        kernel(Wave, 1, lanes),
        kernel(Workgroup, 1, 256),
    );
    let (transfers, contended) = ([Put, Get], [ContendedAdd, ContendedFetchAdd]);
    list.add(one, &[P, PAndQuiet, G, Add, FetchAdd, PingPong], &[8]);
    list.add(kernel(Thread, 4, 1024), &[P, G, Add, FetchAdd], &[8]);
    list.add(kernel(Thread, 7, 160), &[Swap, CompareSwap], &[8]);
    list.add(kernel(Thread, 7, 160), &contended, &[8]);
    list.add(kernel(Thread, 64, 256), &contended, &[8]);
    list.add(one, &transfers, &[8, 256, 4 * KIB]);
    list.add(wave, &transfers, &[8, 256, 4 * KIB, 64 * KIB]);
    list.add(kernel(Wave, 16, 4 * lanes), &transfers, &[64 * 14_336]);
    list.add(all, &transfers, &[8, 256, 4 * KIB, 64 * KIB, MIB]);
    list.add_skewed(all, &transfers, &[100_003], 1);
    list.add(kernel(Workgroup, 4, 256), &[Put], &[16 * MIB]);
    list.add_skewed(kernel(Workgroup, 7, 160), &[Put], &[7 * 1_000_003], 5);
    let (many, large) = (kernel(Workgroup, 32, 256), [MIB, 16 * MIB, MOST_BYTES]);
    list.add(many, &transfers, &large);
    list.add_skewed(many, &transfers, &[16 * MIB], 1);
    list.add(kernel(Workgroup, 128, 1024), &[Put], &[MOST_BYTES]);
    list.add(all, &[StridedPut, StridedGet], &[8000, MIB]);
    list.add(wave, &[PutSignal], &[16, 4 * KIB]);
    list.add(all, &[PutSignal], &[16, 4 * KIB, 40_000, MIB]);
    for caller in [one, wave, all, Caller::Stream, Caller::Blocking] {
        list.add(caller, &[Barrier], &[0]);
    }
    list.add(all, &COLLECTIVES, &[8, 1000, 4 * KIB, 40_004, MIB]);
    list.add(all, &[Max], &[8, 40_008]);
    list.add_skewed(kernel(Workgroup, 1, 96), &[Fcollect, Sum], &[12_344], 4);
    let sizes = [8, 64 * KIB, MIB, 16 * MIB, MOST_BYTES];
    list.add(Caller::Stream, &transfers, &sizes);
    list.add_skewed(Caller::Stream, &[Put], &[16 * MIB], 1);
    list.add(Caller::Stream, &[PutSignal], &[16]);
    list.add(Caller::Stream, &COLLECTIVES, &[8, 40_004, MIB, 8 * MIB]);
    list.add(Caller::Stream, &[Broadcast, Sum], &[MOST_BYTES]);
    list.add(Caller::Blocking, &transfers, &[8, MIB, MOST_BYTES]);
    list.add(Caller::Blocking, &[Broadcast, Sum], &[8, MIB]);
    list.calls
}

/// The calls of `network`.
pub(super) fn network(device: DeviceKind) -> Vec<Call> {
    let (workgroups, threads, fewer) = match device {
        DeviceKind::Host => (1, 1, 1),
        DeviceKind::Sim => (1, 256, 10),
        _ => (8, 256, 1),
    };
    let (one, all) = (kernel(Thread, 1, 1), kernel(Workgroup, 1, threads));
    let mut list = List::new(usize::MAX, 20_000 / threads as usize);
    list.most_rounds *= if workgroups > 1 { 10 } else { 1 };
    list.add(kernel(Thread, workgroups, threads), &[P, Add], &[8]);
    (list.traffic, list.most_rounds) = (20 * MIB / fewer, 1000 / fewer);
    list.add(one, &[PingPong, G, FetchAdd], &[8]);
    // A simulated flood would take the rally's own thread.
    if !device.has_host_heap() {
        list.add(kernel(Thread, 2, 256), &[PingPongInFlood], &[8]);
    }
    list.most_rounds = 20;
    list.add(all, &[StridedPut], &[8000]);
    list.most_rounds = 200 / fewer;
    list.add(all, &[Put, Get], &[4 * KIB, 100_000, 4 * MIB]);
    list.add(all, &[Barrier], &[0]);
    list.add(all, &[Broadcast, Sum], &[8, 4 * KIB, 40_004, MIB]);
    list.add(all, &[Fcollect, Alltoall], &[8, 40_000]);
    list.calls
}
