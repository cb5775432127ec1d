//! Merges the output of several PEs so that no line holds text of two.
//!
//! An unfinished line is held back unless it is huge or may be meant to be seen, like a prompt.
//! Once its start is written it is *open*, and the other PEs' lines wait for its end.

use std::io::{self, Write};
use std::time::{Duration, Instant};

/// How much of a PE's output is held back before that PE has to wait.
const MOST_HELD: usize = 1 << 20;

/// An unfinished line of this age may be a prompt or a progress bar.
const PROMPT_AGE: Duration = Duration::from_millis(50);

/// How long an open line may keep other lines off a terminal.
const TERMINAL_PATIENCE: Duration = Duration::from_secs(1);

/// How long an open line may stand still while it holds up a PE, which its own may be waiting for.
const DEADLOCK_PATIENCE: Duration = Duration::from_secs(3);

/// C writes to a pipe in multiples of this when its buffer is full, wherever the line is.
const C_BUFFER: usize = 4096;

pub(super) struct Lines<W> {
    sink: W,
    is_terminal: bool,
    sources: Vec<Source>,
    /// The PE whose line is open, and when it last grew.
    open: Option<(usize, Instant)>,
}

#[derive(Default)]
struct Source {
    held: Vec<u8>,
    /// How many of the held bytes are whole lines.
    whole: usize,
    held_since: Option<Instant>,
    may_be_prompt: bool,
    has_ended: bool,
}

impl Source {
    fn is_full(&self) -> bool {
        self.held.len() >= MOST_HELD
    }

    /// When it has something to write.
    fn due(&self) -> Option<Instant> {
        let since = self.held_since?;
        match self.whole > 0 || self.has_ended || self.is_full() {
            true => Some(since),
            false => self.may_be_prompt.then(|| since + PROMPT_AGE),
        }
    }
}

impl<W: Write> Lines<W> {
    pub(super) fn new(sink: W, is_terminal: bool, pes: usize) -> Self {
        Self {
            sink,
            is_terminal,
            sources: (0..pes).map(|_| Source::default()).collect(),
            open: None,
        }
    }

    pub(super) fn has_room_for(&self, pe: usize) -> bool {
        !self.sources[pe].is_full()
    }

    pub(super) fn open_pe(&self) -> Option<usize> {
        self.open.map(|(pe, _)| pe)
    }

    /// Takes output of `pe`, where none means its end, and writes what of it can go out now.
    pub(super) fn accept(&mut self, pe: usize, bytes: &[u8], now: Instant) -> io::Result<()> {
        let source = &mut self.sources[pe];
        if let Some(last) = bytes.iter().rposition(|&byte| byte == b'\n') {
            source.whole = source.held.len() + last + 1;
        }
        source.held.extend(bytes);
        source.has_ended = bytes.is_empty();
        if !source.has_ended {
            source.held_since.get_or_insert(now);
        }
        // Only PE 0 can read an answer.
        source.may_be_prompt = self.is_terminal || pe == 0 && !bytes.len().is_multiple_of(C_BUFFER);
        self.write_if_due(pe, now)
    }

    /// Writes what has waited long enough, and returns when more will have.
    pub(super) fn advance(&mut self, now: Instant) -> io::Result<Option<Instant>> {
        let pes = 0..self.sources.len();
        // Starting behind the open line gives each PE its turn.
        let first = self.open_pe().map_or(0, |pe| pe + 1);
        for pe in pes.clone().cycle().skip(first).take(pes.len()) {
            self.write_if_due(pe, now)?;
        }
        Ok(pes.filter_map(|pe| self.turn_of(pe)).min())
    }

    /// Writes all that is held of `pe`, whatever line is open.
    pub(super) fn flush(&mut self, pe: usize, now: Instant) -> io::Result<()> {
        self.write(pe, self.sources[pe].held.len(), now)
    }

    pub(super) fn close_line(&mut self) -> io::Result<()> {
        match self.open.take() {
            Some(_) => self.sink.write_all(b"\n"),
            None => Ok(()),
        }
    }

    /// When `pe` may write.
    fn turn_of(&self, pe: usize) -> Option<Instant> {
        let source = &self.sources[pe];
        match self.open {
            Some((open, _)) if open == pe => source.held_since,
            Some((open, grown)) if !self.sources[open].has_ended => match self.is_terminal {
                true => source.due().map(|due| due + TERMINAL_PATIENCE),
                false => source.is_full().then(|| grown + DEADLOCK_PATIENCE),
            },
            _ => source.due(),
        }
    }

    fn write_if_due(&mut self, pe: usize, now: Instant) -> io::Result<()> {
        if self.turn_of(pe).is_none_or(|turn| turn > now) {
            return Ok(());
        }
        match self.sources[pe].whole {
            0 => self.flush(pe, now),
            whole => self.write(pe, whole, now),
        }
    }

    fn write(&mut self, pe: usize, len: usize, now: Instant) -> io::Result<()> {
        if len == 0 {
            return Ok(());
        }
        if self.open_pe() != Some(pe) {
            self.close_line()?;
        }
        let source = &mut self.sources[pe];
        self.sink.write_all(&source.held[..len])?;
        self.open = (len > source.whole).then_some((pe, now));
        source.held.drain(..len);
        source.whole = 0;
        source.held_since = (!source.held.is_empty()).then_some(now);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is written when, at each millisecond given, a PE says something.
    fn merged(is_terminal: bool, script: &[(u64, usize, &str)]) -> String {
        let (mut lines, start) = (Lines::new(Vec::new(), is_terminal, 3), Instant::now());
        for &(time, pe, text) in script {
            let now = start + Duration::from_millis(time);
            lines.advance(now).unwrap();
            lines.accept(pe, text.as_bytes(), now).unwrap();
            lines.advance(now).unwrap();
        }
        String::from_utf8(lines.sink).unwrap()
    }

    #[test]
    fn a_prompt_is_shown_and_other_lines_wait_for_its_end() {
        let script = [(0, 0, "n? "), (100, 1, "b\n"), (60_000, 0, "7\n")];
        assert_eq!(merged(false, &script[..2]), "n? ");
        assert_eq!(merged(false, &script), "n? 7\nb\n");
    }

    #[test]
    fn a_line_that_a_full_buffer_has_cut_holds_up_nobody() {
        let block = "a".repeat(C_BUFFER);
        let script = [(0, 0, &*block), (0, 2, "c"), (60_000, 1, "b\n")];
        assert_eq!(merged(false, &script), "b\n");
    }

    #[test]
    fn a_progress_bar_gives_way_on_a_terminal() {
        let script = [
            (0, 1, "\r1%"),
            (100, 0, "a\n"),
            (900, 1, "\r2%"),
            (1200, 2, ""),
        ];
        assert_eq!(merged(true, &script), "\r1%\r2%\na\n");
    }

    #[test]
    fn a_last_line_gets_a_newline_only_to_set_it_apart() {
        let script = [(0, 1, "b"), (0, 1, ""), (0, 2, "c"), (0, 2, "")];
        assert_eq!(merged(false, &script), "b\nc");
    }

    #[test]
    fn a_huge_line_is_broken_only_if_it_stands_still_and_holds_up_a_pe() {
        let (huge, many) = ("a".repeat(MOST_HELD), "b\n".repeat(MOST_HELD));
        let script = [
            (0, 1, &*huge),
            (0, 2, &*many),
            (2000, 1, "a"),
            (4000, 0, ""),
        ];
        assert!(merged(false, &script) == format!("{huge}a"));
        let script = [&script[..3], &[(6000, 0, "")]].concat();
        assert!(merged(false, &script) == format!("{huge}a\n{many}"));
    }
}
