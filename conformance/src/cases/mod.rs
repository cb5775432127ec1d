//! The list of cases, and the rule that each checks.

mod atomics;
mod collectives;
mod heap;
mod host;
mod lifecycle;
mod random;
mod transfers;

use rushmem::{Config, DeviceKind, Shape};
use rushmem_bench::{Benchmark, Options};
use rushmem_conformance_kernels::{self as kernels, Scope};

use crate::case::{Body, Case, Fixture, Outcome, Problem, SelfChecking, expect, self_checking};
use crate::script::{Executor, Script};

const SCOPES: [(&str, Scope); 4] = [
    ("thread", Scope::Thread),
    ("wave", Scope::Wave),
    ("workgroup", Scope::Workgroup),
    ("grid", Scope::Grid),
];

struct List {
    cases: Vec<Case>,
    scopes: &'static [(&'static str, Scope)],
    /// What the rounds of self-checking bodies are divided by.
    thinning: u64,
}

pub(crate) fn all(device: DeviceKind, is_quick: bool) -> Vec<Case> {
    // On the host, every group is one thread.
    let scopes = if device == DeviceKind::Host {
        &SCOPES[..1]
    } else {
        &SCOPES[..]
    };
    let mut list = List {
        cases: Vec::new(),
        scopes,
        thinning: if is_quick { 10 } else { 1 },
    };
    list.transfers();
    list.atomics();
    list.ordering();
    list.collectives();
    list.synchronisation();
    list.random_programs();
    list.heap_and_lifecycle();
    list.reference_kernels();
    list.cases
}

impl List {
    fn transfers(&mut self) {
        self.script(
            "transfer/tails",
            "a transfer of any alignment and length moves exactly its bytes",
            transfers::tails,
        );
        self.script(
            "transfer/large",
            "a transfer larger than any limit arrives whole",
            transfers::large,
        );
        self.script(
            "transfer/buffers",
            "a local buffer is reusable, or filled, as soon as the call or its quiet returns",
            transfers::buffers,
        );
        self.script(
            "transfer/strided",
            "a strided transfer moves exactly its blocks",
            transfers::strided,
        );
        self.script(
            "transfer/signals",
            "a signal is set or added to once, even after no data",
            transfers::signals,
        );
        self.script(
            "transfer/zero-lengths",
            "a transfer or collective of nothing returns and writes nothing",
            transfers::zero_lengths,
        );
        self.scoped(
            "transfer/pointers",
            "a store through a peer's pointer is a put",
            1,
            self_checking!(kernels::contexts::pointers),
        );
        self.add(
            "transfer/host-copies",
            "the host reads and writes any PE's heap",
            host::copies,
        );
        self.add(
            "transfer/sleeping-target",
            "operations complete while neither PE calls the library",
            host::sleeping_target,
        );
    }

    fn atomics(&mut self) {
        self.add(
            "atomic/every-type",
            "each atomic returns the old value, and changes only its cell",
            |fixture| {
                run_script(
                    fixture,
                    atomics::every_type,
                    Executor::Kernel(Scope::Thread),
                )
            },
        );
        self.add(
            "atomic/contended",
            "atomics on one cell take effect one at a time",
            atomics::contended,
        );
        self.add(
            "atomic/merged",
            "lanes that share atomics lose none",
            |fixture| {
                let body: SelfChecking = self_checking!(kernels::atomics::skewed);
                let scope = Scope::Workgroup;
                (fixture.check(body, scope, fixture.one_group(scope), 21)).map(drop)
            },
        );
        self.add(
            "atomic/crowded",
            "more requests at once than a proxy's ring holds all complete",
            atomics::crowded,
        );
        self.single(
            "atomic/polling",
            "a PE that polls its own word sees its peer's increments",
            1000,
            self_checking!(kernels::atomics::poll_own_word),
        );
        self.add(
            "atomic/threads",
            "threads with a context each lose no increment",
            host::threads,
        );
    }

    fn ordering(&mut self) {
        use kernels::litmus::*;
        self.scoped(
            "order/signal",
            "once a signal is seen, its data is whole",
            100_000,
            self_checking!(signal_after_data),
        );
        self.scoped(
            "order/fence",
            "what comes before a fence reaches its PE before what comes after",
            5000,
            self_checking!(flag_after_fence),
        );
        self.scoped(
            "order/quiet",
            "what a quiet has completed is visible",
            5000,
            self_checking!(flag_after_quiet),
        );
        self.scoped(
            "order/barrier",
            "a put from before a barrier is visible after it",
            10_000,
            self_checking!(puts_across_barriers),
        );
        self.add(
            "order/collective",
            "a collective comes after all that its group's threads did before",
            |fixture| {
                let (body, scope): (SelfChecking, _) =
                    (self_checking!(collect_after_stores), Scope::Grid);
                (fixture.check(body, scope, fixture.one_group(scope), 20)).map(drop)
            },
        );
        self.single(
            "order/store-buffering",
            "a read after a quiet does not overtake the put before it",
            2000,
            self_checking!(store_buffering),
        );
        self.single(
            "order/causality",
            "a completed put is visible to all who hear of it",
            2000,
            self_checking!(causality),
        );
        self.single(
            "order/reads",
            "a blocking fetch happens before later reads",
            10_000,
            self_checking!(ordered_reads),
        );
    }

    fn collectives(&mut self) {
        self.script(
            "collective/moving",
            "broadcast, collect and all-to-all put each PE's data in its place",
            collectives::moving,
        );
        self.script(
            "collective/reducing",
            "reductions and scans fold from rank 0 up, at every size and in place",
            collectives::reducing,
        );
        self.script(
            "collective/every-type",
            "every reduction of every type gives the same bits on all PEs",
            collectives::every_type,
        );
        self.add(
            "collective/large",
            "a collective that takes several steps gives the same results",
            |fixture| run_script(fixture, collectives::large, Executor::Stream),
        );
        self.add(
            "collective/many-broadcasts",
            "a root that runs ahead overwrites nothing that another PE has yet to read",
            |fixture| run_script(fixture, collectives::many_broadcasts, Executor::Stream),
        );
        self.add(
            "collective/mixed",
            "PEs may call one collective through different interfaces",
            |fixture| {
                [collectives::moving, collectives::reducing]
                    .into_iter()
                    .map(|add| run_script(fixture, add, Executor::Mixed))
                    .fold(Ok(()), Outcome::and)
            },
        );
        self.add(
            "collective/threads",
            "threads split teams and reduce on them at the same time",
            host::concurrent_teams,
        );
        self.add(
            "collective/replay",
            "a graph does its work again at each launch",
            host::replay,
        );
        self.scoped(
            "team/splits",
            "a split team has the members and ranks that were asked for",
            1,
            self_checking!(kernels::teams::splits),
        );
        self.scoped(
            "team/exhaustion",
            "one team too many is refused everywhere, and destroyed teams make room",
            1,
            self_checking!(kernels::teams::exhaustion),
        );
    }

    fn synchronisation(&mut self) {
        self.single(
            "wait/comparisons",
            "each comparison holds as it does for the cell's type",
            1,
            self_checking!(kernels::waits::comparisons),
        );
        self.scoped(
            "wait/several",
            "waits and tests on several cells report exactly those that are met",
            1,
            self_checking!(kernels::waits::several_cells),
        );
        self.add(
            "wait/branches",
            "lanes get the value that one of them has waited for, whatever other branches do",
            branches,
        );
        self.scoped(
            "context/options",
            "a group learns together whether its context exists, and destroying completes it",
            1,
            self_checking!(kernels::contexts::options),
        );
        for &(name, scope) in self.scopes {
            self.add(
                format!("lock/exclusion/{name}"),
                "a lock has one holder, whose work the next one sees",
                move |fixture| exclusion(fixture, scope),
            );
        }
        self.single(
            "lock/fairness",
            "a lock is granted in the order of the requests",
            1,
            self_checking!(kernels::locks::first_come_first_served),
        );
    }

    fn random_programs(&mut self) {
        self.script(
            "random/programs",
            "a race-free program does what it would do one step at a time",
            random::program,
        );
    }

    fn heap_and_lifecycle(&mut self) {
        self.add(
            "heap/contents",
            "allocations are aligned, apart, zeroed if asked, and kept by realloc",
            heap::contents,
        );
        self.add(
            "heap/refusals",
            "unequal or impossible requests fail on all PEs and change nothing",
            heap::refusals,
        );
        self.add(
            "heap/drop-order",
            "dropping involves no other PE, and what all have dropped is reused",
            heap::drop_order,
        );
        self.add(
            "heap/drops-in-flight",
            "a drop neither waits for streams nor frees what a graph uses",
            heap::drops_in_flight,
        );
        self.own_jobs(
            "heap/growth",
            "the heap grows without moving, and its initial size can all be allocated",
            heap::growth,
        );
        self.own_jobs(
            "heap/beyond-4-gib",
            "offsets past 2^31 and 2^32 reach their own bytes",
            heap::beyond_4_gib,
        );
        self.add(
            "process/children",
            "no child process can disturb its parent's heap or communication",
            host::children,
        );
        self.own_jobs(
            "process/repeated-init",
            "the library starts again and again, and leaks nothing",
            lifecycle::repeated_init,
        );
        self.own_jobs(
            "process/finalize",
            "finalize waits for puts in flight and for PEs that are late",
            lifecycle::late_finalize,
        );
    }

    fn reference_kernels(&mut self) {
        for benchmark in Benchmark::ALL {
            let name = format!("reference/{}", benchmark.name());
            self.add(
                name,
                "the reference kernel gives its stated results",
                move |fixture| reference(fixture, benchmark),
            );
        }
    }

    fn add(
        &mut self,
        name: impl Into<String>,
        rule: &'static str,
        body: impl Fn(&Fixture) -> Outcome + Sync + 'static,
    ) {
        self.cases.push(Case {
            name: name.into(),
            rule,
            body: Body::InJob(Box::new(body)),
        });
    }

    fn own_jobs(&mut self, name: &str, rule: &'static str, body: fn(&Config) -> Outcome) {
        self.cases.push(Case {
            name: name.into(),
            rule,
            body: Body::OwnJobs(body),
        });
    }

    /// A script, through every interface.
    fn script(&mut self, name: &str, rule: &'static str, add_steps: fn(&mut Script)) {
        let kernels = self
            .scopes
            .iter()
            .map(|&(scope_name, scope)| (scope_name, Executor::Kernel(scope)));
        let streams = [
            ("stream", Executor::Stream),
            ("blocking", Executor::Blocking),
            ("graph", Executor::Graph),
        ];
        // The other two differ from a stream only in how it is waited for, and these are the long ones.
        let streams = &streams[..if matches!(
            name,
            "transfer/tails" | "transfer/large" | "collective/every-type"
        ) {
            1
        } else {
            3
        }];
        for (way, executor) in kernels.chain(streams.iter().copied()) {
            self.add(format!("{name}/{way}"), rule, move |fixture| {
                run_script(fixture, add_steps, executor)
            });
        }
    }

    /// A self-checking body, at every scope. A simulated group is slow, so groups get fewer rounds.
    fn scoped(&mut self, name: &str, rule: &'static str, rounds: u64, body: SelfChecking) {
        let thinning = self.thinning;
        for &(scope_name, scope) in self.scopes {
            self.add(format!("{name}/{scope_name}"), rule, move |fixture| {
                let fewer = scope != Scope::Thread && fixture.job.device() == DeviceKind::Sim;
                fixture
                    .check(
                        body,
                        scope,
                        fixture.one_group(scope),
                        if fewer { rounds.min(500) } else { rounds }.div_ceil(thinning),
                    )
                    .map(drop)
            });
        }
    }

    /// A self-checking body for one thread.
    fn single(&mut self, name: &str, rule: &'static str, rounds: u64, body: SelfChecking) {
        let rounds = rounds.div_ceil(self.thinning);
        self.add(name, rule, move |fixture| {
            fixture
                .check(body, Scope::Thread, Shape::new(1, 1), rounds)
                .map(drop)
        });
    }
}

fn run_script(fixture: &Fixture, add_steps: fn(&mut Script), executor: Executor) -> Outcome {
    let mut script = Script::new(fixture, executor);
    add_steps(&mut script);
    script.run(fixture, executor)
}

fn branches(fixture: &Fixture) -> Outcome {
    let (threads, rounds) = match fixture.job.device() {
        DeviceKind::Host => (1, 1),
        // Only a GPU's own scheduling makes the branches meet.
        device if device.has_host_heap() => (9, 4),
        _ => (41, 2000),
    };
    let body: SelfChecking = self_checking!(kernels::waits::branches);
    fixture
        .check(body, Scope::Thread, Shape::new(1, threads), rounds)
        .map(drop)
}

/// Several groups of each PE contend.
fn exclusion(fixture: &Fixture, scope: Scope) -> Outcome {
    let (job, lanes) = (fixture.job, fixture.job.properties().wave_size);
    let (shape, groups, rounds) = match scope {
        _ if job.device() == DeviceKind::Host => (Shape::new(1, 1), 1, 500),
        // A GPU's own scheduling decides whether a holder gets past the other lanes of its wave.
        Scope::Thread if !job.device().has_host_heap() => {
            (Shape::new(2, lanes + 9), 2 * u64::from(lanes + 9), 4)
        }
        Scope::Thread => (Shape::new(2, 9), 18, 4),
        Scope::Wave => (Shape::new(1, 2 * lanes + 5), 3, 20),
        Scope::Workgroup => (Shape::new(3, lanes + 7), 3, 20),
        Scope::Grid => (fixture.one_group(scope), 1, 50),
    };
    let words = fixture.check(
        self_checking!(kernels::locks::mutual_exclusion),
        scope,
        shape,
        rounds,
    )?;
    let total = if job.my_pe() == job.n_pes() - 1 {
        groups * rounds * u64::from(job.n_pes())
    } else {
        0
    };
    expect(
        "the counter that the lock guards, and an atomic one",
        [total; 2],
        [words[0], words[16]],
    )
}

fn reference(fixture: &Fixture, benchmark: Benchmark) -> Outcome {
    if let Some(obstacle) = benchmark.obstacle(fixture.job) {
        return Err(Problem::Skip(obstacle.to_owned()));
    }
    let few = Options {
        timed: Some(9),
        skip: Some(2),
        trials: Some(1),
        ..Options::default()
    };
    let options = match (benchmark, fixture.job.device()) {
        (Benchmark::Amo | Benchmark::AtomicBw, DeviceKind::Sim) => Options {
            workgroups: Some(2),
            threads: Some(100),
            max_size: Some(8 << 10),
            ..few
        },
        // A lone thread's fetches wait for each other, which takes long on a network.
        (Benchmark::AtomicBw, DeviceKind::Host) => Options {
            max_size: Some(8 << 10),
            ..few
        },
        _ => few,
    };
    let mut failure = None;
    benchmark.run(fixture.job, &options, &mut |row| {
        let parameters = serde_json::Value::from(row.parameters);
        failure = failure.take().or(row
            .failure
            .map(|failure| format!("{failure}, with {parameters}")));
    })?;
    failure.map_or(Ok(()), |failure| Err(Problem::Wrong(failure)))
}
