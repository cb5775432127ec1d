//! A PE's membership of its job.

use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use rushmem_core::Ctx;
use rushmem_core::device::{ModuleId, Properties, State};
use rushmem_core::fault::{Cause, Fault};
use rushmem_core::observe::Kind;
use rushmem_core::transport::Pending;
use rushmem_ipc::{Heaps, Link, Segment};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::allocator::Allocator;
use crate::backends::OpenDevice;
use crate::module::Loaded;
use crate::observation::{self, called};
use crate::process::{self, lock};
use crate::rendezvous::Rendezvous;
use crate::stream::Streams;
use crate::transports::{Choice, is_one_machine};
use crate::wiring::Wiring;
use crate::{Config, DeviceKind, Error, long_wait};

/// The job, and its handles that are not finalized. A job that failed stays here until the process
/// ends, because taking it down could wait for good on a kernel that waits for a peer.
pub(crate) static CURRENT: Mutex<Option<(Arc<Shared>, usize)>> = Mutex::new(None);

/// This PE's handle to its job. Any thread may use it at any time; calls that all PEs make together
/// must come in the same order on each.
///
/// A PE that exits without [`finalize`](Job::finalize) ends the job with an error.
#[must_use = "a job must be finalized"]
pub struct Job(pub(crate) Arc<Shared>);

/// OpenSHMEM's levels of thread support. Each allows all that the ones before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ThreadLevel {
    /// The program has one thread.
    Single,
    /// Only the thread that started the library calls it.
    Funneled,
    /// One thread at a time calls the library.
    Serialized,
    /// Any thread calls the library at any time.
    Multiple,
}

/// Says what a job runs on, in one line.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (device, model) = (self.device(), &self.properties().model);
        write!(
            f,
            "device {device} ({model}), transport {}, {} PEs",
            self.transport(),
            self.n_pes()
        )
    }
}

/// Fields are dropped in this order, each before what it uses.
pub(crate) struct Shared {
    pub(crate) streams: Streams,
    pub(crate) wiring: Wiring,
    pub(crate) heaps: Arc<Heaps>,
    pub(crate) open: OpenDevice,
    pub(crate) link: &'static Link,
    pub(crate) allocator: Allocator,
    pub(crate) rendezvous: Rendezvous,
    pub(crate) statics: OnceLock<Vec<Segment>>,
    pub(crate) loaded: Loaded,
    /// The streams' own kernels.
    pub(crate) builtins: ModuleId,
}

/// Joins the job as the environment says. See [`Config::init`].
pub fn init() -> Result<Job, Error> {
    Config::from_env()?.init()
}

/// Joins the job as the environment says, runs `program`, and finalizes if that succeeds.
#[track_caller]
pub fn run<T, E: From<Error>>(program: impl FnOnce(&Job) -> Result<T, E>) -> Result<T, E> {
    Config::from_env()?.run(program)
}

impl Job {
    pub(crate) fn start(config: &Config) -> Result<Self, Error> {
        let mut current = lock(&CURRENT);
        if let Some((shared, handles)) = &mut *current {
            *handles += 1;
            return Ok(Self(shared.clone()));
        }
        let link = process::link(config)?;
        let shared = Arc::new(link.agree("start", Shared::new(config, link))?);
        shared.allocator.start(&shared, config)?;
        shared.allow_stand_ins()?;
        shared.introduce();
        long_wait::start(config, &shared);
        shared.together(Kind::Gather, || link.set_active(true))?;
        crate::watcher::watch(Some(&shared.open.device));
        *current = Some((shared.clone(), 1));
        Ok(Self(shared))
    }

    /// Completes this PE's work, waits for all PEs, and frees everything. If the process holds
    /// other handles from [`init`], it only waits.
    #[track_caller]
    pub fn finalize(self) -> Result<(), Error> {
        called();
        let mut current = lock(&CURRENT);
        self.0.complete_all()?;
        self.0.finish_observing()?;
        self.0.head_for_hub();
        (self.0).together(Kind::Finalize, || self.0.link.gather("finalize", &()))?;
        current.take_if(|(_, handles)| {
            *handles -= 1;
            *handles == 0
        });
        if current.is_none() {
            crate::watcher::watch(None);
            observation::probe().inspect(|probe| probe.set_regions(Vec::new()));
            self.0.wiring.stop(self.0.link)?;
            self.0.link.set_active(false)?;
        }
        // Under the lock, so that two jobs never exist at once.
        drop(self);
        Ok(())
    }

    /// For bindings that finalize for a program which has exited without doing so: says that this is
    /// one. The job then ends if another PE waits for seconds, since it may be waiting for this one.
    #[doc(hidden)]
    pub fn linger(&self) {
        self.0.link.linger();
    }

    /// This PE's number.
    pub fn my_pe(&self) -> u32 {
        self.0.wiring.state.my_pe
    }

    /// The number of PEs.
    pub fn n_pes(&self) -> u32 {
        self.0.wiring.state.n_pes
    }

    /// The device that was chosen.
    pub fn device(&self) -> DeviceKind {
        self.0.open.kind
    }

    /// What the device is and can do.
    pub fn properties(&self) -> &Properties {
        self.0.open.device.properties()
    }

    /// The name of the transport that was chosen.
    pub fn transport(&self) -> &str {
        &self.0.wiring.connection.name
    }

    /// What threads may do at the same time (`shmem_query_thread`). It is always the most.
    pub fn thread_level(&self) -> ThreadLevel {
        ThreadLevel::Multiple
    }

    /// The default context, for the calling host thread. A heap in GPU memory has none: use a
    /// [`Stream`](crate::Stream) there.
    #[inline]
    pub fn ctx(&self) -> Result<Ctx<'_>, Error> {
        self.0.ctx()
    }

    /// What [`Ctx::on_cpu`] takes. A context made from them in place is known to the compiler to
    /// be a host thread's, which saves the C library a few branches in each call.
    #[doc(hidden)]
    pub fn ctx_parts(&self) -> (State, &rushmem_core::cpu::Host<'_>) {
        (self.0.state(), &self.0.wiring.host)
    }

    /// Completes the work of this PE's streams and of all its contexts.
    pub fn quiet_all(&self) -> Result<(), Error> {
        self.0.complete_all()
    }

    /// Waits for all PEs and returns each one's `value`. It goes through the launcher, so it takes
    /// tens of microseconds and needs no symmetric memory: it is for set-up and results.
    #[track_caller]
    pub fn gather<T: Serialize + DeserializeOwned>(&self, value: &T) -> Result<Vec<T>, Error> {
        called();
        self.0.head_for_hub();
        Ok((self.0).together(Kind::Gather, || self.0.link.gather("gather", value))?)
    }

    /// Completes the work of the default stream and the default context, and waits until all PEs
    /// have done so.
    #[track_caller]
    pub fn barrier_all(&self) -> Result<(), Error> {
        self.blocking().barrier(self.world())
    }
}

impl Shared {
    fn new(config: &Config, link: &'static Link) -> Result<Self, Error> {
        let pick = config.gpu.unwrap_or(link.place_on_machine().0);
        let choose = || {
            let choice = Choice::new(config, is_one_machine(link))?;
            let kind = config.chosen_device()?;
            Ok::<_, Error>((choice, kind, kind.address_for(pick)?))
        };
        let (choice, kind, address) = link.agree("open the device", choose())?;
        let checked = if config.check { ", checked" } else { "" };
        let traced = config.trace.as_ref().map_or("", |_| ", traced");
        let (choices, here) = (
            format!("{kind} over {choice}{checked}{traced}"),
            link.first_on_machine(),
        );
        let all = link.gather("compare backends", &(choices, (here, address)))?;
        let (choices, addresses): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        Error::unless_equal("the backends", choices)?;
        let in_use = addresses
            .into_iter()
            .filter(|(machine, _)| *machine == here);
        let prepare = || {
            let open = kind.open(config, pick, &Vec::from_iter(in_use.map(|(_, it)| it)))?;
            let heaps = Arc::new(Heaps::new(open.memory.clone(), link)?);
            // Loaded now: later it could wait behind a kernel that spins, or break a capture.
            let loaded = Loaded::new(!choice.may_use_network());
            let builtins = loaded.load(&open, crate::kernels!("rushmem-stream-kernels"))?;
            Ok::<_, Error>((open, heaps, loaded, builtins))
        };
        let (open, heaps, loaded, builtins) = link.agree("open the device", prepare())?;
        observation::start(config, link)?;
        Ok(Self {
            wiring: Wiring::new(config, choice, link, (&open, builtins), &heaps)?,
            streams: Streams::new(open.device.clone())?,
            heaps,
            open,
            link,
            allocator: Allocator::default(),
            rendezvous: Rendezvous::default(),
            statics: OnceLock::new(),
            loaded,
            builtins,
        })
    }

    #[inline]
    pub(crate) fn state(&self) -> State {
        self.wiring.visible_state()
    }

    #[inline]
    pub(crate) fn ctx(&self) -> Result<Ctx<'_>, Error> {
        if !self.open.kind.has_host_heap() {
            return Err(Error::Invalid(format!(
                "host threads cannot address a heap on `{}`: use a stream, or the device `host`",
                self.open.kind
            )));
        }
        // SAFETY: the heap is host memory.
        Ok(unsafe { self.unchecked_ctx() })
    }

    /// # Safety
    /// The heap is host memory, or the context only moves host memory to and from unmapped PEs.
    #[inline]
    pub(crate) unsafe fn unchecked_ctx(&self) -> Ctx<'_> {
        // SAFETY: the heap lives as long as `self` and started zeroed.
        unsafe { Ctx::on_cpu(self.state(), &self.wiring.host, None) }
    }

    pub(crate) fn check_pe(&self, pe: u32) -> Result<(), Fault> {
        Fault::unless(
            pe < self.wiring.state.n_pes,
            Cause::NoSuchPe,
            [pe as usize, self.wiring.state.n_pes as usize],
        )
    }

    /// Completes the work of every stream and context.
    pub(crate) fn complete_all(&self) -> Result<(), Error> {
        self.streams.synchronize_all()?;
        self.wiring.quiet(Pending::All)
    }
}
