//! Locks.

use rushmem_core::{Block, Cmp, Ctx, Group, Lock, Signal, Sym, kernel};

use crate::{Setup, scoped_kernel};

fn lock<'a>(setup: Setup<'a>) -> Sym<'a, Lock> {
    setup.words.cast().at(33)
}

scoped_kernel!(mutual_exclusion = exclude);

/// Every group adds to a counter on the last PE with a get and a put. The host checks the sum.
fn exclude<G: Group>(all: &Ctx<G>, setup: Setup) {
    let (counter, entries, home, one) = (
        setup.words.at(0),
        setup.words.at(16),
        all.n_pes() - 1,
        all.thread(),
    );
    let enter = || {
        // Not the leader, which took the lock for it.
        if all.rank() == all.size() - 1 {
            one.p(counter, one.g(counter, home) + 1, home);
            one.inc(entries, home);
        }
    };
    for round in 0..setup.rounds {
        let lanes = Block::new(&one);
        let is_first = round % 2 == 1 && all.try_lock(lock(setup));
        if is_first {
            enter();
            all.unlock(lock(setup));
        }
        // In lock-step, an `else` could run first and wait for a lane of the `if`.
        lanes.sync();
        if !is_first {
            all.with_lock(lock(setup), enter);
        }
    }
}

/// PE 0 holds the lock while the others queue from the last down; they must get it in that order.
#[kernel]
pub fn first_come_first_served(shmem: Ctx, setup: Setup) {
    let (me, pes, lock) = (shmem.my_pe(), shmem.n_pes(), lock(setup));
    let (go, served) = (setup.words.at(0), setup.words.at(16));
    // The one look inside a lock: its first half, on whichever PE keeps it, counts the requests.
    let requests = || {
        (0..pes)
            .map(|pe| shmem.fetch(lock.as_slice().cast::<u32>().at(0), pe))
            .sum::<u32>()
    };
    if me == 0 {
        setup
            .report
            .ensure(&shmem, "a free lock can be tried", shmem.try_lock(lock));
        for pe in (1..pes).rev() {
            shmem.signal(go, Signal::Set(1), pe);
            while requests() <= pes - pe {}
        }
    } else {
        shmem.wait_until(go, Cmp::Eq, 1);
        setup
            .report
            .ensure(&shmem, "a held lock cannot be tried", !shmem.try_lock(lock));
        shmem.lock(lock);
    }
    setup.report.expect(
        &shmem,
        "the PEs served before this one",
        (pes - me) % pes,
        shmem.fetch_inc(served, 0),
    );
    shmem.unlock(lock);
}
