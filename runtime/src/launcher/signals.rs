//! The signals that end a job when the launcher gets them.

use std::sync::mpsc::Sender;
use std::{io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::Event;

pub(super) struct SignalWatch(signal_hook::iterator::Handle);

impl SignalWatch {
    pub(super) fn start(events: Sender<Event>) -> io::Result<Self> {
        let mut signals = Signals::new(
            [SIGHUP, SIGINT, SIGTERM]
                .into_iter()
                .filter(|&signal| !is_ignored(signal)),
        )?;
        let watch = Self(signals.handle());
        thread::Builder::new().spawn(move || {
            signals
                .forever()
                .try_for_each(|s| events.send(Event::Signal(s)))
        })?;
        Ok(watch)
    }
}

/// As under `nohup`, where the PEs must inherit that.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: only asks, and zeros are a valid `sigaction` to fill.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}

impl Drop for SignalWatch {
    fn drop(&mut self) {
        self.0.close();
    }
}
