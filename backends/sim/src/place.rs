//! Which lanes of a wave go first when they have taken different branches.
//!
//! The simulator cannot see a kernel's control flow, so it goes by the order of calls in the source.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt;
use std::panic::Location;

use rushmem_core::cpu::{Point, Site, is_within_core};

type Source = &'static Location<'static>;

/// A wait comes after all else that its operation does, since its peers may wait for that.
const WAIT_STEP: u8 = u8::MAX;

/// Apart from the steps at which lanes ask who is with them.
const CALL_STEP: u8 = WAIT_STEP - 1;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    /// A wave finishes an operation before it starts another.
    WithinOperation,
    /// A lane cannot leave a wait while others go round it again.
    LeavingWait,
    InKernel,
}

/// Where a lane has stopped. The least goes first.
#[derive(Clone, Copy, Eq)]
pub(crate) struct Place {
    stage: Stage,
    site: Site,
}

impl Place {
    pub(crate) fn in_source_order(site: Site) -> Self {
        let stage = Stage::InKernel;
        Self { stage, site }
    }
}

impl Ord for Place {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let ((mine, step), (theirs, their_step)) = (self.site, other.site);
        // Most lanes share one `Location`, which saves comparing file names.
        let by_source = || match std::ptr::eq(mine, theirs) {
            true => Ordering::Equal,
            false => mine.cmp(theirs),
        };
        let by_stage = self.stage.cmp(&other.stage);
        by_stage.then_with(by_source).then(step.cmp(&their_step))
    }
}

impl PartialOrd for Place {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Place {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.stage {
            Stage::WithinOperation => write!(f, "within an operation"),
            Stage::LeavingWait => write!(f, "at the end of a wait"),
            Stage::InKernel => write!(f, "before {}", self.site.0),
        }
    }
}

/// Gives a lane in lock-step its places, from the last call that its kernel made.
#[derive(Default)]
pub(crate) struct Trail(Cell<Option<Source>>);

impl Trail {
    pub(crate) fn at_site(&self, site: Site) -> Place {
        let is_call = matches!(site.1, 0 | CALL_STEP) && !is_within_core(site.0);
        if !is_call {
            let stage = Stage::WithinOperation;
            return Place { stage, site };
        }
        self.0.set(Some(site.0));
        Place::in_source_order(site)
    }

    pub(crate) fn at_point(&self, source: Source, point: Point) -> Place {
        match point {
            Point::Call | Point::Barrier => self.at_site((source, CALL_STEP)),
            Point::Wait => Place::in_source_order((self.0.get().unwrap_or(source), WAIT_STEP)),
            Point::Waited => Place {
                stage: Stage::LeavingWait,
                site: (source, WAIT_STEP),
            },
        }
    }
}
