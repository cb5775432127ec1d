//! The symmetric heap.

use std::thread;
use std::time::Duration;

use rushmem::{Cmp, Config, Error, Job, Shape, SymBuf, SymSlice};
use rushmem_conformance_kernels::atomics::{Attempt, Kind, Type, Variant, contend};

use crate::case::{Fixture, Outcome, Problem, expect, expect_each, expect_refusal};

/// Writes this PE's number to the next PE's `object`, and checks what the previous one wrote here.
/// It can only pass if the object is at the same place on all.
fn exchange(job: &Job, object: SymSlice<u32>) -> Result<Outcome, Error> {
    let (me, pes) = (job.my_pe(), job.n_pes());
    job.put(object, &vec![me + 1; object.len()], (me + 1) % pes)?;
    job.barrier_all()?;
    let arrived = job.read(object)?;
    job.barrier_all()?;
    Ok(expect_each(
        "what the previous PE put",
        &vec![(me + pes - 1) % pes + 1; object.len()],
        &arrived,
    ))
}

pub(super) fn contents(fixture: &Fixture) -> Outcome {
    let (job, mut found) = (fixture.job, Vec::new());
    let mut kept = Vec::new();
    for (len, alignment) in [(1, 1), (0, 8), (33, 256), (1000, 4096), (5, 2 << 20)] {
        let buffer = job.alloc_aligned::<u32>(len, alignment)?;
        found.push(expect(
            "an address modulo its alignment",
            0,
            job.as_ptr(buffer.all()) as usize % alignment,
        ));
        found.push(exchange(job, buffer.all())?);
        job.write(buffer.all(), &vec![len as u32; len])?;
        kept.push(buffer);
    }
    for len in [1000, 20 << 20] {
        let used = job.alloc::<u32>(len)?;
        for end in [used.slice(..500), used.slice(len - 500..)] {
            job.write(end, &[7; 500])?;
        }
        job.free(used)?;
        let zeroed = job.alloc_zeroed::<u32>(len)?;
        for end in [zeroed.slice(..500), zeroed.slice(len - 500..)] {
            found.push(expect_each(
                "zeroed memory that was used before",
                &[0; 500],
                &job.read(end)?,
            ));
        }
    }
    let values: Vec<u32> = (0..300).map(|i| i * 7 + job.my_pe()).collect();
    let mut resized = job.alloc_from(&values)?;
    for (len, remaining) in [(100_000, 300), (120, 120), (0, 0), (9, 0)] {
        job.realloc(&mut resized, len)?;
        found.push(expect("the length after realloc", len, resized.len()));
        found.push(expect_each(
            "what realloc kept",
            &values[..remaining],
            &job.read(resized.slice(..remaining))?,
        ));
    }
    for buffer in kept {
        found.push(expect_each(
            "an earlier allocation",
            &vec![buffer.len() as u32; buffer.len()],
            &job.read(buffer.all())?,
        ));
        job.free(buffer)?;
    }
    found.into_iter().collect()
}

pub(super) fn refusals(fixture: &Fixture) -> Outcome {
    let job = fixture.job;
    let (last, mut buffer) = (job.n_pes() - 1, job.alloc_from(&[5_u32; 10])?);
    let mut found = vec![
        expect_refusal("a petabyte", "cannot allocate", job.alloc::<u8>(1 << 50)),
        expect_refusal(
            "more bytes than there are numbers",
            "cannot allocate",
            job.alloc_zeroed::<u64>(usize::MAX),
        ),
        expect_refusal(
            "an alignment of 3",
            "power of two",
            job.alloc_aligned::<u8>(8, 3),
        ),
        expect_refusal(
            "growing to a petabyte",
            "cannot allocate",
            job.realloc(&mut buffer, 1 << 48),
        ),
    ];
    if last > 0 {
        let (len, names) = (
            if job.my_pe() == last { 200 } else { 100 },
            format!("PE 0 has 100 and PE {last} has 200"),
        );
        found.push(expect_refusal(
            "unequal sizes",
            &names,
            job.alloc::<u8>(len),
        ));
        found.push(expect_refusal(
            "unequal zeroed sizes",
            &names,
            job.alloc_zeroed::<u8>(len),
        ));
    }
    found.push(expect_each(
        "a buffer that could not grow",
        &[5; 10],
        &job.read(buffer.all())?,
    ));
    found.push(exchange(job, job.alloc(100)?.all())?);
    found.into_iter().collect()
}

pub(super) fn drop_order(fixture: &Fixture) -> Outcome {
    let (job, is_odd) = (fixture.job, fixture.job.my_pe() % 2 == 1);
    let mut found = Vec::new();
    let mut offsets = Vec::new();
    for _ in 0..3 {
        let mut pair = [job.alloc::<u32>(5000)?, job.alloc(70)?];
        offsets.push(pair[0].all().offset());
        if is_odd {
            pair.reverse();
        }
        let [first, second] = pair;
        drop(first);
        // Each of the two is now dropped on some PEs only, and must not be reused.
        job.write(second.all(), &[9; 70])?;
        found.push(exchange(job, job.alloc(70)?.all())?);
        found.push(expect_each(
            "a buffer that others have dropped",
            &[9; 70],
            &job.read(second.slice(..70))?,
        ));
    }
    found.push(expect(
        "the offset of a new buffer after all were dropped",
        offsets[1],
        offsets[2],
    ));
    found.into_iter().collect()
}

pub(super) fn growth(config: &Config) -> Outcome {
    const INITIAL: usize = 3_250_586;
    let found = config.clone().initial_heap(INITIAL).run(|job| {
        let whole = job.alloc::<u8>(INITIAL)?;
        let (end, address) = (whole.slice(INITIAL - 42..).cast(), job.as_ptr(whole.all()));
        let mut found = vec![exchange(job, end)?];
        let before = job.read(end)?;
        let mut kept = Vec::new();
        for len in [1 << 18, 3 << 20, 1, 40 << 20] {
            let buffer = job.alloc::<u32>(len)?;
            found.push(exchange(job, buffer.slice(len.saturating_sub(64)..))?);
            kept.push(buffer);
        }
        // One transfer across the place where the heap first grew.
        found.push(exchange(job, kept[1].slice(..1 << 19))?);
        found.push(expect(
            "the first buffer's address",
            address,
            job.as_ptr(whole.all()),
        ));
        found.push(expect_each("the first buffer", &before, &job.read(end)?));
        Ok::<_, Error>(found)
    })?;
    found.into_iter().collect()
}

pub(super) fn beyond_4_gib(config: &Config) -> Outcome {
    config.run(|job| {
        let heap = match job.alloc_zeroed::<u64>((5 << 30) / 8) {
            Err(error @ Error::OutOfMemory { .. }) => {
                return Ok(Err(Problem::Skip(error.to_string())));
            }
            other => other?,
        };
        let fixture = Fixture::new(job, config)?;
        let at = |bytes: usize| heap.slice(bytes / 8..bytes / 8 + 2);
        let add = job.alloc_from(&[Attempt {
            cell: 1,
            value: 1,
            compare: 0,
            old: 0,
        }])?;
        let variant = Variant {
            kind: Kind::Add,
            cell_type: Type::U64,
            nonblocking: false,
        };
        let far = [(1 << 31) + 8, (1 << 32) + 8];
        for bytes in far {
            job.put(at(bytes), &[bytes as u64], fixture.neighbours().1)?;
            fixture
                .module
                .run(Shape::new(1, 1), contend(variant, at(bytes), add.all()))?;
        }
        job.barrier_all()?;
        let added = if job.my_pe() == 0 {
            job.n_pes().into()
        } else {
            0
        };
        let mut found = vec![expect(
            "the words at offset 8",
            vec![0, 0],
            job.read(at(8))?,
        )];
        for bytes in far {
            found.push(expect(
                format_args!("the words at offset {bytes}"),
                vec![bytes as u64, added],
                job.read(at(bytes))?,
            ));
            found.push(expect(
                "the next PE's",
                bytes as u64,
                job.get(at(bytes), fixture.neighbours().1)?[0],
            ));
        }
        Ok::<_, Error>(found.into_iter().collect())
    })?
}

/// A drop neither waits for a stream, nor frees what a stream or a graph may still write.
pub(super) fn drops_in_flight(fixture: &Fixture) -> Outcome {
    let (job, me) = (fixture.job, fixture.job.my_pe());
    let (sevens, flags) = (job.alloc_from(&[7_u64; 4])?, job.alloc_zeroed::<u64>(2)?);
    let (stream, source) = (job.create_stream()?, sevens.all());

    let moved = job.alloc::<u64>(4)?;
    let graph = stream.capture(move |stream| stream.put(moved.all(), source, me))?;
    let bystanders = [job.alloc_zeroed::<u64>(4)?, job.alloc_zeroed(4)?];
    graph.launch()?;
    stream.synchronize()?;

    // Queueing is the same as running on some devices, so another thread does it.
    let later = thread::scope(|scope| {
        let waiter = scope.spawn(|| stream.wait_until(flags.at(0), Cmp::Ne, 0));
        thread::sleep(Duration::from_millis(20));
        drop(job.alloc::<u64>(4)?);
        let later = job.alloc_zeroed::<u64>(4)?;
        job.write(flags.all(), &[1])?;
        waiter
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            .map(|()| later)
    })?;
    stream.synchronize()?;
    let untouched = |buffer: &SymBuf<u64>| {
        expect_each("an unrelated buffer", &[0; 4], &job.read(buffer.all())?)
    };
    bystanders.iter().chain([&later]).try_for_each(untouched)
}
