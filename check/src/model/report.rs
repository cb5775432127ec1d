//! Puts mistakes into words.

use std::fmt::Write;

use rushmem_core::device::CONTROL_BYTES;
use rushmem_core::observe::Wait;

use super::order::Race;
use super::{Checker, Verdict};
use crate::Log;
use crate::op::{Span, Thread, Who};

/// The most PEs that a report on a deadlock lists.
const LISTED_PES: usize = 32;

/// Looks up the places that PEs have named.
#[derive(Clone, Copy)]
pub(super) struct Names<'a>(pub(super) &'a Log);

impl Names<'_> {
    pub(super) fn site(self, who: Who) -> String {
        self.0.text(who.pe, who.site)
    }

    pub(super) fn who(self, who: Who) -> String {
        format!("{} at {}", Thread(who.pe, who.lane), self.site(who))
    }
}

impl Checker {
    fn memory(&self, span: Span) -> String {
        self.allocations[span.pe as usize].describe(span, Names(&self.log))
    }

    pub(super) fn require_allocated(&self, who: Who, name: &str, span: Span) -> Verdict {
        if span.is_private() || span.start < CONTROL_BYTES {
            return Ok(());
        }
        // The PE's own books, since the target's may be behind.
        let (own, names) = (&self.allocations[who.pe as usize], Names(&self.log));
        own.flaw(span, names).map_or(Ok(()), |flaw| {
            let memory = own.describe(Span { pe: who.pe, ..span }, names);
            Err(format!(
                "memory is used that {flaw}\n  access:  {name}, aimed at PE {}, by {}\n  memory:  {memory}",
                span.pe,
                names.who(who)
            ))
        })
    }

    pub(super) fn race(&self, race: &Race) -> String {
        let (Race { first, second, .. }, names) = (race, Names(&self.log));
        let is_loan = first.is_pending && !first.kind.is_sent() && first.span.pe == first.who.pe;
        let problem = match is_loan {
            true => "a non-blocking operation's buffer is used before it is complete",
            false => "nothing orders two accesses to the same memory",
        };
        let is_elsewhere = first.is_pending && first.route.is_some_and(|it| it.queue.class != 0);
        let context = if is_elsewhere {
            " on a context other than the default"
        } else {
            ""
        };
        format!(
            "{problem}\n  first:   {}{context}, by {}\n  second:  {}, by {}\n  memory:  {}\n  missing: {}",
            first.name(),
            names.who(first.who),
            second.name(),
            names.who(second.who),
            self.memory(race.shared),
            first.remedy(second)
        )
    }

    pub(super) fn deadlock(&self) -> String {
        let (mut report, names) = ("deadlock: all PEs wait".to_owned(), Names(&self.log));
        for (pe, waits) in (0..).zip(&self.standstill.pes).take(LISTED_PES) {
            let mut is_in_collective = false;
            for (who, call, late) in self.meetings.entered_by(pe) {
                is_in_collective = true;
                let _ = write!(report, "\n  {}: {call}", names.who(who));
                if !late.is_empty() {
                    let late = Vec::from_iter(late.iter().take(LISTED_PES).map(u32::to_string));
                    let _ = write!(report, "; not called by PE {}", late.join(", "));
                }
            }
            let is_new = |wait: &Wait| !(is_in_collective && wait.is_in_collective());
            for &(who, wait) in &waits.listed {
                if let Some(wait) = wait.filter(is_new) {
                    let address = self.allocations[pe as usize].address(wait.offset);
                    let wait = wait.at(address.unwrap_or_default());
                    let _ = write!(report, "\n  {}: {wait}", names.who(who));
                }
            }
        }
        report
    }
}
