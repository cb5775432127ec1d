//! What the simulator promises beyond the conformance suite. Each test is a job of one PE.

use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use rushmem::{
    Block, Cmp, Config, Ctx, Error, Job, KernelArg, Kernels, Lock, Setting, Shape, Strategy,
    SymSlice, kernel,
};

fn simulate<T: Send + 'static>(seed: u64, test: fn(&Job) -> Result<T, Error>) -> T {
    simulate_with((Setting::SEED, seed.to_string()), test)
}

fn in_lock_step<T: Send + 'static>(test: fn(&Job) -> Result<T, Error>) -> T {
    simulate_with((Setting::SIM_LOCK_STEP, " On".to_owned()), test)
}

fn simulate_with<T: Send + 'static>(
    setting: (Setting, String),
    test: fn(&Job) -> Result<T, Error>,
) -> T {
    static ONE_JOB: Mutex<()> = Mutex::new(());
    let _alone = ONE_JOB.lock().unwrap_or_else(PoisonError::into_inner);
    let settings = [(Setting::DEVICE, "sim".to_owned()), setting];
    let (sender, result) = mpsc::channel();
    thread::spawn(move || {
        sender
            .send(Config::from_env_with(&settings).unwrap().run(test).unwrap())
            .is_ok()
    });
    result
        .recv_timeout(Duration::from_secs(60))
        .expect("the test to pass in time")
}

#[kernel]
fn masks(shmem: Ctx, seen: SymSlice<u64>) {
    let keep = |slot: usize, block: Block| shmem.local(seen).set(slot, block.mask().0);
    match shmem.thread_index() % 2 {
        0 => keep(0, Block::new(&shmem)),
        _ => keep(1, Block::new(&shmem)),
    }
    for _ in 0..shmem.thread_index() {
        keep(2, Block::new(&shmem));
    }
    keep(3, Block::new(&shmem));
}

#[test]
fn lanes_diverge_and_reconverge() {
    let seen = |job: &Job| {
        let seen = job.alloc_zeroed(4)?;
        job.load(Kernels::CPU_ONLY)?
            .run(Shape::new(1, 8), masks(seen.all()))?;
        job.read(seen.all())
    };
    assert_eq!(simulate(0, seen), [0x55, 0xaa, 0x80, 0xff]);
    assert_eq!(in_lock_step(seen), [0x55, 0xaa, 0x80, 0xff]);
}

#[kernel]
fn race(shmem: Ctx, tickets: SymSlice<u32>) {
    let ticket = Block::new(&shmem).fetch_incr(tickets.at(0));
    shmem.local(tickets).set(1 + shmem.grid().rank(), ticket);
}

#[test]
fn a_seed_repeats_its_schedule_and_others_differ() {
    let order = |seed| {
        simulate(seed, |job| {
            let tickets = job.alloc_zeroed(1 + 4 * 100)?;
            job.load(Kernels::CPU_ONLY)?
                .run(Shape::new(4, 100), race(tickets.all()))?;
            job.read(tickets.slice(1..))
        })
    };
    assert_eq!(order(0), Vec::from_iter(0..400));
    assert_eq!(order(7), order(7));
    assert_ne!(order(7), order(8));
}

#[kernel]
fn relay(shmem: Ctx, turn: SymSlice<usize>) {
    let from_the_end = shmem.grid().size() - 1 - shmem.grid().rank();
    shmem.wait_until(turn.at(0), Cmp::Eq, from_the_end);
    shmem.inc(turn.at(0), 0);
}

#[test]
fn lanes_and_workgroups_can_wait_for_later_ones() {
    let turn = simulate(0, |job| {
        let turn = job.alloc_zeroed(1)?;
        job.load(Kernels::CPU_ONLY)?
            .run(Shape::new(5, 40), relay(turn.all()))?;
        job.read(turn.all())
    });
    assert_eq!(turn, [200]);
}

#[kernel]
fn mismatch(shmem: Ctx) {
    let block = Block::new(&shmem);
    if shmem.thread_index() == 0 {
        shmem.workgroup().sync_threads()
    } else {
        block.sync()
    }
}

#[test]
fn a_deadlock_within_a_wave_is_an_error() {
    let error = simulate(0, |job| {
        Ok(job
            .load(Kernels::CPU_ONLY)?
            .run(Shape::new(1, 2), mismatch())
            .unwrap_err())
    });
    assert!(
        error
            .to_string()
            .contains("deadlock in workgroup 0, wave 0"),
        "{error}"
    );
}

#[kernel]
fn polls_plainly(shmem: Ctx, flag: SymSlice<u32>) {
    match shmem.thread_index() {
        0 => while shmem.local(flag).get(0) == 0 {},
        32 => shmem.local(flag).set(0, 1),
        _ => {}
    }
}

#[test]
fn a_lane_that_polls_plain_memory_lets_others_run() {
    let flag = simulate(0, |job| {
        let flag = job.alloc_zeroed(1)?;
        job.load(Kernels::CPU_ONLY)?
            .run(Shape::new(1, 33), polls_plainly(flag.all()))?;
        job.read(flag.all())
    });
    assert_eq!(flag, [1]);
}

/// How lane 0 waits for a flag that lane 1 sets.
#[derive(Clone, Copy, Debug, KernelArg)]
#[repr(u32)]
enum Polling {
    Wait,
    Test,
    Fetch,
    Read,
    /// Lane 1 enters the same wait, which it could leave at once.
    SharedWait,
}

/// Lane 1 sets the flag before the polling in the source, or else after it. The second wave gives
/// the first some turns, notes whether the flag is set, and then sets it.
#[kernel]
fn depends_on_a_lane(shmem: Ctx, polling: Polling, sets_first: u32, cells: SymSlice<u32>) {
    let (flag, plain, lane) = (cells.at(0), shmem.local(cells), shmem.thread_index());
    if lane == 32 {
        let was_set = (0..20).any(|_| shmem.test(flag, Cmp::Eq, 1));
        plain.set(1, was_set.into());
    }
    if lane == 32 || (lane == 1 && sets_first == 1) {
        shmem.set(flag, 1, 0);
    }
    match (polling, lane) {
        (Polling::SharedWait, 0 | 1) => drop(shmem.wait_until(flag, Cmp::Ge, 1 - lane as u32)),
        (_, 1..) => {}
        (Polling::Wait, _) => drop(shmem.wait_until(flag, Cmp::Eq, 1)),
        (Polling::Test, _) => while !shmem.test(flag, Cmp::Eq, 1) {},
        (Polling::Fetch, _) => while shmem.fetch(flag, 0) == 0 {},
        (Polling::Read, _) => while plain.get(0) == 0 {},
    }
    if lane == 1 {
        shmem.set(flag, 1, 0);
    }
}

#[test]
fn only_in_lock_step_does_a_lane_starve_the_one_that_it_waits_for() {
    fn progress(job: &Job) -> Result<[[bool; 5]; 2], Error> {
        use Polling::*;
        let module = job.load(Kernels::CPU_ONLY)?;
        Ok([0, 1].map(|sets_first| {
            [Wait, Test, Fetch, Read, SharedWait].map(|polling| {
                let cells = job.alloc_zeroed(2).unwrap();
                let call = depends_on_a_lane(polling, sets_first, cells.all());
                module.run(Shape::new(1, 33), call).unwrap();
                job.read(cells.all()).unwrap()[1] == 1
            })
        }))
    }
    assert_eq!(simulate(0, progress), [[true; 5]; 2]);
    assert_eq!(in_lock_step(progress), [[false; 5], [true; 5]]);
}

#[kernel]
fn count_under_locks(shmem: Ctx, locks: SymSlice<Lock>, counts: SymSlice<u32>) {
    let which = shmem.thread_index() % 3;
    if which < locks.len() {
        let count = counts.at(which);
        let before = shmem.with_lock(locks.at(which), || {
            let before = shmem.g(count, 0);
            shmem.p(count, before + 1, 0);
            before
        });
        shmem.add(counts.at(2), before, 0);
    }
}

#[test]
fn lanes_in_lock_step_take_turns_with_a_lock() {
    let counts = in_lock_step(|job| {
        let (locks, counts) = (job.alloc_zeroed(2)?, job.alloc_zeroed(3)?);
        let call = count_under_locks(locks.all(), counts.all());
        job.load(Kernels::CPU_ONLY)?.run(Shape::new(2, 75), call)?;
        job.read(counts.all())
    });
    assert_eq!(counts, [50, 50, 2 * (0..50).sum::<u32>()]);
}
