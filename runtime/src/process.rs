//! What a PE has once, however often it starts and finalizes the library.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rushmem_bootstrap::{Method, Options, pmix_version};
use rushmem_ipc::{Link, Meeting};

use crate::{Config, Error, UniqueId, fatal, stdio, watcher};

pub(crate) static LINK: OnceLock<Link> = OnceLock::new();

/// The arguments of [`join`].
static JOINED: Mutex<Option<(UniqueId, u32, u32)>> = Mutex::new(None);

/// Whether this process is a PE of a job that a launcher started, or that it has [joined](join).
/// If not, it is a job of one.
pub fn launched() -> bool {
    lock(&JOINED).is_some() || Method::detect() != Method::Alone
}

/// Makes this process PE `pe` of the `pes` that hold `id`, whatever launched it. They meet in their
/// first [`init`](crate::init), and stay one job for as long as they live.
pub fn join(id: &UniqueId, pe: u32, pes: u32) -> Result<(), Error> {
    let most = Meeting::MOST_PES;
    let refusal = if LINK.get().is_some() {
        "this process is already part of a job: call `join` before the first `init`".to_owned()
    } else if !(1..=most).contains(&pes) {
        format!("a job has 1 to {most} PEs, not {pes}")
    } else if pe >= pes {
        format!("a job of {pes} PEs has no PE {pe}")
    } else {
        id.check_role(pe)?;
        *lock(&JOINED) = Some((id.clone(), pe, pes));
        return Ok(());
    };
    Err(Error::Invalid(refusal))
}

/// Says how a job would start here and whether PMIx could be used, as a name and a line each.
#[doc(hidden)]
pub fn describe_start_up() -> [(&'static str, String); 2] {
    let method = match *lock(&JOINED) {
        Some(_) => "a unique id".to_owned(),
        None => Method::detect().to_string(),
    };
    let pmix = pmix_version().map_or_else(|e| format!("no: {e}"), |found| format!("yes: {found}"));
    [("method", method), ("pmix", pmix)]
}

/// Meets the other PEs on first use. One thread calls it at a time.
pub(crate) fn link(config: &Config) -> Result<&'static Link, Error> {
    if let Some(link) = LINK.get() {
        return Ok(link);
    }
    let options = Options {
        timeout: config.timeout,
        interface: config.interface.clone(),
        meeting_port: config.meeting_port,
    };
    if launched() {
        stdio::write_lines_promptly();
    }
    let joined = lock(&JOINED).clone();
    let link = match joined {
        Some((id, pe, pes)) => id.connect(pe, pes, &options)?,
        None => Method::detect().connect(&options)?,
    };
    let link = LINK.get_or_init(|| link);
    fatal::install(link);
    watcher::start(link)?;
    Ok(link)
}

/// Locks `mutex` even after a panic in another thread, such as a simulated kernel's.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
