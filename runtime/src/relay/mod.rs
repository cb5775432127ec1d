//! Lets kernels use the transport, and the transport use a heap in GPU memory.

mod courier;
mod inbox;
mod pages;
mod rings;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rushmem_core::BackendError;
use rushmem_core::device::Memory;
use rushmem_core::proxy;
use rushmem_core::transport::Transport;

pub(crate) use self::courier::Courier;
pub(crate) use self::inbox::Inbox;
pub(crate) use self::pages::Pages;
use self::rings::Rings;
use crate::process::lock;
use crate::{Error, fatal};

/// A kernel cannot wake the host, so an idle proxy looks at the rings this often.
const NAP: Duration = Duration::from_millis(4);

/// Empty rounds after which the proxy lets other threads have its core.
const ROUNDS_BEFORE_YIELD: u32 = 2000;

/// The host's end of the kernels' rings, and a thread that serves them.
pub(crate) struct Proxy {
    service: Arc<Service>,
    thread: Option<JoinHandle<()>>,
    address: usize,
}

struct Service {
    rings: Mutex<Rings>,
    transport: Arc<dyn Transport>,
    stopped: AtomicBool,
}

impl Proxy {
    /// The thread spins while a `courier` runs, and so while kernels do. Without one it only helps
    /// out: a simulated kernel serves the rings whenever it waits. It is `polite` if cores are few.
    /// If the job `has_guests`, a kernel may run at any time.
    pub(crate) fn start(
        memory: &Arc<dyn Memory>,
        transport: Arc<dyn Transport>,
        courier: Option<Arc<Courier>>,
        polite: bool,
        has_guests: bool,
    ) -> Result<Self, Error> {
        let rings = Rings::new(memory, transport.clone())?;
        let address = rings.address();
        let service = Arc::new(Service {
            rings: Mutex::new(rings),
            transport,
            stopped: AtomicBool::new(false),
        });
        let (served, spins) = (
            service.clone(),
            if polite { 0 } else { ROUNDS_BEFORE_YIELD },
        );
        let serve = move || {
            courier
                .iter()
                .for_each(|courier| courier.wakes(thread::current()));
            fatal::unless_served(served.serve(courier.as_deref(), spins, has_guests));
        };
        let thread = thread::Builder::new().name("rushmem proxy".to_owned());
        Ok(Self {
            thread: Some(
                thread
                    .spawn(serve)
                    .map_err(Error::system("start a thread"))?,
            ),
            service,
            address,
        })
    }

    /// What the state of a launch on stream `index` holds. Streams start at different rings.
    pub(crate) fn address(&self, index: usize) -> usize {
        proxy::address(self.address, index)
    }

    /// What a waiting thread calls to move the rings and the transport along.
    pub(crate) fn poller(&self) -> impl Fn() -> Result<(), BackendError> + Send + Sync + use<> {
        let service = self.service.clone();
        move || service.poll().map(drop)
    }

    /// Hands the transport all that kernels which have ended left in the rings. If others may still
    /// run, their gaps are waited out by the tickets in `heap`, which the host can read.
    pub(crate) fn drain(&self, heap: Option<usize>) -> Result<(), BackendError> {
        // SAFETY: the heap's control area.
        let taken = heap.map(|heap| unsafe { proxy::tickets_taken(heap) });
        loop {
            let mut rings = lock(&self.service.rings);
            rings.empty()?;
            if taken
                .is_none_or(|taken| taken.into_iter().zip(rings.received()).all(|(a, b)| a <= b))
            {
                break;
            }
            drop(rings);
            thread::yield_now();
        }
        self.service.transport.progress()
    }

    /// Ends the thread.
    pub(crate) fn stop(&self) {
        self.service.stopped.store(true, Ordering::Relaxed);
        if let Some(thread) = &self.thread {
            thread.thread().unpark();
            while !thread.is_finished() {
                thread::yield_now();
            }
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Service {
    /// Says whether it found a request.
    fn poll(&self) -> Result<bool, BackendError> {
        let found = match self.rings.try_lock() {
            Ok(mut rings) => rings.round()?,
            Err(_) => false,
        };
        self.transport.progress().map(|()| found)
    }

    fn serve(
        &self,
        courier: Option<&Courier>,
        spins: u32,
        has_guests: bool,
    ) -> Result<(), BackendError> {
        let mut empty_rounds = u32::MAX;
        while !self.stopped.load(Ordering::Relaxed) {
            let is_needed = |it: &Courier| has_guests || it.is_running() || empty_rounds < spins;
            let found = if courier.is_some_and(is_needed) {
                if empty_rounds >= spins {
                    thread::yield_now();
                }
                self.poll()?
            } else {
                thread::park_timeout(NAP);
                // The transport's own thread must not take this for a PE that polls.
                let found = lock(&self.rings).round()?;
                found && self.transport.progress().map(|()| true)?
            };
            empty_rounds = if found {
                0
            } else {
                empty_rounds.saturating_add(1)
            };
        }
        Ok(())
    }
}
