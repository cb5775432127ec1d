//! `load SECONDS` keeps a job of three PEs busy with all kinds of operations, and checks each result.
//! Every PE then prints `verified`, its rounds, and its resident KiB after a third of the time and
//! at the end.

use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs};

use fastrand::Rng;
use rushmem::{Cmp, CtxOptions, Error, Job, Launcher, Lock, Signal, Sum};

fn main() -> ExitCode {
    let seconds = env::args().nth(1).unwrap().parse().unwrap();
    let outcome = match rushmem::launched() {
        true => rushmem::run(|job| work(job, Duration::from_secs_f32(seconds))).map(|()| 0),
        false => Launcher::this_program(3)
            .and_then(|launcher| launcher.run(|failure| eprintln!("launcher: {failure}")))
            .map(|outcome| outcome.status),
    };
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("error: {error}");
        1
    }))
}

fn work(job: &Job, duration: Duration) -> Result<(), Error> {
    let (start, mut rounds, mut early) = (Instant::now(), 0, None);
    loop {
        rounds += 1;
        round(job, rounds)?;
        let elapsed = job.gather(&start.elapsed())?[0];
        if elapsed >= duration / 3 {
            early.get_or_insert_with(resident_kib);
        }
        if elapsed >= duration {
            println!("verified {rounds} {} {}", early.unwrap(), resident_kib());
            return Ok(());
        }
    }
}

fn resident_kib() -> u64 {
    let pages = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    pages
        .split(' ')
        .nth(1)
        .map_or(0, |it| it.parse::<u64>().unwrap() * 4)
}

fn round(job: &Job, number: u64) -> Result<(), Error> {
    let (me, pes) = (job.my_pe(), job.n_pes());
    let (next, previous) = ((me + 1) % pes, (me + pes - 1) % pes);
    let len = Rng::with_seed(number).usize(1..=8 << (number % 13));
    let words_of = |pe: u32| {
        let mut rng = Rng::with_seed(number << 8 | u64::from(pe));
        Vec::from_iter((0..len).map(|_| rng.u64(..)))
    };
    let (own, inbox) = (job.alloc_from(&words_of(me))?, job.alloc::<u64>(len)?);
    let arrived = job.alloc_zeroed::<u64>(1)?;

    let stream = job.stream();
    stream.put_signal(inbox.all(), own.all(), arrived.at(0), Signal::Add(1), next)?;
    stream.wait_until(arrived.at(0), Cmp::Eq, 1)?;
    assert!(
        job.read(inbox.all())? == words_of(previous),
        "wrong data from a put"
    );
    assert!(
        job.get(own.all(), next)? == words_of(next),
        "wrong data from a get"
    );
    if job.device().has_host_heap() {
        count_from_the_host(job)?;
    }

    let backwards = job.split_strided(job.world(), pes - 1, -1, pes)?.unwrap();
    stream.reduce(backwards, Sum, inbox.all(), own.all())?;
    let checksum = |words: Vec<u64>| words.into_iter().fold(0, u64::wrapping_add);
    let expected = checksum((0..pes).map(words_of).map(checksum).collect());
    assert_eq!(checksum(job.read(inbox.all())?), expected, "wrong sum");
    job.destroy_team(backwards)?;
    job.free(own)
}

fn count_from_the_host(job: &Job) -> Result<(), Error> {
    let (cells, lock) = (job.alloc_zeroed::<u64>(2)?, job.alloc_zeroed::<Lock>(1)?);
    let (shmem, counter, guarded) = (job.ctx()?, cells.at(0), cells.at(1));
    let context = shmem.create_ctx(CtxOptions::empty()).unwrap();
    (0..50).for_each(|_| context.inc(counter, 0));
    context.destroy();
    shmem.with_lock(lock.at(0), || shmem.p(guarded, shmem.g(guarded, 0) + 50, 0));
    shmem.barrier_all();
    let totals = [counter, guarded].map(|cell| shmem.fetch(cell, 0));
    assert_eq!(totals, [50 * u64::from(job.n_pes()); 2], "wrong totals");
    Ok(())
}
