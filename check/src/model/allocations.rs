//! Which parts of the heap a PE may use.

use std::collections::BTreeMap;

use super::Names;
use crate::op::{Span, Who};

struct Allocation {
    bytes: usize,
    address: usize,
    /// Static variables have no maker.
    made: Option<Who>,
    freed: Option<Who>,
}

/// One PE's, by offset. A freed one stays until its room is used again.
#[derive(Default)]
pub(super) struct Allocations {
    all: BTreeMap<usize, Allocation>,
    /// How many there have been.
    pub(super) count: u64,
}

impl Allocations {
    pub(super) fn add(&mut self, span: Span, address: usize, made: Option<Who>) {
        self.count += 1;
        if span.bytes == 0 {
            return;
        }
        while let Some((&start, last)) = self.all.range(..span.end()).next_back()
            && start + last.bytes > span.start
        {
            self.all.remove(&start);
        }
        let allocation = Allocation {
            bytes: span.bytes,
            address,
            made,
            freed: None,
        };
        self.all.insert(span.start, allocation);
    }

    pub(super) fn free(&mut self, offset: usize, who: Who) {
        if let Some(allocation) = self.all.get_mut(&offset) {
            allocation.freed.get_or_insert(who);
        }
    }

    /// The last one that starts no later than `span`, and how far into it that is.
    fn around(&self, span: Span) -> Option<(&Allocation, usize)> {
        let (start, allocation) = self.all.range(..=span.start).next_back()?;
        Some((allocation, span.start - start))
    }

    /// What is wrong with using `span`, if anything.
    pub(super) fn flaw(&self, span: Span, names: Names) -> Option<String> {
        match self.around(span) {
            None => Some("is outside all allocations".into()),
            Some((it, distance)) => match it.freed {
                Some(who) if distance < it.bytes => {
                    Some(format!("was freed by {}", names.who(who)))
                }
                _ if distance + span.bytes > it.bytes => {
                    Some("reaches past the end of its allocation".into())
                }
                _ => None,
            },
        }
    }

    /// The address of `offset` on this PE.
    pub(super) fn address(&self, offset: usize) -> Option<usize> {
        let (start, allocation) = self.all.range(..=offset).next_back()?;
        Some(allocation.address + offset - start)
    }

    pub(super) fn describe(&self, span: Span, names: Names) -> String {
        let Span { pe, start, bytes } = span;
        let place = |address| format!("{bytes} bytes at {address:#x} on PE {pe}");
        match self.around(span).filter(|_| !span.is_private()) {
            None if span.is_private() => place(start - Span::PRIVATE),
            None => format!("{bytes} bytes at offset {start:#x} of PE {pe}'s heap"),
            Some((it, distance)) => match it.made {
                None => place(it.address + distance) + ", in static variables",
                Some(who) => format!(
                    "{}, from byte {distance} of the {} allocated at {}",
                    place(it.address + distance),
                    it.bytes,
                    names.site(who)
                ),
            },
        }
    }
}
