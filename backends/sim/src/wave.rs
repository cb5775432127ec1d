//! The lanes of one wave: who runs next, and who has converged.

use std::panic::Location;

use rushmem_core::LaneMask;
use rushmem_core::cpu::Exchange;
use rushmem_core::fault::Position;

use crate::grid::Run;
use crate::lane::{Lane, Stop};
use crate::place::Place;
use crate::starvation::Starvation;

/// Every lane that is alive is in exactly one of the other masks.
pub(crate) struct Wave {
    lanes: Vec<Lane>,
    alive: u64,
    ready: u64,
    converging: u64,
    exchanging: u64,
    at_barrier: u64,
    starvation: Starvation,
}

impl Wave {
    pub(crate) fn new(workgroup: u32, threads: std::ops::Range<u32>) -> Self {
        let all = LaneMask::first(threads.len() as u32).0;
        Self {
            lanes: threads
                .map(|thread| Lane::new(Position { workgroup, thread }))
                .collect(),
            alive: all,
            ready: all,
            converging: 0,
            exchanging: 0,
            at_barrier: 0,
            starvation: Starvation::default(),
        }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.alive == 0
    }

    /// Lanes that have exited count as arrived, as on a GPU.
    pub(crate) fn is_at_barrier(&self) -> bool {
        self.at_barrier == self.alive
    }

    /// Each lane, and the barrier that it is at unless it has ended.
    pub(crate) fn barriers(&self) -> impl Iterator<Item = (Position, Option<&Location<'static>>)> {
        self.lanes.iter().map(|lane| match lane.stop {
            Stop::Barrier(place, _) => (lane.position, Some(place)),
            _ => (lane.position, None),
        })
    }

    pub(crate) fn barrier_votes(&self) -> usize {
        let votes = |lane: &&Lane| matches!(lane.stop, Stop::Barrier(_, true));
        self.lanes.iter().filter(votes).count()
    }

    pub(crate) fn leave_barrier(&mut self, votes: usize) {
        self.lanes
            .iter_mut()
            .for_each(|lane| lane.reply.value = votes as u64);
        self.ready = std::mem::take(&mut self.at_barrier);
    }

    /// Runs until no lane can go on without another wave or PE. If lanes are polling memory,
    /// returns the fewest attempts that any has made.
    ///
    /// # Safety
    /// As for [`Lane::resume`].
    pub(crate) unsafe fn run(&mut self, run: &Run, memory: usize) -> Option<u32> {
        let (mut paused, mut fewest_attempts) = (0, u32::MAX);
        while self.ready != 0 {
            let start = run.schedule.pick(self.lanes.len()) as u32;
            for turned in LaneMask(std::mem::take(&mut self.ready).rotate_right(start)).lanes() {
                let lane = (turned + start) % 64;
                let bit = 1 << lane;
                // SAFETY: the caller's promise.
                match unsafe { self.lanes[lane as usize].resume(run, memory) } {
                    Stop::Converge(_) => self.converging |= bit,
                    Stop::Exchange { .. } => self.exchanging |= bit,
                    Stop::Barrier(..) => self.at_barrier |= bit,
                    Stop::Exit => self.alive &= !bit,
                    Stop::Pause(attempts) => {
                        paused |= bit;
                        fewest_attempts = fewest_attempts.min(attempts);
                    }
                }
            }
            self.complete_exchanges();
            let is_held = run.lock_step && paused != 0;
            if self.ready == 0 && !is_held {
                self.converge(run);
            }
        }
        if let Some(starved) = self.starvation.lane_held_for_long(self.converging) {
            self.warn(run, starved, LaneMask(paused).lowest());
        }
        self.ready = paused;
        (paused != 0).then_some(fewest_attempts)
    }

    fn complete_exchanges(&mut self) {
        let mut unseen = self.exchanging;
        while unseen != 0 {
            let (wanted, ..) = self.offer(LaneMask(unseen).lowest());
            let (mut present, mut nonzero) = (0, LaneMask(0));
            for lane in LaneMask(unseen).lanes() {
                let (mask, value, _) = self.offer(lane);
                if mask == wanted {
                    present |= 1 << lane;
                    nonzero.0 |= u64::from(value != 0) << lane;
                }
            }
            unseen &= !present;
            if present == wanted.0 & self.alive {
                for lane in LaneMask(present).lanes() {
                    let (_, value, _) = self.offer(self.offer(lane).2);
                    self.lanes[lane as usize].reply = Exchange { value, nonzero };
                }
                self.exchanging &= !present;
                self.ready |= present;
            }
        }
    }

    /// A lane's mask, value and source lane. Like a GPU's, a lane that takes no part offers junk.
    fn offer(&self, lane: u32) -> (LaneMask, u64, u32) {
        match self.lanes.get(lane as usize).map(|lane| lane.stop) {
            Some(Stop::Exchange { mask, value, from }) => (mask, value, from),
            _ => (LaneMask(0), 0xdead_dead_dead_dead, 0),
        }
    }

    fn place(&self, lane: u32) -> Option<Place> {
        match self.lanes[lane as usize].stop {
            Stop::Converge(place) => Some(place),
            _ => None,
        }
    }

    /// It is no error, since the lane that spins may be waiting for a slow peer.
    fn warn(&self, run: &Run, starved: u32, spinning: u32) {
        if let Some(place) = self.place(starved)
            && !run.has_warned.replace(true)
        {
            eprintln!(
                "rushmem: {} has stood still for seconds {place}, because lane {spinning} of its \
                 wave spins. If that lane waits for this one, the kernel never ends on an AMD GPU.",
                self.lanes[starved as usize].position
            );
        }
    }

    /// Releases the lanes at the earliest place. They can then catch up with those that skipped a
    /// branch or left a loop, which is how a GPU reconverges.
    fn converge(&mut self, run: &Run) {
        let places = LaneMask(self.converging).lanes();
        let Some(earliest) = places.filter_map(|lane| self.place(lane)).min() else {
            return;
        };
        let there = LaneMask(self.converging)
            .lanes()
            .filter(|&lane| self.place(lane) == Some(earliest))
            .fold(0, |mask, lane| mask | 1 << lane);
        let released = match run.lock_step {
            true => LaneMask(there),
            false => run.schedule.split(LaneMask(there)),
        };
        self.starvation.release(released);
        for lane in released.lanes() {
            self.lanes[lane as usize].reply.nonzero = released;
        }
        self.converging &= !released.0;
        self.ready = released.0;
    }
}
