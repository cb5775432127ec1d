//! A fabric that is as unhelpful as the contract allows, and can be made worse.

use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use rushmem_core::BackendError;
use rushmem_core::transport::{AmoOp, copy};
use rushmem_net::*;

type Result<T> = std::result::Result<T, BackendError>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Atomics {
    #[default]
    Right,
    /// Advertised, and then refused.
    Missing,
    /// A fetching operation of this kind and width returns the new value.
    Wrong(AmoOp, usize),
}

/// One PE's fabric: its behaviour, and counts of what it was asked to do.
#[derive(Default)]
pub struct Port {
    pub hardware: bool,
    pub gpu_memory: bool,
    pub atomics: Atomics,
    /// It reorders everything, and is often busy.
    pub scrambles: bool,
    /// Nothing arrives here.
    pub is_cut_off: bool,
    pub has_no_address: bool,
    pub protocol: &'static str,
    /// Registration fails from this size on.
    pub registration_limit: Option<usize>,
    pub failure: Option<Failure>,
    pub arriving: Vec<Vec<u8>>,
    pub connections: usize,
    pub messages: usize,
    pub operations: usize,
    pub registrations: usize,
}

/// The ports of all PEs.
#[derive(Clone)]
pub struct Switch(Arc<Vec<Mutex<Port>>>);

impl Switch {
    pub fn new(n_pes: u32, port: impl Fn(u32) -> Port) -> Self {
        Self(Arc::new((0..n_pes).map(port).map(Mutex::new).collect()))
    }

    pub fn plain(n_pes: u32) -> Self {
        Self::new(n_pes, |_| Port::default())
    }

    pub fn port(&self, pe: u32) -> MutexGuard<'_, Port> {
        self.0[pe as usize].lock().unwrap()
    }

    pub fn open(&self, me: u32) -> Box<dyn Fabric> {
        Box::new(Mock {
            switch: self.clone(),
            me,
            rng: Rng::with_seed(me.into()),
            imported: Vec::new(),
            started: Vec::new(),
        })
    }
}

/// Memory that cannot be written, and so not be given to hardware.
pub static CONSTANT: [u8; 30_000] = [7; 30_000];

fn is_constant(source: *const u8) -> bool {
    CONSTANT.as_ptr_range().contains(&source)
}

struct Mock {
    switch: Switch,
    me: u32,
    rng: Rng,
    /// The address and size of each region.
    imported: Vec<[usize; 2]>,
    started: Vec<Operation>,
}

impl Mock {
    fn port(&self) -> MutexGuard<'_, Port> {
        self.switch.port(self.me)
    }

    fn is_busy(&mut self) -> bool {
        let scrambles = self.port().scrambles;
        scrambles && self.rng.u8(..4) == 0
    }

    /// Takes what is due of `waiting`.
    fn due<T>(rng: &mut Rng, scrambles: bool, waiting: &mut Vec<T>) -> Vec<T> {
        if !scrambles {
            return std::mem::take(waiting);
        }
        rng.shuffle(waiting);
        waiting.split_off(rng.usize(..=waiting.len()))
    }

    fn carry_out(&self, operation: &Operation) -> u64 {
        let [base, size] = self.imported[operation.key.0];
        let place = |bytes| {
            assert!(operation.offset + bytes <= size, "it is outside its region");
            (base + operation.offset) as *mut u8
        };
        // SAFETY: the place is registered, and the buffer is lent until the operation is done.
        unsafe {
            match operation.work {
                Work::Write { source, bytes } => copy(place(bytes), source, bytes),
                Work::Read { dest, bytes } => copy(dest, place(bytes), bytes),
                Work::Atomic { amo, .. } => {
                    let old = amo.apply(place(amo.bytes));
                    let is_wrong = self.port().atomics == Atomics::Wrong(amo.op, amo.bytes);
                    return if is_wrong { amo.result(old) } else { old };
                }
            }
        }
        0
    }
}

// SAFETY: an operation touches its buffer only in the poll that reports it.
unsafe impl Fabric for Mock {
    fn describe(&self) -> String {
        "a mock".into()
    }

    fn abilities(&self) -> Abilities {
        let port = self.port();
        Abilities {
            protocol: port.protocol.into(),
            // They differ, and all must keep to the least.
            max_message: 4096 << (self.me % 2),
            max_transfer: 50_000,
            hardware: port.hardware,
            writes_win_from: 20_000,
            reads_win_from: 20_000,
            serves_unnoticed: !port.hardware,
            atomics: true,
            gpu_memory: port.gpu_memory,
        }
    }

    fn address(&self) -> Result<Vec<u8>> {
        match self.port().has_no_address {
            true => Err(BackendError::new("the cable is out")),
            false => Ok(self.me.to_ne_bytes().into()),
        }
    }

    fn connect(&mut self, address: &[u8]) -> Result<Endpoint> {
        self.port().connections += 1;
        Ok(Endpoint(
            u32::from_ne_bytes(address.try_into().unwrap()) as usize
        ))
    }

    fn send(&mut self, to: Endpoint, message: &mut Vec<u64>) -> Result<Offer> {
        assert!(8 * message.len() <= 4096, "the message is over the limit");
        if self.is_busy() {
            return Ok(Offer::Busy);
        }
        self.port().messages += 1;
        let bytes = bytemuck::cast_slice(message).to_vec();
        self.switch.port(to.0 as u32).arriving.push(bytes);
        message.fill(0);
        Ok(Offer::Taken)
    }

    unsafe fn register(&mut self, address: usize, bytes: usize, _: Place) -> Result<Vec<u8>> {
        let mut port = self.port();
        if port.registration_limit.is_some_and(|limit| bytes >= limit) {
            return Err(BackendError::new("too much to pin"));
        }
        port.registrations += 1;
        Ok(bytemuck::bytes_of(&[address, bytes]).to_vec())
    }

    fn import(&mut self, _: Endpoint, key: &[u8]) -> Result<RemoteKey> {
        self.imported.push(bytemuck::pod_read_unaligned(key));
        Ok(RemoteKey(self.imported.len() - 1))
    }

    unsafe fn start(&mut self, operation: &Operation) -> Result<Offer> {
        match operation.work {
            Work::Atomic { .. } if self.port().atomics == Atomics::Missing => {
                return Err(BackendError::new("not implemented"));
            }
            Work::Write { source, .. } if self.port().hardware && is_constant(source) => {
                return Err(BackendError::new("cannot pin a constant for writing"));
            }
            Work::Write { bytes, .. } | Work::Read { bytes, .. } => assert!(bytes <= 50_000),
            Work::Atomic { .. } => {}
        }
        if self.is_busy() {
            return Ok(Offer::Busy);
        }
        self.port().operations += 1;
        if !self.switch.port(operation.endpoint.0 as u32).is_cut_off {
            self.started.push(*operation);
        }
        Ok(Offer::Taken)
    }

    fn poll(&mut self, inbox: &mut Inbox) -> std::result::Result<bool, Failure> {
        let mut port = self.switch.port(self.me);
        port.failure.take().map_or(Ok(()), Err)?;
        let scrambles = port.scrambles;
        if !port.is_cut_off {
            let messages = Self::due(&mut self.rng, scrambles, &mut port.arriving);
            messages
                .iter()
                .for_each(|message| inbox.push_message(message));
        }
        drop(port);
        for operation in Self::due(&mut self.rng, scrambles, &mut self.started) {
            inbox.push_done(operation.token, self.carry_out(&operation));
        }
        Ok(false)
    }

    fn arm(&mut self) -> Result<Sleep> {
        Ok(Sleep::Briefly)
    }
}
