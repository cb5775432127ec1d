//! `scenario NAME` runs a job of two PEs that goes wrong in the way of that name.

use std::process::{self, ExitCode};
use std::time::Duration;
use std::{env, thread};

use rushmem::{Cmp, Error, Job, Launcher, Shape};
use rushmem_test_kernels::misuse::{Mistake, lock_each, misuse, starve, tickets};

fn main() -> Result<ExitCode, Error> {
    let name = env::args().nth(1).unwrap_or_default();
    if !rushmem::launched() {
        let outcome = Launcher::this_program(2)?.run(|failure| eprintln!("launcher: {failure}"))?;
        return Ok(outcome.status.into());
    }
    if name != "leave-before-init" || env::var("RUSHMEM_PE").is_ok_and(|pe| pe == "0") {
        rushmem::run(|job| play(job, &name))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn play(job: &Job, name: &str) -> Result<(), Error> {
    let kernels = job.load(rushmem::kernels!("rushmem-test-kernels"))?;
    let (cells, me) = (job.alloc_zeroed::<u64>(4)?, job.my_pe());
    let shape = if job.properties().max_workgroups > 1 {
        Shape::new(3, 40)
    } else {
        Shape::new(1, 1)
    };
    let (alone, _) = job.split_2d(job.world(), 1)?;
    let make = |mistake| kernels.run(shape, misuse(mistake, cells.all(), alone));
    match name {
        "no-such-pe" => make(Mistake::NoSuchPe),
        "outside-heap" => make(Mistake::OutsideHeap),
        "past-the-end" => make(Mistake::PastTheEnd),
        "misaligned" => make(Mistake::Misaligned),
        "short-buffer" => make(Mistake::ShortBuffer),
        "inactive-lane" => make(Mistake::InactiveLane),
        "grid-barrier" => make(Mistake::GridBarrier),
        "panic" => make(Mistake::Panic),
        "wait-for-good" => {
            println!("{me} {}", process::id());
            make(Mistake::WaitForGood)
        }
        "idle" => {
            println!("{me} {}", process::id());
            job.ctx()?.wait_until(cells.at(0), Cmp::Ne, 0);
            Ok(())
        }
        "late-finalize" => {
            thread::sleep(Duration::from_secs(me.into()));
            job.stream().put(cells.slice(2..), cells.slice(..2), 1 - me)
        }

        "overlap" => make(Mistake::Overlap),
        "no-such-root" => make(Mistake::NoSuchRoot),
        "destroy-world" => make(Mistake::DestroyWorld),
        "dead-team" => make(Mistake::DeadTeam),
        "zeroed-team" => make(Mistake::ZeroedTeam),
        "not-locked" => make(Mistake::NotLocked),
        "lock-each" => kernels.run(shape, lock_each(cells.all())),
        "starve" if me == 0 => {
            let ticks = 4 * job.properties().ticks_per_second;
            kernels.run(Shape::new(1, 65), starve(cells.all(), ticks))
        }
        "stride" => make(Mistake::Stride),
        "indivisible" => make(Mistake::Indivisible),
        "too-large-a-grid" => kernels.run(Shape::new(5000, 1024).cooperative(), tickets(0)),
        "too-large-a-workgroup" => kernels.run(Shape::new(1, 1025), tickets(0)),
        "stale-module" => job.load(rushmem_bench::KERNELS)?.run(shape, tickets(0)),
        "unequal-sizes" => job.alloc::<u8>(100 + 100 * me as usize).map(drop),
        "unequal-steps" if me == 0 => job.alloc::<u8>(1).map(drop),
        "no-finalize" if me == 1 => process::exit(0),
        "status-7" if me == 1 => process::exit(7),
        "no-finalize" | "status-7" => loop {
            thread::park();
        },
        _ => Ok(()),
    }
}
