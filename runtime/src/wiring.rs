//! How a PE is connected to the others: its window, its transport, and what kernels need for that.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use rushmem_check::{Observed, Probe};
use rushmem_core::cpu::{Host, Poll};
use rushmem_core::device::{ModuleId, State};
use rushmem_core::transport::{Pending, Transport, Window};
use rushmem_ipc::{Heaps, Ipc, Link};

use crate::backends::{OpenDevice, unavailable};
use crate::cpus::Cpus;
use crate::relay::{Courier, Inbox, Proxy};
use crate::transports::{Choice, Connection};
use crate::{Config, DeviceKind, Error, LocalHeap, Site, host, observation};

/// Spinning this often takes some microseconds: longer than a running peer needs to answer.
const SPINS_WITH_A_CORE_EACH: u32 = 1000;

/// The same where each spin asks the network.
const SPINS_ON_A_NETWORK: u32 = 30;

/// Fields are dropped in this order, each before what it uses.
pub(crate) struct Wiring {
    /// Borrows `disguise`, or else `poll` and the connection's transport.
    pub(crate) host: Host<'static>,
    disguise: Option<Box<Disguise>>,
    _poll: Option<Box<Poll>>,
    pub(crate) proxy: Option<Proxy>,
    pub(crate) connection: Connection,
    pub(crate) courier: Staging,
    pub(crate) state: State,
}

/// What the threads of an observed job get in place of its transport.
struct Disguise {
    transport: Arc<dyn Transport>,
    poll: Box<Poll>,
    /// What they would get otherwise.
    plain: Host<'static>,
}

/// The courier, if the heap needs one. Dropping this stops it.
pub(crate) struct Staging(pub(crate) Option<Arc<Courier>>);

impl Drop for Staging {
    fn drop(&mut self) {
        self.0.iter().for_each(|courier| courier.stop());
    }
}

fn state(link: &Link, heaps: &Heaps, window: Option<Window>) -> State {
    let my_pe = link.my_pe();
    let Window {
        first,
        pes,
        base,
        stride,
    } = window.unwrap_or_default();
    State {
        my_pe,
        n_pes: link.n_pes(),
        first_mapped: first,
        mapped_pes: pes,
        heap: heaps.address(my_pe),
        window: base,
        stride,
        ..State::default()
    }
}

impl Wiring {
    /// All PEs call it, with the same choice.
    pub(crate) fn new(
        config: &Config,
        choice: Choice,
        link: &'static Link,
        (open, builtins): (&OpenDevice, ModuleId),
        heaps: &Arc<Heaps>,
    ) -> Result<Self, Error> {
        // SAFETY: it gets requests only for mapped heaps, and only if those are in host memory.
        let ipc: Arc<dyn Transport> = Arc::new(unsafe { Ipc::new(heaps.clone()) });
        let is_staged = choice.may_use_network()
            && match open.kind {
                DeviceKind::Sim => config.sim_staging,
                kind => !kind.has_host_heap(),
            };
        let mapped = state(link, heaps, Some(heaps.window()));
        let courier = is_staged
            .then(|| Courier::start(open, builtins, mapped, ipc.clone(), config.has_guests));
        let courier = Staging(link.agree("start the courier", courier.transpose())?);
        let site = Site {
            link,
            heap: LocalHeap {
                heaps: heaps.clone(),
                pe: link.my_pe(),
                applier: match &courier.0 {
                    Some(courier) => Arc::new(Inbox::new(courier.clone(), heaps.window())),
                    None => ipc.clone(),
                },
            },
            maps_peers: false.into(),
            cpus: Cpus::count(link)?,
        };
        let name = choice.to_string();
        let connection = choice.connect(config, &site, open, is_staged)?;
        let (transport, state) = (&connection.transport, state(link, heaps, connection.window));
        if transport.limits().max_transfer < 8 {
            return Err(unavailable(name, "its `max_transfer` must be at least 8"));
        }

        let pes_here = link.place_on_machine().1;
        let proxy = (!state.maps_all() && open.kind != DeviceKind::Host).then(|| {
            let polite = site.cpus.are_crowded_by(2 * pes_here);
            Proxy::start(
                &open.memory,
                transport.clone(),
                courier.0.clone(),
                polite,
                config.has_guests,
            )
        });
        let proxy = proxy.transpose()?;
        let poll: Option<Box<Poll>> = match (&proxy, transport.clone()) {
            (Some(proxy), _) => Some(Box::new(proxy.poller())),
            _ if state.maps_all() => None,
            (None, transport) => Some(Box::new(move || transport.progress())),
        };
        let spins = match poll {
            _ if site.cpus.are_crowded_by(pes_here) => 0,
            Some(_) => SPINS_ON_A_NETWORK,
            None => SPINS_WITH_A_CORE_EACH,
        };
        // SAFETY: neither moves with its pointer, and both are dropped after `host`.
        let host = unsafe {
            let poll = poll.as_deref().map(|poll| &*std::ptr::from_ref(poll));
            host::new(&*Arc::as_ptr(transport), poll, spins)
        };
        let wiring = Self {
            host,
            disguise: None,
            _poll: poll,
            proxy,
            connection,
            courier,
            state,
        };
        Ok(
            match observation::probe().filter(|_| open.kind.has_host_heap()) {
                Some(probe) => wiring.observed_by(probe, ipc),
                None => wiring,
            },
        )
    }

    /// Sends all operations past `probe`. `mapped` reaches the heaps of the window.
    fn observed_by(mut self, probe: &'static Probe, mapped: Arc<dyn Transport>) -> Self {
        let mapped = (self.connection.window.unwrap_or_default(), mapped);
        let observed = Observed::new(probe, mapped, self.connection.transport.clone());
        let (transport, plain) = (Arc::new(observed), self.host);
        let (polled, plain_poll) = (transport.clone(), plain.poll);
        let poll = move || {
            polled
                .progress()
                .and(plain_poll.map_or(Ok(()), |poll| poll()))
        };
        let disguise = self.disguise.insert(Box::new(Disguise {
            transport,
            poll: Box::new(poll),
            plain,
        }));
        // SAFETY: the box does not move with its pointer, and is dropped after `host`.
        let it = unsafe { &*std::ptr::from_ref::<Disguise>(disguise) };
        self.host = Host {
            unobserved: Some((&it.plain, self.state.mapped_pes)),
            ..host::new(&*it.transport, Some(&*it.poll), it.plain.spins_before_yield)
        };
        self
    }

    /// The state as the program's threads see it.
    #[inline]
    pub(crate) fn visible_state(&self) -> State {
        State {
            heap_len: self.host.heap_len.load(Ordering::Acquire),
            mapped_pes: if self.disguise.is_some() {
                0
            } else {
                self.state.mapped_pes
            },
            ..self.state
        }
    }

    /// Completes `pending`, with what kernels that have ended left in the rings.
    pub(crate) fn quiet(&self, pending: Pending) -> Result<(), Error> {
        if let Some(proxy) = &self.proxy {
            proxy.drain(None)?;
        }
        if !self.visible_state().maps_all() {
            self.host.transport.quiet(pending)?;
        }
        Ok(())
    }

    /// Stops listening to the network on all PEs, so that none takes another's leaving for a fault.
    pub(crate) fn stop(&self, link: &Link) -> Result<(), Error> {
        self.proxy.iter().for_each(Proxy::stop);
        if let Some(stop) = &self.connection.stop {
            stop();
            link.gather("disconnect", &())?;
        }
        Ok(())
    }
}
