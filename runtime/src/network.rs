//! Connects PEs through a network library. This is the only module that knows which are compiled in.

use std::sync::Arc;

use rushmem_core::BackendError;
use rushmem_core::transport::{Transport, Window};
use rushmem_net::{Fabric, Heap, Network, Place, Reach, Setup};
use strum::VariantArray;

use crate::backends::{not_built, unavailable};
use crate::transports::{Choice, Connection, is_one_machine};
use crate::{Config, Error, LocalHeap, Site, fatal};

/// In the order in which they are tried.
#[derive(Clone, Copy, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Library {
    Ucx,
    Libfabric,
}

type Open = fn(&Reach) -> Result<Box<dyn Fabric>, BackendError>;

impl Library {
    fn opener(self) -> Result<Open, Error> {
        match self {
            #[cfg(feature = "ucx")]
            Self::Ucx => Ok(|reach| Ok(Box::new(rushmem_ucx::Ucx::open(reach)?))),
            #[cfg(feature = "libfabric")]
            Self::Libfabric => Ok(|reach| Ok(Box::new(rushmem_libfabric::Libfabric::open(reach)?))),
            #[allow(unreachable_patterns, reason = "it depends on the features")]
            _ => Err(not_built(self)),
        }
    }

    pub(crate) fn require_built(self) -> Result<(), Error> {
        self.opener().map(drop)
    }

    pub(crate) fn any_is_built() -> bool {
        Self::VARIANTS.iter().any(|it| it.opener().is_ok())
    }

    pub(crate) fn describe(self, config: &Config, one_machine: bool) -> Result<String, Error> {
        Ok(self.open(config, one_machine)?.describe())
    }

    fn open(self, config: &Config, one_machine: bool) -> Result<Box<dyn Fabric>, Error> {
        let reach = Reach {
            one_machine,
            interface: config.interface.clone(),
        };
        self.opener()?(&reach).map_err(|reason| unavailable(self, reason))
    }
}

struct Served(LocalHeap, Place);

impl Heap for Served {
    fn size(&self) -> usize {
        self.0.size()
    }

    fn address(&self) -> usize {
        self.0.address()
    }

    fn place(&self) -> Place {
        self.1
    }

    fn applier(&self) -> &dyn Transport {
        &*self.0.applier
    }
}

/// The first library that starts on all PEs.
fn open_everywhere(
    config: &Config,
    site: &Site,
    wanted: Option<Library>,
) -> Result<(Library, Box<dyn Fabric>), Error> {
    let open = |library: Library| {
        let opened = library.open(config, is_one_machine(site.link));
        Ok::<_, Error>((library, site.link.agree("open the network", opened)?))
    };
    if let Some(library) = wanted {
        return open(library);
    }
    let mut refusals = Vec::new();
    for &library in Library::VARIANTS {
        match open(library) {
            Ok(opened) => return Ok(opened),
            Err(refusal) => refusals.push(refusal.to_string()),
        }
    }
    Err(Error::Invalid(format!(
        "the job needs a network transport, and none starts: {}",
        refusals.join("; ")
    )))
}

/// All PEs call it. A heap that `is_staged` is touched only by kernels, and by network cards if it
/// is on a `gpu` that allows that.
pub(crate) fn connect(
    config: &Config,
    site: &Site,
    wanted: Option<Library>,
    (with_ipc, is_staged): (bool, bool),
    gpu: Option<i32>,
) -> Result<Connection, Error> {
    let (link, heap) = (site.link, site.heap());
    let (library, fabric) = open_everywhere(config, site, wanted)?;
    let maps_peers = with_ipc && link.neighbours().len() > 1;
    let all = heap.heaps.window();
    let own = Window {
        first: link.my_pe(),
        pes: 1,
        base: heap.address(),
        ..all
    };
    let place = match is_staged {
        true => gpu.map_or(Place::Staged, |gpu| Place::Cuda { gpu }),
        false => Place::Host,
    };
    let setup = Setup {
        my_pe: link.my_pe(),
        n_pes: link.n_pes(),
        heap: Arc::new(Served(heap, place)),
        gather: &|bytes| site.gather(&bytes.to_vec()).map_err(BackendError::new),
        timeout: config.timeout,
        operations: config.operations,
        processor_atomics: maps_peers || is_staged,
        // Containers of one machine pass for several, and a yield is cheap beside a network.
        yields: !is_one_machine(link) || site.cpus.are_crowded_by(link.n_pes()),
        on_failure: |error| fatal::unless_served(Err(error.clone())),
    };
    let network = Network::connect(fabric, setup).map_err(|reason| unavailable(library, reason))?;
    let (network, library) = (Arc::new(network), Some(library));
    Ok(Connection {
        name: Choice::Network { library, with_ipc }.to_string(),
        // The library's atomics are not atomic with the processor's, even on this PE's own heap.
        window: (!network.uses_library_atomics()).then_some(if maps_peers { all } else { own }),
        transport: network.clone(),
        maps_peers,
        stop: Some(Box::new(move || network.stop())),
    })
}
