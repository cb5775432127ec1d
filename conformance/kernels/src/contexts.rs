//! Contexts, and direct pointers.

use rushmem_core::{Ctx, CtxError, CtxOptions, Group};

use crate::{Setup, neighbours, scoped_kernel};

scoped_kernel!(options = create);

fn create<G: Group>(all: &Ctx<G>, setup: Setup) {
    let (counter, mut made) = (setup.words.part(0, 1), 0);
    for bits in 0..=16 {
        let options = CtxOptions::from_bits_retain(bits);
        let refusal = match options.contains(CtxOptions::PRIVATE | CtxOptions::SHARED) {
            true => Some(CtxError::PrivateAndShared),
            false => (bits == 16).then_some(CtxError::UnknownOption),
        };
        let created = all.create_ctx(options);
        setup.report.ensure(
            all,
            "every thread learns whether the options are refused",
            created.as_ref().err() == refusal.as_ref(),
        );
        let Ok(created) = created else { continue };
        created.inc(counter.at(0), neighbours(all).1);
        created.destroy();
        made += all.size() as u64;
        // `sync` completes nothing, so the increments are there only if `destroy` did.
        all.sync(all.world());
        setup.report.expect(
            all,
            "increments on a destroyed context",
            made,
            all.local(counter).get(0),
        );
        all.sync(all.world());
    }
}

scoped_kernel!(pointers = point);

fn point<G: Group>(all: &Ctx<G>, setup: Setup) {
    let ((_, next), words) = (neighbours(all), setup.words.slice(3..103));
    let own = all.local(words);
    setup.report.ensure(
        all,
        "an address maps back to its name",
        all.symmetric(own.as_ptr(), own.len()) == words,
    );
    let is_shared = all.world().translate(next, all.shared()).is_some();
    setup.report.ensure(
        all,
        "another PE has a pointer if it is in the shared team, and only then",
        is_shared == all.peer(words, next).is_some() || next == all.my_pe(),
    );
    let all = &all.within(all.shared());
    let (previous, next) = neighbours(all);
    let Some(peer) = all.peer(words, next) else {
        return setup
            .report
            .ensure(all, "a PE without pointers is alone", all.n_pes() == 1);
    };
    all.share(words.len())
        .for_each(|i| peer.set(i, (i as u64) << 32 | u64::from(all.my_pe())));
    all.sync(all.shared());
    for i in all.share(words.len()) {
        setup.report.expect(
            all,
            "a store through a pointer",
            (i as u64) << 32 | u64::from(previous),
            own.get(i),
        );
    }
}
