//! Splitting, translating and destroying teams.

use rushmem_core::{Ctx, Group, Team, TeamError};

use crate::{Setup, scoped_kernel};

/// The split teams that a PE can be in.
const MOST_TEAMS: usize = 62;

scoped_kernel!(splits = split);

fn split<G: Group>(all: &Ctx<G>, setup: Setup) {
    let (world, me, pes) = (all.world(), all.my_pe(), all.n_pes());
    let ensure = |what: &str, holds: bool| setup.report.ensure(all, what, holds);
    verify(all, setup, world, (0, 1, pes));
    let shared = all.shared();
    let reachable = || (0..pes).filter(|&pe| pe == me || all.peer(setup.words, pe).is_some());
    let first = reachable().next().unwrap_or(me);
    verify(all, setup, shared, (first, 1, reachable().count() as u32));

    for (start, stride, size) in [
        (0, 1, 0),
        (pes, 1, 1),
        (0, 1, pes + 1),
        (0, -1, 2),
        (0, 0, 2),
        (0, i32::MAX, u32::MAX),
    ] {
        ensure(
            "an impossible split is refused",
            strided(all, world, (start, stride, size)) == Err(TeamError::InvalidRange),
        );
    }
    ensure(
        "a split into rows of 0 is refused",
        grid(all, world, 0) == Err(TeamError::InvalidRange),
    );

    for range in [
        (pes - 1, 0, 1),
        (0, 2, pes.div_ceil(2)),
        (pes / 3, 1, pes - pes / 3),
        (pes - 1, -1, pes),
    ] {
        let is_member = (0..range.2).any(|rank| member(range, rank) == me);
        let team = strided(all, world, range);
        ensure(
            "exactly the members get a team",
            team.map(|team| team.is_some()) == Ok(is_member),
        );
        let Ok(Some(team)) = team else { continue };
        verify(all, setup, team, range);
        // Every other member, from the last down.
        let (last, half) = (range.2 - 1, range.2.div_ceil(2));
        if let Ok(Some(inner)) = strided(all, team, (last, -2, half)) {
            verify(all, setup, inner, (member(range, last), -2 * range.1, half));
            destroy(all, inner);
        }
        destroy(all, team);
    }

    for asked in [1, 2, 3, pes + 5] {
        let Ok((row, column)) = grid(all, world, asked) else {
            return ensure("a 2-D split succeeds", false);
        };
        let columns = asked.min(pes);
        let x = me % columns;
        verify(all, setup, row, (me - x, 1, columns.min(pes - (me - x))));
        verify(
            all,
            setup,
            column,
            (x, columns as i32, (pes - x).div_ceil(columns)),
        );
        ensure(
            "a row and a column share one PE",
            row.translate(row.my_pe(), column) == Some(column.my_pe()),
        );
        destroy(all, row);
        destroy(all, column);
    }
}

scoped_kernel!(exhaustion = exhaust);

fn exhaust<G: Group>(all: &Ctx<G>, setup: Setup) {
    let (everyone, kept) = (
        (0, 1, all.n_pes()),
        all.local(setup.words.slice(512..).cast::<Team>()),
    );
    for _ in 0..2 {
        for index in 0..=MOST_TEAMS {
            let team = strided(all, all.world(), everyone);
            setup.report.expect(
                all,
                "whether a split is refused",
                index == MOST_TEAMS,
                team == Err(TeamError::TooManyTeams),
            );
            kept.set(index, team.ok().flatten().unwrap_or(all.world()));
        }
        for index in 0..MOST_TEAMS {
            verify(all, setup, kept.get(index), everyone);
            destroy(all, kept.get(index));
        }
    }
}

/// A start, a stride and a size.
type Range = (u32, i32, u32);

fn member((start, stride, _): Range, rank: u32) -> u32 {
    start.wrapping_add_signed(stride * rank as i32)
}

#[inline(never)]
fn strided<G: Group>(
    all: &Ctx<G>,
    parent: Team,
    (start, stride, size): Range,
) -> Result<Option<Team>, TeamError> {
    all.split_strided(parent, start, stride, size)
}

#[inline(never)]
fn grid<G: Group>(all: &Ctx<G>, parent: Team, columns: u32) -> Result<(Team, Team), TeamError> {
    all.split_2d(parent, columns)
}

#[inline(never)]
fn destroy<G: Group>(all: &Ctx<G>, team: Team) {
    all.destroy_team(team);
}

/// Checks that `team` has the job's PEs `range`, and that a put and a collective on it reach them.
#[inline(never)]
fn verify<G: Group>(all: &Ctx<G>, setup: Setup, team: Team, range: Range) {
    let (report, within, size) = (setup.report, all.within(team), range.2);
    report.expect(all, "the size of a team", size, team.n_pes());
    report.expect(
        all,
        "the PE at this PE's rank",
        all.my_pe(),
        member(range, within.my_pe()),
    );
    report.ensure(
        all,
        "a rank past the end translates to none",
        team.translate(size, all.world()).is_none(),
    );
    for pe in 0..all.n_pes() {
        let rank = (0..size).find(|&rank| member(range, rank) == pe);
        report.ensure(
            all,
            "a PE translates to its rank",
            all.world().translate(pe, team) == rank,
        );
    }

    let (own, from_previous, gathered) = (
        setup.words.part(0, 1),
        setup.words.part(1, 1),
        setup.words.slice(16..512),
    );
    all.local(own).set(0, all.my_pe().into());
    all.sync(team);
    within.put(from_previous, own, (team.my_pe() + 1) % size);
    within.barrier(team);
    let previous = member(range, (team.my_pe() + size - 1) % size);
    report.expect(
        all,
        "a put by rank",
        previous,
        all.local(from_previous).get(0),
    );
    if size as usize <= gathered.len() {
        all.fcollect(team, gathered, own);
        for rank in 0..size {
            report.expect(
                all,
                "a member's PE, collected",
                member(range, rank),
                all.local(gathered).get(rank as usize),
            );
        }
    }
    all.sync(team);
}
