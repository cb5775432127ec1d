//! Choosing and connecting a transport.

use std::fmt;
use std::sync::Arc;

use rushmem_core::transport::{Transport, Window};
use rushmem_ipc::Link;
use strum::VariantArray;

use crate::backends::{OpenDevice, not_built, unavailable};
use crate::network::{self, Library};
use crate::site::Connect;
use crate::{Config, Error, Site};

/// How PEs reach each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum TransportKind {
    /// `Ipc` on one machine. On several, the first of `IpcUcx` and `IpcLibfabric` that starts.
    Auto,
    /// Mapped heaps, within one machine.
    Ipc,
    /// UCX, even within a machine.
    Ucx,
    /// libfabric, even within a machine.
    Libfabric,
    /// Mapped heaps within a machine, and UCX between machines.
    #[strum(to_string = "ipc+ucx")]
    IpcUcx,
    /// Mapped heaps within a machine, and libfabric between machines.
    #[strum(to_string = "ipc+libfabric")]
    IpcLibfabric,
}

impl TransportKind {
    /// Those that the others are made of.
    pub const BACKENDS: [Self; 3] = [Self::Ipc, Self::Ucx, Self::Libfabric];

    /// Starts the transport as a job on several machines would, and says what it runs over.
    pub fn probe(self, config: &Config) -> Result<String, Error> {
        match self.parts() {
            (_, None) if cfg!(feature = "ipc") => Ok("mapped heaps, within a machine".to_owned()),
            (_, None) => Err(not_built(Self::Ipc)),
            (_, Some(library)) => library.describe(config, false),
        }
    }

    /// Whether it maps heaps, and its network library.
    fn parts(self) -> (bool, Option<Library>) {
        match self {
            Self::Auto | Self::Ipc => (true, None),
            Self::Ucx => (false, Some(Library::Ucx)),
            Self::Libfabric => (false, Some(Library::Libfabric)),
            Self::IpcUcx => (true, Some(Library::Ucx)),
            Self::IpcLibfabric => (true, Some(Library::Libfabric)),
        }
    }
}

/// What the settings come to for one job.
pub(crate) enum Choice {
    Ipc,
    Custom(String, Arc<Connect>),
    Network {
        /// `None` for the first that starts on all PEs.
        library: Option<Library>,
        with_ipc: bool,
    },
}

/// A transport that is set up.
pub(crate) struct Connection {
    pub(crate) name: String,
    pub(crate) transport: Arc<dyn Transport>,
    pub(crate) window: Option<Window>,
    /// Whether the heaps of this PE's neighbours must be mapped as they grow.
    pub(crate) maps_peers: bool,
    /// Makes it stop listening.
    pub(crate) stop: Option<Box<dyn Fn() + Send + Sync>>,
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ipc => TransportKind::Ipc.fmt(f),
            Self::Custom(name, _) => name.fmt(f),
            Self::Network { library: None, .. } => TransportKind::Auto.fmt(f),
            Self::Network {
                library: Some(library),
                with_ipc,
            } => write!(f, "{}{library}", if *with_ipc { "ipc+" } else { "" }),
        }
    }
}

pub(crate) fn is_one_machine(link: &Link) -> bool {
    link.place_on_machine().1 == link.n_pes()
}

impl Choice {
    pub(crate) fn new(config: &Config, one_machine: bool) -> Result<Self, Error> {
        if let Some((name, connect)) = &config.custom {
            return Ok(Self::Custom(name.clone(), connect.clone()));
        }
        let (kind, has_ipc) = (config.transport, cfg!(feature = "ipc"));
        let (with_ipc, library) = kind.parts();
        library.map(Library::require_built).transpose()?;
        match kind {
            TransportKind::Auto if !has_ipc && Library::any_is_built() => Ok(Self::Network {
                library,
                with_ipc: false,
            }),
            _ if with_ipc && !has_ipc => Err(not_built(TransportKind::Ipc)),
            _ if with_ipc && one_machine => Ok(Self::Ipc),
            TransportKind::Ipc => Err(unavailable(
                kind,
                "the job's PEs are on several machines; choose the transport `auto`",
            )),
            _ => Ok(Self::Network { library, with_ipc }),
        }
    }

    pub(crate) fn may_use_network(&self) -> bool {
        !matches!(self, Self::Ipc)
    }

    /// All PEs call it. The heap `is_staged` if only the courier may touch it.
    pub(crate) fn connect(
        self,
        config: &Config,
        site: &Site,
        open: &OpenDevice,
        is_staged: bool,
    ) -> Result<Connection, Error> {
        let name = self.to_string();
        let transport = match self {
            Self::Network { library, with_ipc } => {
                return network::connect(config, site, library, (with_ipc, is_staged), open.gpu);
            }
            Self::Ipc => Arc::new(site.ipc()),
            Self::Custom(_, connect) => {
                connect(site).map_err(|reason| unavailable(&name, reason))?
            }
        };
        let maps_peers = site.maps_peers.get();
        if maps_peers && !is_one_machine(site.link) {
            return Err(unavailable(
                name,
                "it wraps `ipc`, which needs all PEs on one machine",
            ));
        }
        Ok(Connection {
            name,
            window: transport.window(),
            transport,
            maps_peers,
            stop: None,
        })
    }
}
