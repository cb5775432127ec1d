//! Keeps the courier kernel running whenever it is needed. See [`rushmem_core::proxy::courier`].

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use rushmem_core::BackendError;
use rushmem_core::device::{Device, Launch, ModuleId, Shape, State, StreamId};
use rushmem_core::proxy::courier::{Inbox, MOST_THREADS, Notice, Orders, WORKGROUP_MEMORY};
use rushmem_core::proxy::{self, stand_in};
use rushmem_core::transport::Transport;
use rushmem_stream_kernels::courier::rushmem_courier;

use super::pages::Pages;
use crate::backends::OpenDevice;
use crate::process::lock;
use crate::{Error, fatal, host};

const NOTICE_PAGE: usize = 4096;

/// How often the thread asks whether the kernel has left. Waiting in the driver would spin.
const END_POLL: Duration = Duration::from_micros(200);

/// The kernel's ring, and a thread that launches it.
pub(crate) struct Courier {
    pub(super) ring: Inbox,
    /// The requests that have been put into the ring.
    sent: AtomicU64,
    /// Set by whoever needs the kernel, and cleared just before it is launched.
    wanted: AtomicBool,
    stopped: AtomicBool,
    thread: Mutex<Option<JoinHandle<()>>>,
    launcher: OnceLock<Thread>,
    proxy: OnceLock<Thread>,
    stand_in_orders: Option<[usize; 3]>,
    pages: Pages,
}

impl Courier {
    /// Requests may name the PEs that `state` maps. `idle` is a transport that is never called.
    pub(crate) fn start(
        open: &OpenDevice,
        module: ModuleId,
        state: State,
        idle: Arc<dyn Transport>,
        has_guests: bool,
    ) -> Result<Arc<Self>, Error> {
        let pages = Pages::new(&open.memory, NOTICE_PAGE + Inbox::BYTES)?;
        let courier = Arc::new(Self {
            // SAFETY: zeroed pages, which live as long as the ring.
            ring: unsafe { Inbox::new(proxy::Memory, pages.address + NOTICE_PAGE) },
            sent: AtomicU64::new(0),
            wanted: AtomicBool::new(false),
            stopped: AtomicBool::new(false),
            thread: Mutex::default(),
            launcher: OnceLock::new(),
            proxy: OnceLock::new(),
            stand_in_orders: has_guests
                .then(|| stand_in::orders(pages.address + NOTICE_PAGE, &state)),
            pages,
        });
        let (device, own) = (open.device.clone(), courier.clone());
        let stream = device.create_stream(true)?;
        let launch = move || {
            fatal::unless_served(own.keep_launching(&*device, (module, stream), state, &*idle));
            // SAFETY: the thread's own stream.
            unsafe { device.destroy_stream(stream) };
        };
        let thread = thread::Builder::new().name("rushmem courier".to_owned());
        let thread = thread
            .spawn(launch)
            .map_err(Error::system("start a thread"))?;
        courier.launcher.get_or_init(|| thread.thread().clone());
        *lock(&courier.thread) = Some(thread);
        Ok(courier)
    }

    /// What lets kernels stand in for it, if the job has guests.
    pub(crate) fn stand_in_orders(&self) -> Option<[usize; 3]> {
        self.stand_in_orders
    }

    /// Has `thread` woken whenever the kernel starts.
    pub(super) fn wakes(&self, thread: Thread) {
        self.proxy.get_or_init(|| thread);
    }

    pub(super) fn is_running(&self) -> bool {
        self.notice(Notice::Running).load(Ordering::SeqCst) == 1
    }

    /// Hears that the ring holds requests up to `count`.
    pub(super) fn sent(&self, count: u64) {
        self.sent.store(count, Ordering::SeqCst);
        // If it is about to leave, its thread will find the requests.
        if !self.is_running() {
            self.want();
        }
    }

    /// Runs `queue`, which queues kernels of `threads` that count their exits, once the courier has
    /// its place on the device. It keeps that place until they have ended.
    pub(crate) fn escort<E>(
        &self,
        threads: u64,
        queue: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        self.notice(Notice::Announced)
            .fetch_add(1, Ordering::SeqCst);
        while !self.is_running() {
            self.want();
            thread::yield_now();
        }
        let outcome = queue();
        if outcome.is_ok() {
            self.notice(Notice::Threads)
                .fetch_add(threads, Ordering::SeqCst);
        }
        self.notice(Notice::Queued).fetch_add(1, Ordering::SeqCst);
        outcome
    }

    /// Waits for the kernel to leave, and ends the thread.
    pub(crate) fn stop(&self) {
        self.stopped.store(true, Ordering::SeqCst);
        self.launcher.get().map(Thread::unpark);
        lock(&self.thread).take().map(JoinHandle::join);
    }

    pub(crate) fn want(&self) {
        if !self.wanted.swap(true, Ordering::SeqCst) {
            self.launcher.get().map(Thread::unpark);
        }
    }

    fn notice(&self, notice: Notice) -> &AtomicU64 {
        // SAFETY: a word of the first page. The host and the device never write the same one.
        unsafe { AtomicU64::from_ptr((self.pages.address as *mut u64).add(notice as usize)) }
    }

    fn keep_launching(
        &self,
        device: &dyn Device,
        (module, stream): (ModuleId, StreamId),
        state: State,
        idle: &dyn Transport,
    ) -> Result<(), BackendError> {
        let properties = device.properties();
        let orders = Orders {
            ring: self.pages.address + NOTICE_PAGE,
            notices: self.pages.address,
            ticks_per_millisecond: properties.ticks_per_second / 1000,
        };
        let threads = match properties.image_format {
            Some(_) => MOST_THREADS,
            // Simulated threads only take turns.
            None => 2 * properties.wave_size,
        };
        // SAFETY: this is the only launch, its shape is the one asked for, and the inbox sends only
        // requests for mapped heaps.
        let call = unsafe { rushmem_courier(orders) };
        let launch = Launch {
            module,
            call: call.raw(),
            shape: Shape::new(1, threads).with_workgroup_memory(WORKGROUP_MEMORY),
            state: State {
                workgroup_memory: WORKGROUP_MEMORY,
                ..state
            },
            host: &host::new(idle, None, 0),
        };
        while !self.stopped.load(Ordering::SeqCst) {
            let is_behind = self.ring.freed() < self.sent.load(Ordering::SeqCst);
            if !is_behind && !self.wanted.load(Ordering::SeqCst) {
                thread::park();
                continue;
            }
            // SAFETY: the device's own handles, and the job's heap, which outlives this thread.
            unsafe {
                device.launch(stream, &launch)?;
                while !self.is_running() && !device.is_idle(stream) {
                    thread::yield_now();
                }
                self.proxy.get().map(Thread::unpark);
                while self.is_running() && !device.is_idle(stream) {
                    thread::sleep(END_POLL);
                }
                device.synchronize(stream)?;
            }
            // Whoever still needs it asks again, or has left requests.
            self.wanted.store(false, Ordering::SeqCst);
        }
        Ok(())
    }
}
