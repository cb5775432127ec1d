//! What a PE has once, however often it starts and finalizes the library.

use std::env;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rushmem_ipc::{Link, Ticket};

use crate::{Config, Error, fatal};

static LINK: OnceLock<Link> = OnceLock::new();

/// Whether a launcher started this process as a PE. If not, it is a job of one.
pub fn launched() -> bool {
    env::var_os(Ticket::VARIABLE).is_some()
}

/// Connects to the launcher on first use. One thread calls it at a time.
pub(crate) fn link(_config: &Config) -> Result<&'static Link, Error> {
    if let Some(link) = LINK.get() {
        return Ok(link);
    }
    let link = match env::var_os(Ticket::VARIABLE) {
        Some(ticket) => Link::connect(ticket.to_string_lossy().parse()?)?,
        None => Link::alone(),
    };
    let link = LINK.get_or_init(|| link);
    fatal::install(link)?;
    Ok(link)
}

/// Locks `mutex` even after a panic in another thread, such as a simulated kernel's.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
