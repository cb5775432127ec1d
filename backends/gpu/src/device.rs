//! One GPU as a [`Device`].

use std::sync::Mutex;

use rushmem_core::BackendError;
use rushmem_core::device::{Device, Graphs, Launch, Memory, ModuleId, Properties, StreamId};
use rushmem_core::fault::Record;
use rushmem_core::observe::LongWaits;

use crate::memory::Seams;
use crate::{Card, Driver, Result};

/// Beyond the range of any card, so it counts as the highest.
const URGENT: i32 = -100;

/// The GPU of one PE.
pub struct Gpu<D: Driver> {
    driver: D,
    ordinal: u32,
    pub(crate) card: Card,
    pub(crate) seams: Seams,
    properties: Properties,
    /// The address of the fault record in pinned host memory, or 0 while the GPU is being opened.
    record: usize,
    modules: Mutex<Vec<D::Module>>,
}

impl<D: Driver> Gpu<D> {
    /// The [address](Driver::address) of the GPU that `open` takes for `pick`.
    pub fn address_for(pick: u32) -> Result<String> {
        D::address(pick % D::count()?)
    }

    /// Opens GPU `pick` of the visible ones, counting round them. `in_use` has an address for each
    /// PE of this machine.
    pub fn open(pick: u32, in_use: &[String]) -> Result<Self> {
        let visible = Result::<Vec<_>>::from_iter((0..D::count()?).map(D::address))?;
        let ordinal = pick % visible.len() as u32;
        let (own, others): (Vec<_>, Vec<_>) =
            (in_use.iter()).partition(|&address| *address == visible[ordinal as usize]);
        let sharers = own.len().max(1) as u32;
        let peers = Result::<Vec<_>>::from_iter(others.into_iter().map(|address| {
            visible.iter().position(|it| it == address).ok_or_else(|| {
                BackendError::new(format_args!(
                    "another PE of this machine uses the GPU at {address}, which this PE cannot \
                     see; give all PEs the same {}, and they will take those GPUs in turn",
                    D::VISIBILITY_VARIABLE
                ))
            })
        }))?;
        let (driver, card) = D::open(ordinal, sharers)?;
        // Without native peer atomics, as over most PCIe links, system scope is not atomic.
        for peer in peers {
            if !driver.has_atomics_on(peer as u32)? {
                return Err(BackendError::new(format_args!(
                    "GPU {ordinal} cannot do atomics on the memory of GPU {peer}; \
                     set {} to one GPU, or to GPUs joined by {}",
                    D::VISIBILITY_VARIABLE,
                    D::LINK
                )));
            }
        }
        let properties = Properties {
            model: card.model.parse().unwrap_or_default(),
            image_format: Some(card.image_format),
            wave_size: card.wave_size,
            splits_waves: false,
            is_shared: sharers > 1,
            lock_step: card.lock_step,
            max_workgroup_size: card.max_workgroup_size,
            max_workgroups: card.max_workgroups,
            max_workgroup_memory: Properties::PORTABLE_WORKGROUP_MEMORY,
            ticks_per_second: card.ticks_per_second,
        };
        let mut gpu = Self {
            driver,
            ordinal,
            card,
            seams: Seams::default(),
            properties,
            record: 0,
            modules: Mutex::default(),
        };
        gpu.record = gpu.allocate_on_host(size_of::<Record>())?;
        Ok(gpu)
    }

    /// The GPU's number among those that this process sees, if a network card may write its heap.
    pub fn ordinal_for_rdma(&self) -> Option<u32> {
        self.card.takes_rdma.then_some(self.ordinal)
    }

    /// The driver, ready for calls from this thread.
    pub(crate) fn bound(&self) -> Result<&D> {
        self.driver.bind().map(|()| &self.driver)
    }

    /// Binds the driver too.
    fn function(&self, launch: &Launch) -> Result<D::Function> {
        let (driver, name) = (self.bound()?, launch.call.name);
        let modules = self.modules.lock().map_err(BackendError::new)?;
        let found = modules
            .get(launch.module.0)
            // SAFETY: a module of the bound driver.
            .and_then(|module| unsafe { driver.function(module, name) });
        found.ok_or_else(|| BackendError::new(format_args!("the module has no kernel `{name}`")))
    }
}

// SAFETY: the driver's promise.
unsafe impl<D: Driver> Device for Gpu<D> {
    fn properties(&self) -> &Properties {
        &self.properties
    }

    unsafe fn load(&self, image: &[u8]) -> Result<ModuleId> {
        let (driver, record) = (self.bound()?, &raw const self.record as usize);
        // SAFETY: the caller vouches for the image, whose variable is as large as an address. The
        // record stays mapped until after the modules are unloaded.
        let module = unsafe {
            let module = driver.load(image)?;
            let variable = driver
                .global(&module, Record::SYMBOL)
                .ok_or_else(|| BackendError::new("the module was not built by rushmem-build"))?;
            self.copy(StreamId::default(), variable, record, size_of::<usize>())?;
            module
        };
        let mut modules = self.modules.lock().map_err(BackendError::new)?;
        modules.push(module);
        Ok(ModuleId(modules.len() - 1))
    }

    fn resident_workgroups(&self, launch: &Launch) -> Result<u32> {
        let function = self.function(launch)?;
        // SAFETY: the function belongs to a loaded module of the bound driver.
        let each = unsafe { self.driver.occupancy(function, launch.shape) }?;
        let left_to_courier = u32::from(launch.state.proxy != 0);
        Ok(each * self.card.multiprocessors.saturating_sub(left_to_courier))
    }

    fn create_stream(&self, urgent: bool) -> Result<StreamId> {
        // SAFETY: the driver is bound.
        unsafe { self.bound()?.create_stream(if urgent { URGENT } else { 0 }) }
    }

    unsafe fn destroy_stream(&self, stream: StreamId) {
        // SAFETY: the caller's stream.
        let _ = self.bound().map(|it| unsafe { it.destroy_stream(stream) });
    }

    unsafe fn launch(&self, stream: StreamId, launch: &Launch) -> Result {
        let (function, mut parameters) = (self.function(launch)?, launch.parameters());
        let first = (&raw mut parameters).cast::<u64>();
        let words = &mut std::array::from_fn(|word| first.wrapping_add(word).cast());
        // SAFETY: the caller's stream, and every entry point takes these words.
        unsafe { self.driver.launch(stream, function, launch.shape, words) }
    }

    unsafe fn synchronize(&self, stream: StreamId) -> Result {
        // SAFETY: the caller's stream.
        unsafe { self.bound()?.synchronize(stream) }
    }

    unsafe fn is_idle(&self, stream: StreamId) -> bool {
        // SAFETY: the caller's stream.
        self.bound().is_ok_and(|it| unsafe { it.is_idle(stream) })
    }

    fn graphs(&self) -> Option<&dyn Graphs> {
        self.driver.graphs()
    }

    fn fault(&self) -> Option<&Record> {
        // SAFETY: zeroed when the GPU was opened, and freed only when it is dropped.
        unsafe { Record::completed(self.record as *mut Record) }
    }

    fn long_waits(&self) -> Option<&LongWaits> {
        // SAFETY: as above.
        Some(unsafe { Record::long_waits(self.record as *mut Record) })
    }
}

impl<D: Driver> Drop for Gpu<D> {
    fn drop(&mut self) {
        let _ = self.driver.bind();
        self.modules = Mutex::default();
        if self.record != 0 {
            // SAFETY: no module refers to the record any more.
            unsafe { self.free_on_host(self.record, size_of::<Record>()) };
        }
    }
}
