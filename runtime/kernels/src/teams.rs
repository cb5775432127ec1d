//! Making and destroying teams.

use rushmem_core::{Ctx, KernelArg, Sym, Team, TeamError, Zeroable, kernel};

#[derive(Clone, Copy, KernelArg)]
#[repr(C, u32)]
pub enum Change {
    SplitStrided { start: u32, stride: i32, size: u32 },
    Split2d { columns: u32 },
    Destroy,
}

/// The teams that were made, with zeros for none.
pub type Made = [Team; 2];

/// A status of 0 is success, and of `n` the error at `n - 1`.
pub const ERRORS: [TeamError; 2] = [TeamError::InvalidRange, TeamError::TooManyTeams];

/// Runs as one thread.
#[kernel]
pub fn rushmem_change_team(
    shmem: Ctx,
    team: Team,
    change: Change,
    made: Sym<Made>,
    status: Sym<u32>,
) {
    let none = Team::zeroed();
    let outcome = match change {
        Change::SplitStrided {
            start,
            stride,
            size,
        } => shmem
            .split_strided(team, start, stride, size)
            .map(|team| [team.unwrap_or(none), none]),
        Change::Split2d { columns } => shmem.split_2d(team, columns).map(Made::from),
        Change::Destroy => {
            shmem.destroy_team(team);
            Ok([none; 2])
        }
    };
    let number = ERRORS
        .iter()
        .position(|&error| outcome == Err(error))
        .map_or(0, |index| index + 1);
    shmem.local(status.as_slice()).set(0, number as u32);
    shmem
        .local(made.as_slice())
        .set(0, outcome.unwrap_or([none; 2]));
}
