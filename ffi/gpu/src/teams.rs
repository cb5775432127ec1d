//! Teams. A handle is an index into a table, of which every module has a copy.

use std::sync::{Arc, Mutex};

use bytemuck::Zeroable;
use rushmem::guest::Environment;
use rushmem::{Error, Job, Place, Stream, Team};

use crate::failure::{fail, give, not_negative, succeed};
use crate::lifecycle;

const INVALID: i32 = -1;
const WORLD: i32 = rushmem_device::arguments::WORLD as i32;
const NODE: i32 = WORLD + 2;

pub struct Entry {
    pub team: Team,
    /// Its collectives use this stream, or on the program's streams its grid barrier.
    pub stream: Stream<'static>,
    num_contexts: i32,
}

pub struct Teams(Mutex<[Option<Arc<Entry>>; Environment::TEAMS]>);

fn entry(job: &'static Job, team: Team, num_contexts: i32) -> Arc<Entry> {
    let stream = succeed(job.create_stream());
    Arc::new(Entry {
        team,
        stream,
        num_contexts,
    })
}

/// The PEs of this machine, if they are evenly spaced, as a team's must be.
fn node(job: &Job, place: Place) -> Result<Option<Team>, Error> {
    let (first, size) = (place.first_on_machine, place.pes_on_machine);
    let machines = job.gather(&first)?;
    let members = Vec::from_iter((0..place.n_pes).filter(|&pe| machines[pe as usize] == first));
    let stride = members.get(1).map_or(1, |second| second - first);
    let is_even = members.windows(2).all(|pair| pair[1] - pair[0] == stride);
    // Teams that share no PE can be split together, and all PEs must take part.
    let (start, size) = if is_even {
        (first, size)
    } else {
        (place.my_pe, 1)
    };
    Ok(job
        .split_strided(job.world(), start, stride as i32, size)?
        .filter(|_| is_even))
}

impl Teams {
    pub fn new(job: &'static Job, place: Place) -> Result<Self, Error> {
        let predefined = [Some(job.world()), Some(job.shared()), node(job, place)?];
        let at = |index: usize| Some(entry(job, (*predefined.get(index)?)?, 0));
        Ok(Self(Mutex::new(std::array::from_fn(at))))
    }

    pub fn table(&self) -> [Team; Environment::TEAMS] {
        let entries = succeed(self.0.lock());
        (entries.each_ref()).map(|entry| entry.as_ref().map_or(Team::zeroed(), |it| it.team))
    }

    /// `None` for the invalid handle. Any other without a team ends the job.
    fn unless_invalid(&self, handle: i32) -> Option<Arc<Entry>> {
        let entry = succeed(self.0.lock())
            .get(handle as usize)
            .cloned()
            .flatten();
        match handle {
            _ if entry.is_some() => entry,
            INVALID => None,
            NODE => fail!("the node is no team, because its PEs are not evenly spaced"),
            _ => fail!("{handle} is not a team, or has been destroyed"),
        }
    }

    /// A handle without a team ends the job.
    pub fn get(&self, handle: i32) -> Arc<Entry> {
        self.unless_invalid(handle)
            .unwrap_or_else(|| fail!("the team is TEAM_INVALID"))
    }

    fn add(&self, job: &'static Job, team: Option<Team>, num_contexts: i32) -> i32 {
        not_negative::<_, u32>("num_contexts", num_contexts);
        team.map_or(INVALID, |team| {
            let mut entries = succeed(self.0.lock());
            let free = (NODE as usize + 1..entries.len()).find(|&index| entries[index].is_none());
            let free = free.expect("the core has no more teams than there are places");
            entries[free] = Some(entry(job, team, num_contexts));
            free as i32
        })
    }
}

/// This PE's rank and the size, or -1 twice. A program asks for some before it chooses its GPU.
fn rank_and_size(handle: i32) -> (i32, i32) {
    let place = lifecycle::place();
    let (rank, size) = match handle {
        WORLD => (place.my_pe, place.n_pes),
        NODE => (place.index_on_machine, place.pes_on_machine),
        _ => match lifecycle::queueing().teams.unless_invalid(handle) {
            Some(entry) => (entry.team.my_pe(), entry.team.n_pes()),
            None => return (-1, -1),
        },
    };
    (rank as i32, size as i32)
}

/// The teams, or `None` if the PEs agree that they cannot be made.
fn split<T>(parent: i32, how: impl FnOnce(&Job, Team) -> Option<Result<T, Error>>) -> Option<T> {
    let this = lifecycle::complete();
    match how(this.job, this.teams.unless_invalid(parent)?.team)? {
        Err(Error::Team(_)) => None,
        outcome => Some(succeed(outcome)),
    }
}

/// Gives each new team's handle to the program, and the teams to the kernels.
unsafe fn announce<const N: usize>(teams: [(Option<Team>, i32, *mut i32); N]) {
    let this = lifecycle::complete();
    for (team, num_contexts, handle) in teams {
        // SAFETY: the caller's variable.
        unsafe {
            give(
                "the new team",
                handle,
                this.teams.add(this.job, team, num_contexts),
            )
        };
    }
    this.publish();
}

export! {
    fn team_my_pe(handle: i32) -> i32 {
        rank_and_size(handle).0
    }

    fn team_n_pes(handle: i32) -> i32 {
        rank_and_size(handle).1
    }

    fn team_translate_pe(from: i32, pe: u32, to: i32) -> i32 {
        let teams = &lifecycle::queueing().teams;
        let both = teams.unless_invalid(from).zip(teams.unless_invalid(to));
        both.and_then(|(from, to)| from.team.translate(pe, to.team))
            .map_or(-1, |rank| rank as i32)
    }

    fn pe_in_world(handle: i32, pe: i32) -> u32 {
        let this = lifecycle::queueing();
        let team = this.teams.get(handle).team;
        let found = team.translate(pe as u32, this.job.world());
        found.unwrap_or_else(|| {
            fail!(
                "PE {pe} is not among the {} of the context's team",
                team.n_pes()
            )
        })
    }

    fn team_contexts(handle: i32, count: *mut i32) -> i32 {
        let entry = lifecycle::complete().teams.unless_invalid(handle);
        // SAFETY: the caller's field.
        entry
            .map(|it| unsafe { give("config", count, it.num_contexts) })
            .is_none()
            .into()
    }

    fn team_split_strided(
        parent: i32,
        start: i32,
        stride: i32,
        size: i32,
        contexts: i32,
        handle: *mut i32,
    ) -> i32 {
        let made = split(parent, |job, parent| {
            Some(job.split_strided(
                parent,
                start.try_into().ok()?,
                stride,
                size.try_into().ok()?,
            ))
        });
        // SAFETY: the caller's promise.
        unsafe { announce([(made.flatten(), contexts, handle)]) };
        made.is_none().into()
    }

    fn team_split_2d(
        parent: i32,
        columns: i32,
        x_contexts: i32,
        x: *mut i32,
        y_contexts: i32,
        y: *mut i32,
    ) -> i32 {
        let (row, column) = split(parent, |job, parent| {
            Some(job.split_2d(parent, columns.try_into().ok()?))
        })
        .unzip();
        // SAFETY: the caller's promise.
        unsafe { announce([(row, x_contexts, x), (column, y_contexts, y)]) };
        row.is_none().into()
    }

    fn team_destroy(handle: i32) {
        if lifecycle::is_exiting() {
            return;
        }
        if (WORLD..=NODE).contains(&handle) {
            fail!("only a team that was split can be destroyed");
        }
        let this = lifecycle::complete();
        if let Some(entry) = this.teams.unless_invalid(handle) {
            // First, since the core may then give the team's room to another thread's split.
            succeed(this.teams.0.lock())[handle as usize] = None;
            succeed(this.job.destroy_team(entry.team));
            this.publish();
        }
    }
}
