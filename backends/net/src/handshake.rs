//! What PEs agree on before any operation. Each makes the same gathers, whatever fails.

use rushmem_core::BackendError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::policy::Policy;
use crate::self_test::{self, Scratch};
use crate::{Abilities, Fabric, Place, Result, Setup};

#[derive(Serialize, Deserialize)]
struct Hello {
    protocol: String,
    max_message: usize,
    address: Vec<u8>,
    /// Only if this PE would use the library's atomics.
    scratch_key: Option<Vec<u8>>,
}

/// Returns the link, and whether all PEs use the library's atomics.
///
/// # Safety
/// The scratch outlives the link.
pub(crate) unsafe fn meet(
    mut fabric: Box<dyn Fabric>,
    abilities: &Abilities,
    scratch: &Scratch,
    setup: &Setup,
) -> Result<(Link, bool)> {
    let wants_atomics = Policy::wants_atomics(abilities, setup.operations)
        && !setup.processor_atomics
        && setup.heap.place() == Place::Host;
    // SAFETY: the caller's promise.
    let scratch_key = wants_atomics.then(|| unsafe { scratch.register(&mut *fabric) });
    let hello = fabric.address().map(|address| Hello {
        protocol: abilities.protocol.clone(),
        max_message: abilities.max_message,
        address,
        scratch_key: scratch_key.flatten(),
    });
    let hellos = agree(setup, hello)?;

    let first = &hellos[0].protocol;
    if let Some(pe) = hellos.iter().position(|hello| hello.protocol != *first) {
        return Err(BackendError::new(format_args!(
            "PE 0 uses {first}, but PE {pe} uses {}: give all PEs the same network settings",
            hellos[pe].protocol
        )));
    }
    let sizes = hellos.iter().map(|hello| hello.max_message);
    let max_message = sizes.fold(abilities.max_message, usize::min);
    let addresses = hellos.iter().map(|hello| hello.address.as_slice().into());
    let mut link = Link::new(fabric, setup.my_pe, max_message, addresses);

    let keys: Option<Vec<_>> = hellos.iter().map(|h| h.scratch_key.as_deref()).collect();
    let Some(keys) = keys else {
        return Ok((link, false));
    };
    let keys = [setup.my_pe, (setup.my_pe + 1) % setup.n_pes].map(|pe| (pe, keys[pe as usize]));
    let verdicts = self_test::run(&mut link, keys, setup.timeout, |mine| agree(setup, mine))?;
    Ok((link, !verdicts.contains(&false)))
}

/// Every PE's value, or the first PE's error.
pub(crate) fn agree<T: Serialize + DeserializeOwned>(
    setup: &Setup,
    mine: Result<T>,
) -> Result<Vec<T>> {
    let mine = mine.map_err(|error| error.to_string());
    let all = (setup.gather)(&postcard::to_stdvec(&mine).expect("it is plain data"))?;
    if all.len() != setup.n_pes as usize {
        return Err(BackendError::new(format_args!(
            "{} PEs met, but the job has {}",
            all.len(),
            setup.n_pes
        )));
    }
    let decode = |(pe, bytes): (usize, &Vec<u8>)| {
        postcard::from_bytes::<Result<T, String>>(bytes)
            .unwrap_or_else(|_| Err("it runs another version of rushmem".into()))
            .map_err(|why| {
                BackendError::new(format_args!("PE {pe} cannot join the network: {why}"))
            })
    };
    all.iter().enumerate().map(decode).collect()
}
