//! One call of the API, over and over. Each has a kernel of its own, which shows its registers.

use rushmem_core::{
    Call, Cmp, Ctx, Group, KernelArg, Max, Signal, Strides, Sum, Sym, SymSlice, kernel,
};

use crate::{Clocks, Rounds, stop_clock};

/// The call. Up to `StridedGet`, PE 0 aims it at PE 1, and one quiet comes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "most are the method of that name")]
pub enum Op {
    /// Of 7 each time, since nothing orders the puts.
    P,
    PAndQuiet,
    G,
    Add,
    FetchAdd,
    Swap,
    CompareSwap,
    /// All threads add to one cell.
    ContendedAdd,
    ContendedFetchAdd,
    Lock,
    Put,
    Get,
    /// Of every second `u64`, like the next.
    StridedPut,
    StridedGet,
    /// A round trip between PEs 0 and 1, like the next two.
    PingPong,
    /// Meanwhile the other workgroups of PE 0 keep putting.
    PingPongInFlood,
    PutSignal,
    /// Of all PEs, like the rest.
    Barrier,
    /// From PE 0.
    Broadcast,
    Fcollect,
    Alltoall,
    /// A sum of `u32`, like the next.
    ReduceScatter,
    Sum,
    /// Of `f64`.
    Max,
}

/// Who makes a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "they are the groups of these names")]
pub enum Scope {
    Thread,
    Wave,
    Workgroup,
}

/// What a launch works on.
#[derive(Clone, Copy, KernelArg)]
#[repr(C)]
pub struct Work<'a> {
    /// Where the data goes. Each group of the launch has an equal part.
    pub dest: SymSlice<'a, u8>,
    /// Where it comes from, likewise.
    pub source: SymSlice<'a, u8>,
    /// A signal or a lock, and a word that ends a flood.
    pub flags: SymSlice<'a, u64>,
    /// The rounds of the launches before.
    pub done: u32,
    /// Those of this one.
    pub rounds: Rounds,
    /// For the time that they take.
    pub clocks: Clocks<'a>,
}

/// One group's part of the work.
#[derive(Clone, Copy)]
struct Part<'a> {
    dest: SymSlice<'a, u8>,
    source: SymSlice<'a, u8>,
    /// A thread's own words, the word of all, and the signal.
    cell: Sym<'a, u64>,
    origin: Sym<'a, u64>,
    common: Sym<'a, u64>,
    signal: Sym<'a, u64>,
    /// Which call this is, from 1.
    count: u64,
}

/// Whatever runs a kernel.
pub trait Launcher {
    /// What comes of it.
    type Outcome;
    /// Runs it.
    fn launch<A>(self, call: Call<A>) -> Self::Outcome;
}

macro_rules! kernels {
    ($($scope:ident $group:ident |$all:ident, $it:ident| {$($name:ident $op:ident: $call:expr;)*})*) => {
        $($(
            #[kernel]
            fn $name(shmem: Ctx, work: Work) {
                let $all = shmem.unordered().$group();
                repeat(&$all, Op::$op, work, #[inline(always)] |$it| {
                    let _ = $it;
                    Fetched::from($call).0
                });
            }
        )*)*

        /// Runs the kernel for a call, if there is one.
        pub fn launch<L: Launcher>(scope: Scope, op: Op, work: Work, by: L) -> Option<L::Outcome> {
            Some(match (scope, op) {
                $($((Scope::$scope, Op::$op) => by.launch($name(work)),)*)*
                (Scope::Thread, Op::PingPongInFlood) => by.launch(thread_ping_pong_in_flood(work)),
                _ => return None,
            })
        }
    };
}

kernels! {
    Thread thread |one, it| {
        thread_p P: one.p(it.cell, 7, 1);
        thread_p_and_quiet PAndQuiet: {
            one.p(it.cell, it.count, 1);
            one.quiet()
        };
        thread_g G: one.g(it.origin, 1);
        thread_add Add: one.add(it.cell, 1, 1);
        thread_fetch_add FetchAdd: one.fetch_add(it.cell, 1, 1);
        thread_swap Swap: one.swap(it.cell, it.count, 1);
        thread_compare_swap CompareSwap: one.compare_swap(it.cell, it.count - 1, it.count, 1);
        thread_contended_add ContendedAdd: one.add(it.common, 1, 1);
        thread_contended_fetch_add ContendedFetchAdd: one.fetch_add(it.common, 1, 1);
        thread_lock Lock: one.with_lock(it.signal.as_slice().cast().at(0), || ());
        thread_put Put: one.put(it.dest, it.source, 1);
        thread_get Get: one.get(it.dest, it.source, 1);
        thread_ping_pong PingPong: ping_pong(&one, it.signal, it.count);
        thread_barrier Barrier: one.barrier_all();
    }
    Wave wave |all, it| {
        wave_put Put: all.put(it.dest, it.source, 1);
        wave_get Get: all.get(it.dest, it.source, 1);
        wave_put_signal PutSignal: put_signal(&all, it);
        wave_barrier Barrier: all.barrier_all();
    }
    Workgroup workgroup |all, it| {
        workgroup_put Put: all.put(it.dest, it.source, 1);
        workgroup_get Get: all.get(it.dest, it.source, 1);
        workgroup_strided_put StridedPut:
            all.put_strided::<u64>(it.dest.cast(), it.source.cast(), every_second(it), 1);
        workgroup_strided_get StridedGet:
            all.get_strided::<u64>(it.dest.cast(), it.source.cast(), every_second(it), 1);
        workgroup_put_signal PutSignal: put_signal(&all, it);
        workgroup_barrier Barrier: all.barrier_all();
        workgroup_broadcast Broadcast: all.broadcast(all.world(), it.dest, it.source, 0);
        workgroup_fcollect Fcollect: all.fcollect(all.world(), it.dest, it.source);
        workgroup_alltoall Alltoall: all.alltoall(all.world(), it.dest, it.source);
        workgroup_reduce_scatter ReduceScatter:
            all.reduce_scatter::<u32>(all.world(), Sum, it.dest.cast(), it.source.cast());
        workgroup_sum Sum: all.reduce::<u32>(all.world(), Sum, it.dest.cast(), it.source.cast());
        workgroup_max Max: all.reduce::<f64>(all.world(), Max, it.dest.cast(), it.source.cast());
    }
}

#[kernel]
fn thread_ping_pong_in_flood(shmem: Ctx, work: Work) {
    let (ball, end) = (work.flags.at(0), work.flags.at(1));
    let last = u64::from(work.done + work.rounds.total());
    if shmem.workgroup_index() == 0 {
        repeat(&shmem, Op::PingPong, work, |it| {
            if shmem.thread_index() == 0 {
                ping_pong(&shmem, ball, it.count);
            }
            0
        });
        return shmem.local(work.flags).set(1, last);
    }
    let cell = work.dest.cast::<u64>().at(shmem.grid().rank());
    while shmem.my_pe() == 0 && !shmem.test(end, Cmp::Eq, last) {
        (0..16).for_each(|_| shmem.p(cell, 1, 1));
    }
    shmem.workgroup().quiet();
}

/// What a call returns, or 0.
struct Fetched(u64);

impl From<u64> for Fetched {
    #[inline(always)]
    fn from(value: u64) -> Self {
        Self(value)
    }
}

impl From<()> for Fetched {
    #[inline(always)]
    fn from((): ()) -> Self {
        Self(0)
    }
}

/// A thread that fetches adds all that it got to its own word of the destination.
#[inline(always)]
fn repeat<G: Group>(all: &Ctx<G>, op: Op, work: Work, call: impl Fn(Part) -> u64) {
    let (shmem, size) = (all.thread(), all.size());
    let (index, groups) = match op < Op::PingPong {
        true => (shmem.grid().rank() / size, shmem.grid().size() / size),
        false => (0, 1),
    };
    let [dest, source] = [work.dest, work.source].map(|it| it.part(index, it.len() / groups));
    let signal = work.flags.at(0);
    let word = |bytes| match op <= Op::ContendedFetchAdd {
        true => SymSlice::<u8>::cast::<u64>(bytes).at(0),
        false => signal,
    };
    let mut part = Part {
        dest,
        source,
        cell: word(dest),
        origin: word(source),
        common: word(work.dest),
        signal,
        count: work.done.into(),
    };
    let (mut start, mut sum) = (0, 0_u64);
    for phase in 0..2 {
        start = shmem.clock();
        let mut left = if phase == 0 {
            work.rounds.skip
        } else {
            work.rounds.timed
        };
        macro_rules! next {
            () => {{
                part.count += 1;
                call(part)
            }};
        }
        // nvcc unrolls the baselines' loop by itself, which leaves several fetches in flight.
        while matches!(op, Op::FetchAdd | Op::Swap | Op::CompareSwap) && left >= 4 {
            let fetched = [next!(), next!(), next!(), next!()];
            sum = fetched.into_iter().fold(sum, u64::wrapping_add);
            left -= 4;
        }
        for _ in 0..left {
            sum = sum.wrapping_add(next!());
        }
        shmem.workgroup().quiet();
        // A host thread that is the root runs ahead of the others, whose time counts too.
        if op == Op::Broadcast && shmem.wave_size() == 1 {
            all.barrier_all();
        }
    }
    stop_clock(&shmem, work.clocks, start);
    if sum != 0 {
        shmem.add(part.cell, sum, 0);
        shmem.quiet();
    }
}

#[inline(always)]
fn every_second(it: Part) -> Strides {
    Strides::elements(2, 2, it.source.len() / 16)
}

#[inline(always)]
fn ping_pong(shmem: &Ctx, ball: Sym<u64>, count: u64) {
    if shmem.my_pe() == 0 {
        shmem.p(ball, count, 1);
    }
    shmem.wait_until(ball, Cmp::Eq, count);
    if shmem.my_pe() == 1 {
        shmem.p(ball, count, 0);
    }
}

#[inline(always)]
fn put_signal<G: Group>(all: &Ctx<G>, it: Part) {
    if all.my_pe() == 1 {
        all.wait_until(it.signal, Cmp::Eq, it.count);
    }
    let (signal, other) = (Signal::Set(it.count), 1 - all.my_pe());
    all.put_signal(it.dest, it.source, it.signal, signal, other);
    if all.my_pe() == 0 {
        all.wait_until(it.signal, Cmp::Eq, it.count);
    }
}
