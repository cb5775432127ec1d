//! What only a host program can do: threads, sleep, children, and calls on a whole stream.

use std::process::Command;
use std::thread;
use std::time::Duration;

use rushmem::{Cmp, CtxOptions, Error, Shape, Signal, Sum};
use rushmem_conformance_kernels::atomics::{Attempt, Kind, Type, Variant, contend};

use crate::case::{Fixture, Outcome, Problem, expect, expect_each, expect_refusal};

const THREADS: usize = 4;

/// Runs `work(index)` on each of `THREADS` threads.
fn in_threads<T: Send>(work: impl Fn(usize) -> Result<T, Error> + Sync) -> Result<Vec<T>, Error> {
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS)
            .map(|index| {
                let work = &work;
                scope.spawn(move || work(index))
            })
            .collect();
        threads
            .into_iter()
            .map(|thread| {
                thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    })
}

pub(super) fn copies(fixture: &Fixture) -> Outcome {
    let (job, (previous, next)) = (fixture.job, fixture.neighbours());
    let (buffer, values) = (job.alloc_zeroed::<u16>(1001)?, |pe: u32| {
        (0..999).map(|i| i * 3 + pe as u16).collect::<Vec<_>>()
    });
    job.put(buffer.slice(1..), &values(job.my_pe()), next)?;
    let returned = job.get(buffer.slice(1..1000), next)?;
    job.barrier_all()?;
    expect_each("a put, read back at once", &values(job.my_pe()), &returned)?;
    expect_each(
        "the previous PE's put",
        &[&[0], &values(previous)[..], &[0]].concat(),
        &job.read(buffer.all())?,
    )?;
    let uneven = job
        .stream()
        .alltoall(job.world(), buffer.slice(500..), buffer.slice(..1));
    if job.n_pes() > 1 {
        expect_refusal(
            "an all-to-all that would cut an element",
            "not a multiple",
            uneven,
        )?;
    }
    expect_refusal(
        "a get from no PE",
        "out of range",
        job.get(buffer.all(), job.n_pes()),
    )?;
    expect_refusal(
        "too long a put",
        "too short",
        job.put(buffer.slice(..5), &values(0), next),
    )?;
    expect_refusal(
        "a stream's put to no PE",
        "out of range",
        job.stream().put(buffer.all(), buffer.all(), job.n_pes()),
    )?;
    expect_refusal(
        "a stream's too long get",
        "too short",
        job.stream().get(buffer.slice(..5), buffer.all(), next),
    )
}

/// PE 0 works on the last PE, which only looks at its own memory between naps. A transport that
/// needs either PE's calls never finishes.
pub(super) fn sleeping_target(fixture: &Fixture) -> Outcome {
    let job = fixture.job;
    let (words, last) = (job.alloc_from(&[7_u64, 0, 0, 0])?, job.n_pes() - 1);
    let nap_until = |word: usize| {
        while job.read(words.slice(word..=word))? == [0] {
            thread::sleep(Duration::from_millis(5));
        }
        Ok::<_, Error>(())
    };
    // Where the host can, it issues a put and leaves it to finish by itself.
    let raise = |word: usize, pe: u32| match job.ctx() {
        Ok(shmem) => {
            shmem.p(words.at(word), 1, pe);
            Ok(())
        }
        Err(_) => job.put(words.slice(word..), &[1], pe),
    };
    let mut fetched = 7;
    if job.my_pe() == 0 {
        fetched = job.get(words.slice(..1), last)?[0];
        job.blocking().signal(words.at(1), Signal::Add(5), last)?;
        raise(2, last)?;
    }
    if job.my_pe() == last {
        nap_until(2)?;
        raise(3, 0)?;
    }
    if job.my_pe() == 0 {
        nap_until(3)?;
    }
    job.barrier_all()?;
    expect("a get from the sleeping PE", 7, fetched)?;
    expect(
        "an atomic on the sleeping PE",
        vec![5],
        job.get(words.slice(1..2), last)?,
    )
}

pub(super) fn threads(fixture: &Fixture) -> Outcome {
    const EACH: usize = 10_000;
    let (job, counter) = (fixture.job, fixture.job.alloc_zeroed::<u64>(1)?);
    if job.device().has_host_heap() {
        // Alive across the barrier below.
        let idle = job.ctx()?.create_ctx(CtxOptions::empty());
        in_threads(|_| {
            let own = job
                .ctx()?
                .create_ctx(CtxOptions::PRIVATE)
                .map_err(|error| Error::Invalid(error.to_string()))?;
            (0..EACH).for_each(|_| _ = own.fetch_add(counter.at(0), 1, 0));
            own.destroy();
            Ok(())
        })?;
        job.ctx()?.barrier_all();
        idle.into_iter().for_each(|idle| idle.destroy());
    } else {
        let attempts = job.alloc_from(&vec![
            Attempt {
                cell: 0,
                value: 1,
                compare: 0,
                old: 0
            };
            THREADS * EACH
        ])?;
        let variant = Variant {
            kind: Kind::FetchAdd,
            cell_type: Type::U64,
            nonblocking: false,
        };
        in_threads(|index| {
            let (stream, call) = (
                job.create_stream()?,
                contend(variant, counter.all(), attempts.all().part(index, EACH)),
            );
            stream.launch(&fixture.module, Shape::new(1, 1), call)?;
            stream.synchronize()
        })?;
        job.barrier_all()?;
    }
    expect(
        "the counter",
        vec![(job.n_pes() as usize * THREADS * EACH) as u64],
        job.get(counter.all(), 0)?,
    )
}

/// Each thread has a parent team of its own, as the standard requires.
pub(super) fn concurrent_teams(fixture: &Fixture) -> Outcome {
    const ROUNDS: u32 = 5;
    let (job, pes) = (fixture.job, fixture.job.n_pes());
    let copy_of = |parent| Ok::<_, Error>(job.split_strided(parent, 0, 1, pes)?.unwrap_or(parent));
    let parents = (0..THREADS)
        .map(|_| copy_of(job.world()))
        .collect::<Result<Vec<_>, _>>()?;
    let (ones, sums) = (
        job.alloc_from(&[1_u32, 2, 3, 4])?,
        job.alloc_zeroed::<u32>(THREADS * ROUNDS as usize)?,
    );
    in_threads(|index| {
        for round in 0..ROUNDS as usize {
            let (team, stream) = (copy_of(parents[index])?, job.create_stream()?);
            stream.reduce(
                team,
                Sum,
                sums.all().part(round * THREADS + index, 1),
                ones.all().part(index, 1),
            )?;
            stream.synchronize()?;
            job.destroy_team(team)?;
        }
        job.destroy_team(parents[index])
    })?;
    expect_each(
        "the sums",
        &[1, 2, 3, 4].map(|one| one * pes).repeat(ROUNDS as usize),
        &job.read(sums.all())?,
    )
}

pub(super) fn replay(fixture: &Fixture) -> Outcome {
    const LAUNCHES: u32 = 5;
    let job = fixture.job;
    let (values, count) = (
        job.alloc_from(&vec![1_u32; 30_001])?,
        job.alloc_zeroed::<u64>(1)?,
    );
    let (small, large, stream) = (values.slice(..1), values.slice(1..), job.create_stream()?);
    let graph = stream.capture(|stream| {
        stream.signal(count.at(0), Signal::Add(1), fixture.neighbours().1)?;
        stream.reduce(job.world(), Sum, small, small)?;
        stream.reduce(job.world(), Sum, large, large)
    })?;
    job.barrier_all()?;
    let untouched = job.read(count.all())?;
    job.barrier_all()?;
    (0..LAUNCHES).try_for_each(|_| graph.launch())?;
    stream.wait_until(count.at(0), Cmp::Eq, LAUNCHES.into())?;
    stream.synchronize()?;
    expect("a signal that was only captured", vec![0], untouched)?;
    expect_each(
        "the repeated sums",
        &vec![job.n_pes().wrapping_pow(LAUNCHES); values.len()],
        &job.read(values.all())?,
    )
}

pub(super) fn children(fixture: &Fixture) -> Outcome {
    let (job, (previous, next)) = (fixture.job, fixture.neighbours());
    let words = job.alloc_from(&[11_u64, 0])?;
    let word = job.as_ptr(words.all());
    // SAFETY: the child makes only system calls, which is all that it may after a fork. The one
    // that writes to the heap fails cleanly if the child has none.
    let forked = unsafe {
        match libc::fork() {
            0 => {
                libc::getrandom(word.cast(), 8, 0);
                libc::_exit(0)
            }
            child => child > 0 && libc::waitpid(child, std::ptr::null_mut(), 0) == child,
        }
    };
    let spawned = Command::new("sh").args(["-c", "exit 0"]).status();
    job.put(words.slice(1..), &[job.my_pe().into()], next)?;
    job.barrier_all()?;
    if !forked || !spawned?.success() {
        return Err(Problem::Wrong(
            "a child process could not be started".to_owned(),
        ));
    }
    expect(
        "the word that a child wrote to, and a later put",
        vec![11, previous.into()],
        job.read(words.all())?,
    )
}
