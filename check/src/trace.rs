//! A timeline in Chrome's JSON array format, which Perfetto opens.
//!
//! All PEs append whole lines to one file. The format lets the array stay open, so the file is
//! readable however the job ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use rushmem_core::fault::Position;
use serde_json::{Value, json};

use crate::{Span, lock};

const BUFFER_BYTES: usize = 64 << 10;

/// The tracks of simulated threads come after those of the host's.
const FIRST_LANE: u32 = 1 << 10;

/// One PE's events.
pub struct Trace {
    pe: u32,
    start: SystemTime,
    file: File,
    /// Whole lines, and the first failure to write some.
    unwritten: Mutex<(Vec<u8>, Option<io::Error>)>,
}

impl Trace {
    /// Starts the file afresh. Several PEs may, before any opens it.
    pub fn create(path: &Path) -> io::Result<()> {
        File::create(path)?.write_all_at(b"[\n", 0)
    }

    /// Times count from `start`, which is the same for all PEs.
    pub fn open(path: &Path, pe: u32, start: SystemTime) -> io::Result<Self> {
        let trace = Self {
            pe,
            start,
            file: File::options().append(true).open(path)?,
            unwritten: Mutex::default(),
        };
        let name = json!({"name": format!("PE {pe}")});
        trace.add(
            None,
            json!({"ph": "M", "name": "process_name", "args": name}),
        );
        Ok(trace)
    }

    /// Writes what is held back.
    pub fn flush(&self) {
        self.write(&mut lock(&self.unwritten));
    }

    /// Flushes, and says whether everything since the last call has reached the file.
    pub fn finish(&self) -> io::Result<()> {
        self.flush();
        lock(&self.unwritten).1.take().map_or(Ok(()), Err)
    }

    pub(crate) fn begin(&self, lane: Option<Position>, name: &str, site: &str, to: Option<Span>) {
        let mut args = json!({"at": site});
        if let Some(Span { pe, bytes, .. }) = to {
            (args["pe"], args["bytes"]) = (pe.into(), bytes.into());
        }
        if let Some(Position { workgroup, thread }) = lane {
            (args["workgroup"], args["thread"]) = (workgroup.into(), thread.into());
        }
        self.add(lane, json!({"ph": "B", "name": name, "args": args}));
    }

    pub(crate) fn end(&self, lane: Option<Position>) {
        self.add(lane, json!({"ph": "E"}));
    }

    fn add(&self, lane: Option<Position>, mut event: Value) {
        static THREADS: AtomicU32 = AtomicU32::new(0);
        thread_local!(static THREAD: u32 = THREADS.fetch_add(1, Ordering::Relaxed) % FIRST_LANE);
        let track = lane.map_or(THREAD.with(|number| *number), |lane| {
            FIRST_LANE + lane.workgroup % (1 << 12) * 1024 + lane.thread
        });
        // Perfetto tells threads apart by their number alone, and gives 0 a meaning of its own.
        let track = (self.pe % (1 << 8)) << 23 | (track + 1);
        let time = self.start.elapsed().unwrap_or_default().as_nanos() as f64 / 1e3;
        (event["pid"], event["tid"]) = ((self.pe + 1).into(), track.into());
        event["ts"] = time.into();
        let unwritten = &mut *lock(&self.unwritten);
        let _ = writeln!(unwritten.0, "{event},");
        if unwritten.0.len() >= BUFFER_BYTES {
            self.write(unwritten);
        }
    }

    fn write(&self, (lines, failure): &mut (Vec<u8>, Option<io::Error>)) {
        if let Err(error) = (&self.file).write_all(lines) {
            failure.get_or_insert(error);
        }
        lines.clear();
    }
}
