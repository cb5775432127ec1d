//! What a binding needs whose programs choose their GPU, own their streams and launch their kernels.
//! Not a public interface.

use std::convert::Infallible;

use rushmem_core::guest::Environment;
use rushmem_core::proxy::stand_in::ORDERS_OFFSET;

use crate::job::Shared;
use crate::process::{self, lock};
use crate::relay::Courier;
use crate::{Config, Error, Job, job};

/// Where a PE is in its job.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    /// Its number.
    pub my_pe: u32,
    /// The number of PEs.
    pub n_pes: u32,
    /// Its index among the PEs of its machine.
    pub index_on_machine: u32,
    /// How many those are.
    pub pes_on_machine: u32,
    /// The first of them.
    pub first_on_machine: u32,
}

#[doc(hidden)]
impl Config {
    /// Prepares for kernels that start unannounced, on the GPU `ordinal` if the program has chosen.
    pub fn for_guests(mut self, ordinal: Option<u32>) -> Self {
        (self.has_guests, self.gpu) = (true, ordinal);
        self
    }

    /// Waits for all PEs without opening a device, and says whether all of them are `ready`.
    pub fn meet(&self, ready: bool) -> Result<(Place, bool), Error> {
        let place = self.place()?;
        let all = process::link(self)?.gather("meet", &ready)?;
        Ok((place, !all.contains(&false)))
    }

    /// Joins the other PEs, if this process has not yet, and opens no device.
    pub fn place(&self) -> Result<Place, Error> {
        let _one_thread = lock(&job::CURRENT);
        let link = process::link(self)?;
        let (index_on_machine, pes_on_machine) = link.place_on_machine();
        Ok(Place {
            my_pe: link.my_pe(),
            n_pes: link.n_pes(),
            index_on_machine,
            pes_on_machine,
            first_on_machine: link.first_on_machine(),
        })
    }
}

impl Shared {
    /// The courier, unless kernels may have to do without it, as they do in a job with guests.
    pub(crate) fn escort(&self) -> Option<&Courier> {
        let courier = self.wiring.courier.0.as_deref();
        courier.filter(|it| it.stand_in_orders().is_none())
    }

    pub(crate) fn allow_stand_ins(&self) -> Result<(), Error> {
        let Some(orders) = self
            .wiring
            .courier
            .0
            .as_ref()
            .and_then(|it| it.stand_in_orders())
        else {
            return Ok(());
        };
        let (to, from) = (self.state().heap + ORDERS_OFFSET, orders.as_ptr() as usize);
        // SAFETY: the control area has room for them there.
        unsafe { self.copy(self.streams.service(), to, from, size_of_val(&orders)) }
    }
}

#[doc(hidden)]
impl Job {
    /// What a guest's module needs, but for the teams. It changes when the heap grows.
    pub fn environment(&self) -> Result<Environment, Error> {
        let (wiring, mut state) = (&self.0.wiring, self.0.state());
        state.proxy = wiring.proxy.as_ref().map_or(0, |proxy| proxy.address(0));
        Ok(Environment::new(
            state,
            crate::watcher::guest_record(&self.0.open)?,
        ))
    }

    /// Runs `queue`, which queues a kernel that may fill the device, once the courier has its place.
    pub fn after_courier(&self, queue: impl FnOnce()) {
        match &self.0.wiring.courier.0 {
            Some(courier) => {
                _ = courier.escort(0, || {
                    queue();
                    Ok::<_, Infallible>(())
                })
            }
            None => queue(),
        }
    }

    /// Writes a module's environment, without waiting for any kernel.
    ///
    /// # Safety
    /// `address` is that of the variable on this job's device.
    pub unsafe fn set_environment(&self, address: usize, to: &Environment) -> Result<(), Error> {
        let (stream, from) = (self.0.streams.service(), std::ptr::from_ref(to));
        // SAFETY: the caller's promise.
        unsafe { self.0.copy(stream, address, from as usize, size_of_val(to)) }
    }
}
