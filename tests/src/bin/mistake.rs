//! `mistake NAME [mended]` runs a job of three PEs that is wrong in the way of that name, or else
//! the same job without the mistake.

use std::process::ExitCode;
use std::time::Duration;
use std::{env, thread};

use rushmem::{Cmp, CtxOptions, Error, Job, Launcher, Lock, Max, Shape, Signal, Sum, Watch};
use rushmem_test_kernels::races::{Race, race};

fn main() -> Result<ExitCode, Error> {
    let name = env::args().nth(1).unwrap_or_default();
    if !rushmem::launched() {
        let outcome = Launcher::this_program(3)?.run(|failure| eprintln!("launcher: {failure}"))?;
        return Ok(outcome.status.into());
    }
    let is_mended = env::args().nth(2).is_some();
    let plays = [ordering, buffers, collectives, allocations, waits, kernels];
    rushmem::run(|job| {
        plays
            .iter()
            .try_for_each(|play| play(job, &name, is_mended))
    })?;
    Ok(ExitCode::SUCCESS)
}

fn ordering(job: &Job, name: &str, is_mended: bool) -> Result<(), Error> {
    let (data, flags) = (job.alloc_zeroed::<u64>(4)?, job.alloc_zeroed::<u64>(2)?);
    let lock = job.alloc_zeroed::<Lock>(1)?;
    let (shmem, flag, mut copy) = (job.ctx()?, flags.at(0), [0; 4]);
    let acknowledged = flags.at(1);
    let mend = |remedy: &dyn Fn()| is_mended.then(remedy).unwrap_or_default();
    let (fence, quiet) = (|| mend(&|| shmem.fence()), || mend(&|| shmem.quiet()));
    let put = |value, pe| shmem.put(data.all(), &[value; 4], pe);
    let await_flag = || _ = shmem.wait_until(flag, Cmp::Ne, 0);
    let load = || _ = shmem.local(data.all()).get(2);
    match (name, job.my_pe()) {
        ("no-fence", 0) => {
            put(1, 1);
            fence();
            shmem.p(flag, 1, 1);
        }
        ("other-context", 0) => {
            let other = shmem.create_ctx(CtxOptions::empty()).unwrap();
            put(1, 1);
            shmem.fence();
            quiet();
            other.set(flag, 1, 1);
            other.destroy();
        }
        ("beside-a-signal", 0) => {
            shmem.p(data.at(2), 1, 1);
            fence();
            shmem.put_signal(data.slice(..2), &[1, 1], flag, Signal::Set(1), 1);
        }
        ("no-fence" | "other-context" | "beside-a-signal", 1) => {
            await_flag();
            load();
        }
        ("last-word", 0) => put(1, 1),
        ("last-word", 1) => {
            shmem.wait_until(data.at(3), Cmp::Eq, 1);
            mend(&|| shmem.wait_all(Watch::new(data.all(), Cmp::Eq, 1)));
            load();
        }
        ("second-signal", 0) => {
            shmem.put_signal(data.slice(..2), &[1, 1], flag, Signal::Add(1), 1);
            while shmem.fetch(acknowledged, 0) == 0 {}
            shmem.put_signal(data.slice(2..), &[1, 1], flag, Signal::Add(1), 1);
            if !is_mended {
                shmem.p(data.at(0), 2, 1);
            }
        }
        ("second-signal", 1) => {
            while shmem.test(flag, Cmp::Eq, 0) {}
            shmem.set(acknowledged, 1, 0);
        }
        ("second-signal", 2) => {
            while shmem.fetch(flag, 1) < 2 {}
            shmem.get(&mut copy, data.all(), 1);
        }
        ("third-pe", 0) => {
            put(1, 2);
            shmem.fence();
            quiet();
            shmem.set(flag, 1, 1);
        }
        ("third-pe", 1) => {
            await_flag();
            shmem.get(&mut copy, data.all(), 2);
        }
        ("unfenced-store", 0) => {
            shmem.local(data.all()).set(0, 1);
            fence();
            shmem.set(flag, 1, 1);
        }
        ("unfenced-store", 1) => {
            await_flag();
            shmem.get(&mut copy, data.all(), 0);
        }
        ("two-puts", 0) => {
            put(1, 1);
            fence();
            put(2, 1);
        }
        ("put-then-get", 0) => {
            shmem.p(data.at(0), 1, 1);
            shmem.fence();
            // A fetch is behind the fence, and so its return shows that the put has arrived.
            mend(&|| _ = shmem.fetch(flag, 1));
            shmem.g(data.at(0), 1);
        }
        ("two-writers", me @ (0 | 1)) => put(if is_mended { 0 } else { me.into() }, 2),
        ("no-barrier" | "sync-for-barrier", me) => {
            put(1, (me + 1) % 3);
            if name == "sync-for-barrier" {
                shmem.sync(shmem.world());
            }
            mend(&|| shmem.barrier_all());
            load();
        }
        ("late-reset", me) => {
            shmem.local(data.all()).set(0, 0);
            mend(&|| shmem.barrier_all());
            shmem.inc(data.at(0), (me + 1) % 3);
        }
        ("no-lock", me) => {
            mend(&|| shmem.lock(lock.at(0)));
            shmem.p(data.at(0), shmem.g(data.at(0), 0) + u64::from(me) + 1, 0);
            mend(&|| shmem.unlock(lock.at(0)));
        }
        ("on-a-stream", me) => {
            job.stream()
                .put(data.slice(..2), data.slice(2..), (me + 1) % 3)?;
            mend(&|| job.barrier_all().unwrap());
            job.read(data.all())?;
        }
        _ => {}
    }
    Ok(())
}

fn buffers(job: &Job, name: &str, is_mended: bool) -> Result<(), Error> {
    let (near, far) = (job.alloc_zeroed::<u64>(4)?, job.alloc_zeroed::<u64>(4)?);
    let (shmem, near, far) = (job.ctx()?, near.all(), far.all());
    let quiet = || is_mended.then(|| shmem.quiet());
    match (name, job.my_pe()) {
        ("source-changed", 0) => {
            shmem.put_nbi(far, near, 1);
            quiet();
            shmem.local(near).set(1, 5);
        }
        ("dest-read", 0) => {
            shmem.get_nbi(near, far, 1);
            shmem.fence();
            quiet();
            shmem.local(near).get(1);
        }
        ("dest-sent", 0) => {
            shmem.get_nbi(near, far, 1);
            quiet();
            shmem.put(far, near, 2);
        }
        _ => {}
    }
    Ok(())
}

fn collectives(job: &Job, name: &str, is_mended: bool) -> Result<(), Error> {
    let (dest, source) = (job.alloc_zeroed::<u32>(6)?, job.alloc_zeroed::<u32>(2)?);
    let (shmem, world, dest, source) = (job.ctx()?, job.world(), dest.all(), source.all());
    let strays = !is_mended && job.my_pe() == 2;
    match name {
        "kind" if strays => shmem.barrier_all(),
        "kind" => shmem.fcollect(world, dest, source),
        "root" => shmem.broadcast(world, dest, source, strays.into()),
        "count" => shmem.reduce(world, Sum, dest, source.slice(usize::from(strays)..)),
        "operation" if strays => shmem.reduce(world, Max, dest, source),
        "operation" => job.blocking().reduce(world, Sum, dest, source)?,
        "team" => {
            let twin = job.split_strided(world, 0, 1, 3)?.filter(|_| strays);
            shmem.barrier(twin.unwrap_or(world));
        }
        "source-not-ready" => {
            shmem.put(source, &[1, 2], (job.my_pe() + 1) % 3);
            is_mended.then(|| shmem.barrier_all());
            shmem.reduce(world, Sum, dest, source);
        }
        _ => {}
    }
    Ok(())
}

fn allocations(job: &Job, name: &str, is_mended: bool) -> Result<(), Error> {
    let (mut first, _next) = (job.alloc_zeroed::<u64>(16)?, job.alloc_zeroed::<u64>(16)?);
    let (shmem, start) = (job.ctx()?, job.as_ptr(first.all()));
    let cell = |index| shmem.symmetric(start.wrapping_add(index), 1).at(0);
    match name {
        "past-the-end" => shmem.inc(cell(16 - usize::from(is_mended)), 1),
        "after-realloc" => {
            job.realloc(&mut first, if is_mended { 16 } else { 100 })?;
            shmem.inc(if is_mended { first.at(0) } else { cell(0) }, 1);
        }
        "after-free" if is_mended => shmem.inc(cell(0), 1),
        "after-free" => {
            job.free(first)?;
            shmem.inc(cell(0), 1);
        }
        _ => {}
    }
    Ok(())
}

fn waits(job: &Job, name: &str, is_mended: bool) -> Result<(), Error> {
    let (flag, locks) = (job.alloc_from(&[-1_i32])?, job.alloc_zeroed::<Lock>(2)?);
    let (shmem, flag, me) = (job.ctx()?, flag.at(0), job.my_pe());
    match name {
        "wrong-value" => {
            shmem.set(flag, if is_mended { 7 } else { -6 }, (me + 1) % 3);
            shmem.wait_until(flag, Cmp::Ge, 7);
        }
        "none-of-several" => {
            let wanted = if is_mended { -1 } else { 4 };
            shmem.wait_any(Watch::new(flag.as_slice(), Cmp::Eq, wanted));
        }
        "early-finalize" if me != 1 || is_mended => shmem.barrier_all(),
        "lock-order" if me < 2 => {
            let (own, other) = (locks.at(me as usize), locks.at(1 - me as usize));
            shmem.lock(own);
            is_mended.then(|| shmem.unlock(own));
            shmem.barrier_all();
            shmem.lock(other);
            shmem.unlock(other);
        }
        "lock-order" => shmem.barrier_all(),
        "slow" if me == 0 => {
            thread::sleep(Duration::from_secs(2));
            shmem.set(flag, 1, 1);
        }
        "slow" if me == 1 => _ = shmem.wait_until(flag, Cmp::Eq, 1),
        _ => {}
    }
    Ok(())
}

fn kernels(job: &Job, name: &str, is_mended: bool) -> Result<(), Error> {
    let which = match name {
        "kernel-no-fence" => Race::NoFence,
        "kernel-skips-barrier" => Race::SkipsBarrier,
        "kernel-two-barriers" => Race::TwoBarriers,
        "kernel-deadlock" => Race::Deadlock,
        _ => return Ok(()),
    };
    let words = job.alloc_zeroed::<u64>(41)?;
    let module = job.load(rushmem::kernels!("rushmem-test-kernels"))?;
    module.run(Shape::new(2, 40), race(which, is_mended, words.all()))
}
