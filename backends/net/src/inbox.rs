//! What a poll found.

use std::ops::Range;

use crate::Token;

/// Messages that have arrived and operations that are done.
#[derive(Debug, Default)]
pub struct Inbox {
    bytes: Vec<u8>,
    messages: Vec<Range<usize>>,
    done: Vec<(Token, u64)>,
}

impl Inbox {
    /// Keeps a copy of a message.
    #[inline]
    pub fn push_message(&mut self, message: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(message);
        self.messages.push(start..self.bytes.len());
    }

    /// Notes that an operation is done. `old` counts only for an atomic that fetches.
    #[inline]
    pub fn push_done(&mut self, token: Token, old: u64) {
        self.done.push((token, old));
    }

    /// Whether nothing has happened.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty() && self.done.is_empty()
    }

    pub(crate) fn messages(&self) -> impl Iterator<Item = &[u8]> {
        self.messages.iter().map(|range| &self.bytes[range.clone()])
    }

    pub(crate) fn done(&self) -> &[(Token, u64)] {
        &self.done
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.messages.clear();
        self.done.clear();
    }
}
