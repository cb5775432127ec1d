//! Making and destroying teams.

use core::fmt;

use crate::arch::Order;
use crate::collective::After;
use crate::collective::clear;
use crate::control::{Slot, TEAM_SLOTS, TEAMS_IN_USE};
use crate::fault::{Cause, require};
use crate::observe::{Collective, Kind};
use crate::{Ctx, Group, Or, Team};

/// Why a team was not made. Every PE of the parent gets the same answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TeamError {
    /// The team would be empty, hold a PE twice, or reach outside its parent.
    InvalidRange,
    /// One of its members is in too many teams.
    TooManyTeams,
}

impl fmt::Display for TeamError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::InvalidRange => write!(f, "a team needs one or more distinct PEs of its parent"),
            Self::TooManyTeams => {
                write!(f, "a PE can be in at most {} split teams", TEAM_SLOTS - 2)
            }
        }
    }
}

impl core::error::Error for TeamError {}

impl Team {
    /// The members `start`, `start + stride`, ... of `self`, if this PE is one of them.
    #[inline]
    pub(crate) fn subset(
        self,
        start: u32,
        stride: i32,
        size: u32,
    ) -> Result<Option<Self>, TeamError> {
        let last = i64::from(start) + i64::from(stride) * (i64::from(size) - 1);
        let inside = start < self.size && (0..self.size.into()).contains(&last);
        if size == 0 || !inside || (stride == 0 && size > 1) {
            return Err(TeamError::InvalidRange);
        }
        let stride = if size == 1 {
            1
        } else {
            stride.wrapping_mul(self.stride)
        };
        let team = Self {
            start: self.pe(start),
            stride,
            size,
            ..self
        };
        Ok(team
            .rank_of(self.pe(self.rank))
            .map(|rank| Self { rank, ..team }))
    }
}

/// Teams. All PEs of `parent` make a split together, with the same arguments.
impl<G: Group> Ctx<'_, G> {
    /// Makes a team of the `size` members `start`, `start + stride`, ... of `parent`. The stride
    /// may be negative. PEs outside the new team get `None`.
    #[inline]
    #[track_caller]
    pub fn split_strided(
        &self,
        parent: Team,
        start: u32,
        stride: i32,
        size: u32,
    ) -> Result<Option<Team>, TeamError> {
        let team = parent.subset(start, stride, size)?;
        let on_any_pe = |shmem: &Ctx, bits| {
            let notice = parent.slot().notice().slice(..1);
            shmem.local(notice).set(0, bits);
            shmem.reduce(parent, Or, notice, notice);
            shmem.local(notice).get(0)
        };
        let call = || Collective::new(Kind::Split, parent);
        let slot = self
            .announce(call)
            .claim_slot(team.is_some(), parent.slot + 1, on_any_pe);
        self.conclude(call);
        let slot = slot?;
        Ok(team.map(|team| self.settle(team, slot)))
    }

    /// Lays `parent` out in rows of `columns` PEs, of which the last may be short, and returns this
    /// PE's row (the x axis) and column (the y axis).
    #[inline]
    #[track_caller]
    pub fn split_2d(&self, parent: Team, columns: u32) -> Result<(Team, Team), TeamError> {
        let columns = columns.min(parent.size);
        let x = parent
            .rank
            .checked_rem(columns)
            .ok_or(TeamError::InvalidRange)?;
        let row_start = parent.rank - x;
        // Rows are disjoint and share one slot, and so do columns.
        let own = |start, stride, size| {
            self.split_strided(parent, start, stride, size)?
                .ok_or(TeamError::InvalidRange)
        };
        let row = own(row_start, 1, columns.min(parent.size - row_start))?;
        match own(x, columns as i32, (parent.size - x).div_ceil(columns)) {
            Ok(column) => Ok((row, column)),
            Err(error) => {
                self.destroy_team(row);
                Err(error)
            }
        }
    }

    /// Completes this context's operations and ends a split team. All its PEs call it.
    #[inline]
    #[track_caller]
    pub fn destroy_team(&self, team: Team) {
        let bit = 1 << (team.slot % TEAM_SLOTS);
        require(bit & Team::PREDEFINED == 0, Cause::PredefinedTeam, []);
        let call = || Collective::new(Kind::Destroy, team);
        self.announce(call).vacate(team, bit);
        self.conclude(call);
    }

    /// `bit` stands for the team's slot.
    #[inline(always)]
    #[track_caller]
    fn vacate(&self, team: Team, bit: u64) {
        // Every write to this PE's slot has arrived once it leaves the barrier.
        self.barrier_out_of_line(team, After::Operations);
        if !self.maps(team) || self.local(team.slot().mailings().as_slice()).get(0) != 0 {
            self.clear_mailboxes(team);
        }
        self.sync_threads();
        clear(self.turn(), self.local(team.slot().counters()));
        self.by_leader(|shmem| {
            shmem.write_own(team.slot().generation(), team.generation.wrapping_add(1));
            shmem.fence();
            shmem.fetch_and(TEAMS_IN_USE, !bit, shmem.my_pe())
        });
    }

    /// `team` in the slot that was claimed for it.
    #[inline(always)]
    pub(crate) fn settle(&self, team: Team, slot: u32) -> Team {
        Team {
            slot,
            generation: self.read_own(Slot::new(slot).generation(), Order::Relaxed),
            ..team
        }
    }

    /// Agrees on a slot that is free on every PE that `joins`, and takes it there. `on_any_pe` ors
    /// a word over all that call, and `step` differs between claims that may run at the same time.
    #[inline(never)]
    #[track_caller]
    pub(crate) fn claim_slot(
        &self,
        joins: bool,
        step: u32,
        on_any_pe: impl Fn(&Ctx, u64) -> u64,
    ) -> Result<u32, TeamError> {
        let slot = self.by_leader(|shmem| {
            let (me, mut attempt) = (shmem.my_pe(), 0_u32);
            let on_any_pe = |bits| on_any_pe(shmem, bits);
            loop {
                let taken = on_any_pe(if joins {
                    shmem.fetch(TEAMS_IN_USE, me)
                } else {
                    0
                });
                let free = !(taken | Team::PREDEFINED);
                if free == 0 {
                    return TEAM_SLOTS.into();
                }
                // Another thread may be splitting another parent. If both want one slot, both give
                // it up, and their next choices differ.
                let first = attempt.wrapping_mul(step) % TEAM_SLOTS;
                let slot = (free.rotate_right(first).trailing_zeros() + first) % TEAM_SLOTS;
                let lost = joins && shmem.fetch_or(TEAMS_IN_USE, 1 << slot, me) >> slot & 1 == 1;
                if on_any_pe(lost.into()) == 0 {
                    return slot.into();
                }
                if joins && !lost {
                    shmem.fetch_and(TEAMS_IN_USE, !(1 << slot), me);
                }
                attempt = attempt.wrapping_add(1);
            }
        }) as u32;
        if slot < TEAM_SLOTS {
            Ok(slot)
        } else {
            Err(TeamError::TooManyTeams)
        }
    }
}
