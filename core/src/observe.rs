//! What a checker or a tracer hears of, beside what passes through its transport.
//!
//! An observed job's [`State`](crate::device::State) maps no PE, so the paths to mapped PEs have
//! nothing to test. Only CPU threads are ever observed.

use core::fmt;
use core::panic::Location;

use crate::arch::IS_GPU;
use crate::{AnyReduction, Ctx, Group, SymSlice, Team};

pub use crate::long_wait::{LongWaits, Report, Wait};
pub use crate::wait::ATTEMPTS_A_LOOK;

/// A place in the source.
pub type Place = &'static Location<'static>;

/// Something that a thread does.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// It is about to call the transport.
    Call,
    /// It is about to access an address, so many bytes, and whether it writes them.
    Plain(usize, usize, bool),
    /// It starts to wait.
    WaitStarts,
    /// That wait is over.
    WaitEnds,
    /// It has found its condition met at this offset, in so many bytes.
    Saw(usize, usize),
    /// A test has failed.
    Tested,
    /// Its group starts a collective.
    Enter(Collective),
    /// That collective is over.
    Leave(Collective),
}

static OBSERVER: spin::Once<fn(Place, Event)> = spin::Once::new();

/// Sets who hears of events in this process. Only the first call counts.
pub fn set_observer(observer: fn(Place, Event)) {
    OBSERVER.call_once(|| observer);
}

#[inline(always)]
pub(crate) fn tell(place: Place, event: Event) {
    if !IS_GPU && let Some(observer) = OBSERVER.get() {
        observer(place, event);
    }
}

macro_rules! kinds {
    ($($variant:ident $name:literal)*) => {
        /// A collective, or a step that all PEs of a job take together.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Kind { $(#[doc = $name] $variant,)* }

        impl Kind {
            /// What reports call it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

kinds! {
    Barrier "barrier" Sync "sync" Broadcast "broadcast" Collect "collect" Fcollect "fcollect"
    Alltoall "all-to-all" StridedAlltoall "strided all-to-all" Alltoallv "all-to-all with counts"
    Reduce "reduction" ReduceScatter "reduce-scatter" InclusiveScan "inclusive scan"
    ExclusiveScan "exclusive scan" Split "team split" Destroy "team destroy"
    Allocate "allocation" Free "free" Gather "gather" Finalize "finalize"
}

/// A team as all its members see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Members {
    start: u32,
    stride: i32,
    /// How many they are.
    pub size: u32,
    slot: u32,
}

impl Members {
    /// Whether they are the job itself, whose steps are apart from any team's.
    pub fn is_job(self) -> bool {
        self.slot == u32::MAX
    }

    /// The job's numbers for them.
    pub fn pes(self) -> impl Iterator<Item = u32> {
        (0..self.size as i32).map(move |rank| self.start.wrapping_add_signed(rank * self.stride))
    }
}

/// One PE's call of a collective.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Collective {
    /// Which.
    pub kind: Kind,
    /// Among whom.
    pub team: Members,
    /// The job's number for the only PE that sends.
    pub root: Option<u32>,
    /// How it combines, if that is a standard way.
    pub reduction: Option<AnyReduction>,
    /// The size that all PEs must agree on.
    pub bytes: usize,
    /// The offset and the size of what it reads on this PE.
    pub source: [usize; 2],
    /// The same of what it writes.
    pub dest: [usize; 2],
}

impl Collective {
    /// A step of a job of `pes` PEs.
    pub fn of_job(kind: Kind, pes: u32) -> Self {
        let team = Team {
            start: 0,
            stride: 1,
            size: pes,
            rank: 0,
            slot: u32::MAX,
            generation: 0,
        };
        Self::new(kind, team)
    }

    pub(crate) fn new(kind: Kind, team: Team) -> Self {
        let team = Members {
            start: team.start,
            stride: team.stride,
            size: team.size,
            slot: team.slot,
        };
        Self {
            kind,
            team,
            root: None,
            reduction: None,
            bytes: 0,
            source: [0; 2],
            dest: [0; 2],
        }
    }

    pub(crate) fn moving(self, dest: SymSlice<u8>, source: SymSlice<u8>, bytes: usize) -> Self {
        let [dest, source] = [dest, source].map(|it| [it.offset(), it.len()]);
        Self {
            dest,
            source,
            bytes,
            ..self
        }
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.kind.name())?;
        (self.reduction).map_or(Ok(()), |how| write!(f, " ({how})"))?;
        if self.bytes > 0 {
            write!(f, " of {} bytes", self.bytes)?;
        }
        (self.root).map_or(Ok(()), |root| write!(f, " from PE {root}"))?;
        let Members {
            start,
            stride,
            size,
            slot,
        } = self.team;
        match slot {
            u32::MAX => Ok(()),
            0 => write!(f, " on the world"),
            1 => write!(f, " on the shared team"),
            _ => write!(
                f,
                " on team {slot} (start {start}, stride {stride}, size {size})"
            ),
        }
    }
}

impl<G: Group> Ctx<'_, G> {
    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.state.mapped_pes == 0 && self.lane.host().is_some_and(|it| it.unobserved.is_some())
    }

    #[inline(always)]
    pub(crate) fn tell(&self, place: Place, event: Event) {
        if self.is_observed() {
            tell(place, event);
        }
    }

    /// This context as it would be if nobody observed the job.
    #[inline(always)]
    pub(crate) fn unobserved(&self) -> Self {
        let mut plain = *self;
        if self.state.mapped_pes == 0
            && let Some((host, mapped_pes)) = self.lane.host().and_then(|it| it.unobserved)
        {
            (plain.lane, plain.state.mapped_pes) = (self.lane.with_host(host), mapped_pes);
        }
        plain
    }

    /// Starts a collective, and returns the context for its own work, which is not the program's.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn announce(&self, call: impl FnOnce() -> Collective) -> Self {
        if self.is_observed() {
            self.tell_as_group(Event::Enter(call()));
        }
        self.unobserved()
    }

    /// Ends what `announce` has started.
    #[inline(always)]
    #[track_caller]
    pub(crate) fn conclude(&self, call: impl FnOnce() -> Collective) {
        if self.is_observed() {
            self.tell_as_group(Event::Leave(call()));
        }
    }

    /// Takes a copy, so that the caller's context can stay in registers.
    #[cold]
    #[track_caller]
    fn tell_as_group(self, event: Event) {
        self.sync_threads();
        if self.is_leader() {
            if let Event::Enter(call) = event
                && matches!(call.kind, Kind::Barrier | Kind::Destroy)
            {
                self.drain_network();
            }
            tell(Location::caller(), event);
        }
        self.sync_threads();
    }
}
