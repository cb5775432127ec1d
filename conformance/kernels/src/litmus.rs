//! Small programs with an outcome that the ordering rules forbid.

use rushmem_core::{Cmp, Ctx, CtxOptions, Group, Signal, SymSlice, kernel};

use crate::{Setup, neighbours, scoped_kernel};

/// The words of a message: several cache lines, and not a whole number of 16-byte chunks.
const MESSAGE: usize = 19;

/// Passes a message to the next PE in each round, with `send(inbox, outbox, round, next)`,
/// and checks the previous PE's as soon as its flag is up.
#[inline(always)]
fn pass_messages<G: Group>(
    all: &Ctx<G>,
    setup: Setup,
    send: impl Fn(SymSlice<u64>, SymSlice<u64>, u64, u32),
) {
    let ((previous, next), words) = (neighbours(all), setup.words);
    let (flag, acknowledged) = (words.at(0), words.at(16));
    let (inbox, outbox) = (words.part(2, MESSAGE), words.part(4, MESSAGE));
    for round in 1..=setup.rounds {
        all.wait_until(acknowledged, Cmp::Ge, round - 1);
        // The last message has been checked, but a non-blocking put may still own the outbox.
        all.quiet();
        all.share(MESSAGE)
            .for_each(|i| all.local(outbox).set(i, round));
        send(inbox, outbox, round, next);
        all.wait_until(flag, Cmp::Ge, round);
        for i in all.share(MESSAGE) {
            setup.report.expect(
                all,
                "a word of a message whose flag is up",
                round,
                all.local(inbox).get(MESSAGE - 1 - i),
            );
        }
        all.signal(acknowledged, Signal::Add(1), previous);
    }
    all.quiet();
}

scoped_kernel!(signal_after_data = signals);

fn signals<G: Group>(all: &Ctx<G>, setup: Setup) {
    let flag = setup.words.at(0);
    pass_messages(all, setup, |inbox, outbox, round, next| match round % 3 {
        0 => all.put_signal(inbox, outbox, flag, Signal::Set(round), next),
        1 => all.put_signal_nbi(inbox, outbox, flag, Signal::Add(1), next),
        // Small enough for any transport's own put-with-signal.
        _ => {
            all.put(inbox.slice(1..), outbox.slice(1..), next);
            all.fence();
            all.put_signal(inbox, outbox.slice(..1), flag, Signal::Add(1), next);
        }
    });
}

scoped_kernel!(flag_after_fence = fences);

fn fences<G: Group>(all: &Ctx<G>, setup: Setup) {
    let (flag, one) = (setup.words.at(0), all.thread());
    pass_messages(all, setup, |inbox, outbox, round, next| {
        match round % 4 {
            0 => all.put(inbox, outbox, next),
            1 => all.put_nbi(inbox, outbox, next),
            2 => all
                .share(MESSAGE)
                .for_each(|i| one.p(inbox.at(i), round, next)),
            _ => all.share(MESSAGE).for_each(|i| one.inc(inbox.at(i), next)),
        }
        all.fence();
        match round % 3 {
            _ if !all.is_leader() => {}
            0 => one.p(flag, round, next),
            1 => one.set(flag, round, next),
            _ => _ = one.fetch_inc(flag, next),
        }
    });
}

scoped_kernel!(flag_after_quiet = quiets);

/// The flag travels on another context, so nothing but completion keeps it behind the data.
fn quiets<G: Group>(all: &Ctx<G>, setup: Setup) {
    let Ok(created) = all.create_ctx(CtxOptions::empty()) else {
        panic!("a context was refused");
    };
    pass_messages(all, setup, |inbox, outbox, round, next| {
        let (data, flag) = if round % 2 == 0 {
            (*all, created.group())
        } else {
            (created.group(), *all)
        };
        data.put_nbi(inbox, outbox, next);
        if round % 4 < 2 {
            data.quiet()
        } else {
            data.quiet_pes([next])
        }
        flag.signal(setup.words.at(0), Signal::Set(round), next);
    });
    created.destroy();
}

scoped_kernel!(puts_across_barriers = barriers);

fn barriers<G: Group>(all: &Ctx<G>, setup: Setup) {
    let (previous, next) = neighbours(all);
    for round in 1..=setup.rounds {
        let cell = setup.words.part(round as usize % 2, 1);
        if all.rank() == round as usize % all.size() {
            all.thread()
                .p(cell.at(0), round << 16 | u64::from(all.my_pe()), next);
        }
        all.barrier_all();
        setup.report.expect(
            all,
            "a put from before the barrier",
            round << 16 | u64::from(previous),
            all.local(cell).get(0),
        );
    }
}

/// Each PE writes its own word on PE 0, completes it, and reads the next PE's. All of them reading
/// the old value would need a cycle.
#[kernel]
pub fn store_buffering(shmem: Ctx, setup: Setup) {
    let (me, next) = (shmem.my_pe() as usize, neighbours(&shmem).1 as usize);
    let word = |pe: usize| setup.words.at(16 + pe);
    for round in 1..=setup.rounds {
        shmem.p(word(me), round, 0);
        shmem.quiet();
        let fresh = setup.words.part(0, 1);
        shmem
            .local(fresh)
            .set(0, (shmem.fetch(word(next), 0) == round).into());
        shmem.reduce(shmem.world(), rushmem_core::Or, fresh, fresh);
        setup.report.expect(
            &shmem,
            "some PE sees a completed put",
            1_u64,
            shmem.local(fresh).get(0),
        );
    }
}

/// PE 0 completes a put to the last PE and then passes a token round the ring, which must not
/// overtake the put.
#[kernel]
pub fn causality(shmem: Ctx, setup: Setup) {
    let (data, token) = (setup.words.part(0, 1), setup.words.at(16));
    let (me, last, next) = (shmem.my_pe(), shmem.n_pes() - 1, neighbours(&shmem).1);
    for round in 1..=setup.rounds {
        if me == 0 {
            shmem.p(data.at(0), round, last);
            shmem.quiet();
            shmem.set(token, round, next);
        }
        shmem.wait_until(token, Cmp::Eq, round);
        if me == last {
            setup.report.expect(
                &shmem,
                "a put that was complete before the token set off",
                round,
                shmem.local(data).get(0),
            );
        }
        if me != 0 {
            shmem.set(token, round, next);
        }
    }
    shmem.quiet();
}

/// Each PE raises a pair of words on the next in fenced order. A third party that fetches the
/// second must then find the first at least as high, and neither may ever fall.
#[kernel]
pub fn ordered_reads(shmem: Ctx, setup: Setup) {
    let (first, second, (previous, next)) =
        (setup.words.at(0), setup.words.at(512), neighbours(&shmem));
    let mut highest = 0;
    for round in 1..=setup.rounds {
        shmem.set(first, round, next);
        shmem.fence();
        shmem.set(second, round, next);
        shmem.fence();
        let later = shmem.fetch(second, previous);
        let earlier = shmem.g(first, previous);
        setup.report.ensure(
            &shmem,
            "a read after a fetch sees what was fenced before it",
            earlier >= later,
        );
        setup.report.ensure(
            &shmem,
            "fenced writes to one word arrive in order",
            later >= highest,
        );
        highest = later;
    }
    shmem.barrier_all();
}

/// The grid's threads fill a source and collect it at once, each reading what another has written.
#[kernel]
pub fn collect_after_stores(shmem: Ctx, setup: Setup) {
    let (all, pes) = (shmem.grid(), shmem.n_pes() as usize);
    let each = setup.words.len() / (pes + 1);
    let (source, dest) = (setup.words.part(0, each), setup.words.slice(each..));
    for round in 1..=setup.rounds {
        (all.share(each)).for_each(|i| all.local(source).set(each - 1 - i, round));
        all.fcollect(all.world(), dest, source);
        for i in all.share(each * pes) {
            let found = all.local(dest).get(each * pes - 1 - i);
            (setup.report).expect(&all, "a collected word", round, found);
        }
    }
}
