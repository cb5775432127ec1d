//! What the simulator promises beyond the conformance suite. Each test is a job of one PE.

use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;
use std::time::Duration;

use rushmem::{
    Block, Cmp, Config, Ctx, Error, Job, Kernels, Setting, Shape, Strategy, SymSlice, kernel,
};

fn simulate<T: Send + 'static>(seed: u64, test: fn(&Job) -> Result<T, Error>) -> T {
    static ONE_JOB: Mutex<()> = Mutex::new(());
    let _alone = ONE_JOB.lock().unwrap_or_else(PoisonError::into_inner);
    let settings = [
        (Setting::DEVICE, "sim".to_owned()),
        (Setting::SIM_SEED, seed.to_string()),
    ];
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
    let seen = simulate(0, |job| {
        let seen = job.alloc_zeroed(4)?;
        job.load(Kernels::CPU_ONLY)?
            .run(Shape::new(1, 8), masks(seen.all()))?;
        job.read(seen.all())
    });
    assert_eq!(seen, [0x55, 0xaa, 0x80, 0xff]);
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
