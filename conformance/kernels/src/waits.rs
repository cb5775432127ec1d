//! Waits and tests.

use rushmem_core::{Block, Cmp, Ctx, Group, Scalar, Strategy, Sym, SymSlice, Watch, kernel};

use crate::{Setup, neighbours, scoped_kernel};

/// Each comparison, with whether it holds for a cell below, at and above the value.
const COMPARISONS: [(Cmp, [bool; 3]); 6] = [
    (Cmp::Eq, [false, true, false]),
    (Cmp::Ne, [true, false, true]),
    (Cmp::Gt, [false, false, true]),
    (Cmp::Ge, [false, true, true]),
    (Cmp::Lt, [true, false, false]),
    (Cmp::Le, [true, true, false]),
];

#[kernel]
pub fn comparisons(shmem: Ctx, setup: Setup) {
    macro_rules! across_the_sign {
        ($($type:ty),*) => {$(compare(&shmem, setup, [<$type>::MIN, 1, <$type>::MAX]);)*};
    }
    across_the_sign!(u8, i8, u16, i16, u32, i32, u64, i64, usize, isize);
}

#[inline(never)]
fn compare<T: Scalar>(shmem: &Ctx, setup: Setup, rising: [T; 3]) {
    let cells = setup.words.cast::<T>().slice(..3);
    shmem.put(cells, &rising, neighbours(shmem).1);
    shmem.barrier_all();
    for (cmp, outcomes) in COMPARISONS {
        for (index, holds) in outcomes.into_iter().enumerate() {
            setup.report.expect(
                shmem,
                "a test",
                holds,
                shmem.test(cells.at(index), cmp, rising[1]),
            );
            if holds {
                let seen = shmem.wait_until(cells.at(index), cmp, rising[1]);
                setup.report.ensure(
                    shmem,
                    "a wait returns the cell's value",
                    seen == rising[index],
                );
            }
        }
    }
    shmem.barrier_all();
}

const CELLS: usize = 50;

scoped_kernel!(several_cells = several);

fn several<G: Group>(all: &Ctx<G>, setup: Setup) {
    let cells = setup.words.cast::<i32>().slice(..CELLS);
    let indices = setup.words.cast::<usize>().part(1, CELLS);
    let expect = |what: &str, expected: usize, actual: usize| {
        setup
            .report
            .expect(all, what, expected as u64, actual as u64)
    };
    let number = |index: Option<usize>| index.unwrap_or(usize::MAX);
    let raised = Watch::new(cells, Cmp::Lt, 0);

    expect(
        "test_all on untouched cells",
        0,
        all.test_all(raised).into(),
    );
    expect(
        "test_any on untouched cells",
        usize::MAX,
        number(all.test_any(raised)),
    );
    expect(
        "test_some on untouched cells",
        0,
        all.test_some(raised, indices),
    );
    for len in [0, CELLS] {
        let nothing = Watch::new(cells.slice(..len), Cmp::Lt, 0).skipping(|_| true);
        all.wait_all(nothing);
        expect("test_all of no cells", 1, all.test_all(nothing).into());
        expect(
            "wait_any of no cells",
            usize::MAX,
            number(all.wait_any(nothing)),
        );
        expect("wait_some of no cells", 0, all.wait_some(nothing, indices));
    }

    raise(all, cells, |index| index == 41);
    expect(
        "wait_any for the one raised cell",
        41,
        number(all.wait_any(raised)),
    );
    expect(
        "test_any past a skipped cell",
        usize::MAX,
        number(all.test_any(raised.skipping(|index| index == 41))),
    );

    raise(all, cells, |index| index == 7);
    expect(
        "wait_some past a skipped cell",
        1,
        all.wait_some(raised.skipping(|index| index == 41), indices),
    );
    expect("the index from wait_some", 7, all.local(indices).get(0));
    expect(
        "test_some of two raised cells",
        2,
        all.test_some(raised, indices),
    );
    expect(
        "the indices from test_some",
        7 * 41,
        all.local(indices).get(0) * all.local(indices).get(1),
    );
    let returned = (0..200).fold(0, |seen, _| seen | 1 << (number(all.wait_any(raised)) % 64));
    expect(
        "the cells that repeated wait_any returns, as bits",
        1 << 7 | 1 << 41,
        returned,
    );

    raise(all, cells, |index| !matches!(index, 7 | 20 | 41));
    let own_values = Watch::vector(cells, Cmp::Eq, value);
    all.wait_all(own_values.skipping(|index| index == 20));
    for index in all.share(CELLS).filter(|&index| index != 20) {
        setup.report.ensure(
            all,
            "wait_all waits for every cell",
            all.local(cells).get(index) == value(index),
        );
    }
    expect(
        "test_all with one cell missing",
        0,
        all.test_all(own_values).into(),
    );
    expect(
        "test_all that skips it",
        1,
        all.test_all(own_values.skipping(|index| index == 20))
            .into(),
    );
    expect(
        "test_some with a value for each cell",
        CELLS - 1,
        all.test_some(own_values, indices),
    );
    expect(
        "wait_any with a value for each cell",
        20,
        number(all.wait_any(Watch::vector(cells, Cmp::Ne, value))),
    );
    all.barrier_all();

    // The last thread lowers a cell that the first will look at, just before the call.
    let first = Watch::new(cells.slice(..1), Cmp::Ge, 0);
    for round in 0..2 {
        if all.rank() == all.size() - 1 {
            all.local(cells).set(0, -1);
            all.thread().fence();
            all.thread().set(cells.at(0), round, all.my_pe());
        }
        all.wait_all(first);
        expect(
            "a cell after wait_all",
            round as usize,
            all.local(cells).get(0) as usize,
        );
        all.quiet();
    }
}

fn value(index: usize) -> i32 {
    -1 - index as i32
}

/// Once all PEs are ready, starts to raise the chosen cells on the next.
#[inline(never)]
fn raise<G: Group>(all: &Ctx<G>, cells: SymSlice<i32>, chosen: impl Fn(usize) -> bool) {
    all.barrier_all();
    for index in all.share(CELLS).filter(|&index| chosen(index)) {
        all.thread()
            .set(cells.at(index), value(index), neighbours(all).1);
    }
}

/// Two parts of each wave go their own ways, and meet in one function again and again.
#[kernel]
pub fn branches(shmem: Ctx, setup: Setup) {
    let (cell, next) = (setup.words.at(0), neighbours(&shmem).1);
    let look = || {
        let (seen, lowest) = look_for_all(&shmem, cell, next);
        let what = "what the lowest lane has fetched, and its number";
        setup.report.expect(&shmem, what, lowest, seen);
    };
    match shmem.thread_index() % 3 {
        0 => (0..setup.rounds).for_each(|_| look()),
        _ => (0..setup.rounds).for_each(|_| {
            look();
            shmem.fetch(cell, next);
        }),
    }
}

#[inline(never)]
fn look_for_all(shmem: &Ctx, zero: Sym<u64>, pe: u32) -> (u64, u64) {
    let lanes = Block::new(shmem);
    let seen = match lanes.is_lowest_active_lane() {
        true => shmem.fetch(zero, pe) + u64::from(lanes.lane_id()),
        false => u64::MAX,
    };
    (lanes.broadcast_up(seen), lanes.lowest_active_lane().into())
}
