//! Teams, and the table behind their handles.

use std::cell::UnsafeCell;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Zeroable;
use rushmem::{Ctx, Team};

use crate::call::Call;
use crate::constants::{TEAM_INVALID, TEAM_NUM_CONTEXTS, TEAM_SHARED, TEAM_WORLD};
use crate::failure::{fail, give, not_negative, require_buffer, succeed};
use crate::lifecycle;

/// More than the core's teams, so that there is always room.
const PLACES: usize = 128;

/// A place in the table, plus a multiple of `PLACES` that tells its teams apart. It fits 32 bits.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct TeamHandle(pub usize);

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TeamConfig {
    num_contexts: i32,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub team: Team,
    config: TeamConfig,
}

struct Place {
    /// 0 while the place is free.
    handle: AtomicUsize,
    entry: UnsafeCell<Entry>,
}

pub struct Teams([Place; PLACES]);

/// How many teams this process has split, in all its jobs.
static SPLITS: Mutex<u32> = Mutex::new(0);

impl Teams {
    pub fn new(shmem: &Ctx) -> Self {
        let config = TeamConfig::default();
        Self(std::array::from_fn(|index| {
            let (handle, team) = match TeamHandle(index) {
                TEAM_WORLD => (index, shmem.world()),
                TEAM_SHARED => (index, shmem.shared()),
                _ => (0, Team::zeroed()),
            };
            Place {
                handle: handle.into(),
                entry: Entry { team, config }.into(),
            }
        }))
    }

    #[inline]
    pub fn find(&self, handle: TeamHandle) -> Option<Entry> {
        let place = &self.0[handle.0 % PLACES];
        let lives = handle != TEAM_INVALID && place.handle.load(Ordering::Acquire) == handle.0;
        // SAFETY: an entry does not change while its team lives.
        lives.then(|| unsafe { *place.entry.get() })
    }

    /// `None` for the invalid handle. Any other without a team ends the job.
    #[inline]
    pub fn unless_invalid(&self, handle: TeamHandle) -> Option<Entry> {
        let entry = self.find(handle);
        if entry.is_none() && handle != TEAM_INVALID {
            fail!("{:#x} is not a team, or has been destroyed", handle.0);
        }
        entry
    }

    /// A handle without a team ends the job.
    #[inline]
    pub fn get(&self, handle: TeamHandle) -> Team {
        let entry = self.unless_invalid(handle);
        entry
            .unwrap_or_else(|| fail!("the team is SHMEM_TEAM_INVALID"))
            .team
    }

    fn add(&self, team: Option<Team>, config: TeamConfig) -> TeamHandle {
        let Some(team) = team else {
            return TEAM_INVALID;
        };
        let mut splits = succeed(SPLITS.lock());
        *splits = splits.wrapping_add(1);
        let mut places = self.0.iter().enumerate().skip(1);
        let (index, place) = places
            .find(|(_, place)| place.handle.load(Ordering::Acquire) == 0)
            .expect("the core has fewer teams than there are places");
        let handle = splits.wrapping_mul(PLACES as u32) as usize + index;
        // SAFETY: nobody reads a free place, and the lock keeps other writers out.
        unsafe { *place.entry.get() = Entry { team, config } };
        place.handle.store(handle, Ordering::Release);
        TeamHandle(handle)
    }
}

/// The fields of `config` that `mask` picks, and defaults for the rest.
unsafe fn masked(config: *const TeamConfig, mask: i64) -> TeamConfig {
    if mask & i64::from(TEAM_NUM_CONTEXTS) == 0 {
        return TeamConfig::default();
    }
    require_buffer("config", config, 1);
    // SAFETY: the caller's structure.
    let config = unsafe { *config };
    not_negative::<_, u32>("num_contexts", config.num_contexts);
    config
}

pub fn team_my_pe(call: Call, handle: TeamHandle) -> i32 {
    let entry = call.enter().teams.unless_invalid(handle);
    entry.map_or(-1, |entry| entry.team.my_pe() as i32)
}

pub fn team_n_pes(call: Call, handle: TeamHandle) -> i32 {
    let entry = call.enter().teams.unless_invalid(handle);
    entry.map_or(-1, |entry| entry.team.n_pes() as i32)
}

pub unsafe fn team_get_config(
    call: Call,
    handle: TeamHandle,
    mask: i64,
    config: *mut TeamConfig,
) -> i32 {
    let Some(entry) = call.enter().teams.unless_invalid(handle) else {
        return 1;
    };
    if mask & i64::from(TEAM_NUM_CONTEXTS) != 0 {
        // SAFETY: the caller's promise.
        unsafe { give("config", config, entry.config) };
    }
    0
}

pub fn team_translate_pe(call: Call, from: TeamHandle, pe: i32, to: TeamHandle) -> i32 {
    let teams = &call.enter().teams;
    (teams.unless_invalid(from).zip(teams.unless_invalid(to)))
        .and_then(|(from, to)| from.team.translate(pe as u32, to.team))
        .map_or(-1, |rank| rank as i32)
}

#[allow(clippy::too_many_arguments, reason = "the C routine's")]
pub unsafe fn team_split_strided(
    call: Call,
    parent: TeamHandle,
    start: i32,
    stride: i32,
    size: i32,
    config: *const TeamConfig,
    mask: i64,
    new_team: *mut TeamHandle,
) -> i32 {
    let this = call.enter();
    let split = |parent: Entry| {
        let (start, size) = (start.try_into().ok()?, size.try_into().ok()?);
        this.shmem()
            .split_strided(parent.team, start, stride, size)
            .ok()
    };
    let made = this.teams.unless_invalid(parent).and_then(split);
    // SAFETY: the caller's promise.
    unsafe {
        give(
            "new_team",
            new_team,
            this.teams.add(made.flatten(), masked(config, mask)),
        )
    };
    made.is_none().into()
}

#[allow(clippy::too_many_arguments, reason = "the C routine's")]
pub unsafe fn team_split_2d(
    call: Call,
    parent: TeamHandle,
    columns: i32,
    x_config: *const TeamConfig,
    x_mask: i64,
    x_team: *mut TeamHandle,
    y_config: *const TeamConfig,
    y_mask: i64,
    y_team: *mut TeamHandle,
) -> i32 {
    let this = call.enter();
    let split = |parent: Entry| {
        this.shmem()
            .split_2d(parent.team, columns.try_into().ok()?)
            .ok()
    };
    let (row, column) = this.teams.unless_invalid(parent).and_then(split).unzip();
    // SAFETY: the caller's promise.
    unsafe {
        give(
            "xaxis_team",
            x_team,
            this.teams.add(row, masked(x_config, x_mask)),
        );
        give(
            "yaxis_team",
            y_team,
            this.teams.add(column, masked(y_config, y_mask)),
        );
    }
    row.is_none().into()
}

pub fn team_destroy(call: Call, handle: TeamHandle) {
    if lifecycle::ended_at_exit() {
        return;
    }
    let this = call.enter();
    if let Some(entry) = this.teams.unless_invalid(handle) {
        // The team's contexts end with it, and nothing lists them.
        succeed(this.job.quiet_all());
        this.shmem().destroy_team(entry.team);
        this.teams.0[handle.0 % PLACES]
            .handle
            .store(0, Ordering::Release);
    }
}
