//! One reliable, unconnected endpoint. Every operation asks for delivery completion.

use std::ffi::c_void;
use std::mem::take;
use std::ptr::null_mut;
use std::slice;

use rushmem_core::BackendError;
use rushmem_core::transport::{self, Amo, AmoOp};
use rushmem_net::{
    Abilities, Endpoint, Fabric, Failure, Inbox, Offer, Operation, Place, Reach, RemoteKey, Sleep,
    Work, keeping_signal_handlers,
};

use crate::Result;
use crate::domain::Domain;
use crate::library::{self, Object, Roomy, call, check};
use crate::provider::Provider;
use crate::slots::{Outcome, SLOT_BYTES, Slots, Use};
use crate::sys::*;

const RECEIVE_SLOTS: usize = 128;
const TRANSMIT_SLOTS: usize = 256;

const DELIVERED: u64 = (FI_COMPLETION | FI_DELIVERY_COMPLETE) as u64;
const AGAIN: isize = -(FI_EAGAIN as isize);
const ANY_SENDER: fi_addr_t = u64::MAX;

/// A libfabric endpoint. The fields are in the order in which they must close.
pub struct Libfabric {
    endpoint: Object<fid_ep>,
    /// The slots' buffers come first.
    regions: Vec<Object<fid_mr>>,
    slots: Slots,
    domain: Domain,
    version: (u32, u32),
    /// Slots for sends and operations.
    free: Vec<usize>,
    /// Slots for receives.
    unposted: Vec<usize>,
    max_message: usize,
    peers: Vec<fi_addr_t>,
    /// Each key, and the provider's address for the start of its memory.
    imported: Vec<[u64; 2]>,
}

// SAFETY: the domain is opened for use by any thread, one at a time.
unsafe impl Send for Libfabric {}

impl Libfabric {
    /// Loads libfabric and opens an endpoint of the best provider.
    pub fn open(reach: &Reach) -> Result<Self> {
        let (ofi, version) = library::load()?;
        keeping_signal_handlers(|| Self::on(ofi, Provider::choose(ofi, reach)?, *version))
    }

    fn on(ofi: &Ofi, provider: Provider, version: (u32, u32)) -> Result<Self> {
        let (transmit, receive) = provider.queues();
        let receives = RECEIVE_SLOTS.min(receive.size);
        let count = receives + TRANSMIT_SLOTS.min(transmit.size);
        let max_message = SLOT_BYTES.min(provider.endpoint().max_msg_size);
        let domain = Domain::open(ofi, provider, 2 * count)?;
        let mut this = Self {
            endpoint: domain.open_endpoint()?,
            regions: Vec::new(),
            slots: Slots::new(count),
            domain,
            version,
            free: (receives..count).collect(),
            unposted: (0..receives).collect(),
            max_message,
            peers: Vec::new(),
            imported: Vec::new(),
        };
        let (memory, access) = (this.slots.memory(), FI_SEND | FI_RECV | FI_READ | FI_WRITE);
        // SAFETY: the fields drop in the right order.
        let buffers = unsafe {
            this.domain
                .register(&this.endpoint, memory, Place::Host, access)
        }?;
        this.regions.push(buffers);
        this.post_receives().map(|()| this)
    }

    /// The descriptor of the slots' buffers.
    fn descriptor(&self) -> *mut c_void {
        // SAFETY: the region is open.
        unsafe { (*self.regions[0].0).mem_desc }
    }

    fn post_receives(&mut self) -> Result {
        while let Some(&slot) = self.unposted.last() {
            let (ep, bytes, descriptor) = (self.endpoint.0, self.max_message, self.descriptor());
            let (buffer, context) = (self.slots.buffer(slot).cast(), self.slots.context(slot));
            // SAFETY: the slot is not in use, and outlives the endpoint.
            let code = unsafe {
                call!(ep, msg => recv(ep, buffer, bytes, descriptor, ANY_SENDER, context))
            };
            if offer(code, "receive")? == Offer::Busy {
                break;
            }
            self.slots.uses[slot] = Use::Receive;
            self.unposted.pop();
        }
        Ok(())
    }

    /// Takes the last free slot if the call that returned `code` has posted it.
    fn occupy(&mut self, code: isize, doing: &str, purpose: Use) -> Result<Offer> {
        let offer = offer(code, doing)?;
        if let Some(slot) = self.free.pop_if(|_| offer == Offer::Taken) {
            self.slots.uses[slot] = purpose;
        }
        Ok(offer)
    }

    /// Small transfers go through the slot's buffer. Returns the code and the caller's region.
    ///
    /// # Safety
    /// The slot is free, and `local` is valid until the transfer is done.
    unsafe fn transfer(
        &mut self,
        (slot, peer, remote): (usize, fi_addr_t, fi_rma_iov),
        local: *mut u8,
        access: u32,
    ) -> Result<(isize, Option<Object<fid_mr>>)> {
        let (ep, bytes) = (self.endpoint.0, remote.len);
        // SAFETY: the caller's promise, and the provider reads the descriptions during the call.
        unsafe {
            let (buffer, mut descriptor, region) = if bytes <= SLOT_BYTES {
                let staged = if access == FI_WRITE { bytes } else { 0 };
                (
                    self.slots.fill(slot, local, staged),
                    self.descriptor(),
                    None,
                )
            } else if self.domain.provider.needs(FI_MR_LOCAL) {
                let memory = (local as usize, bytes);
                let region = self
                    .domain
                    .register(&self.endpoint, memory, Place::Host, access)?;
                (local, (*region.0).mem_desc, Some(region))
            } else {
                (local, null_mut(), None)
            };
            let message = fi_msg_rma {
                msg_iov: &iovec {
                    iov_base: buffer.cast(),
                    iov_len: bytes,
                },
                desc: &mut descriptor,
                iov_count: 1,
                addr: peer,
                rma_iov: &remote,
                rma_iov_count: 1,
                context: self.slots.context(slot),
                data: 0,
            };
            let code = match access {
                FI_WRITE => call!(ep, rma => writemsg(ep, &message, DELIVERED)),
                _ => call!(ep, rma => readmsg(ep, &message, FI_COMPLETION.into())),
            };
            Ok((code, region))
        }
    }

    /// It always fetches. That costs no more than waiting for delivery, and version 1.17's shm
    /// provider frees a buffer twice if an atomic that does not fetch waits for that.
    ///
    /// # Safety
    /// The slot is free.
    unsafe fn atomic(
        &mut self,
        (slot, peer, remote): (usize, fi_addr_t, fi_rma_iov),
        amo: Amo,
    ) -> isize {
        let (ep, mut descriptor) = (self.endpoint.0, self.descriptor());
        let cell = |index: usize, value: u64| {
            let place = self.slots.buffer(slot).wrapping_add(8 * index);
            // SAFETY: an aligned word of a free buffer.
            unsafe {
                match amo.bytes {
                    4 => place.cast::<u32>().write(value as u32),
                    _ => place.cast::<u64>().write(value),
                }
            }
            fi_ioc {
                addr: place.cast(),
                count: 1,
            }
        };
        let (mut old, operand, compare) = (cell(0, 0), cell(1, amo.operand), cell(2, amo.compare));
        let desc = &raw mut descriptor;
        let message = fi_msg_atomic {
            msg_iov: &operand,
            desc,
            iov_count: 1,
            addr: peer,
            rma_iov: &fi_rma_ioc {
                addr: remote.addr,
                count: 1,
                key: remote.key,
            },
            rma_iov_count: 1,
            datatype: if amo.bytes == 4 { FI_UINT32 } else { FI_UINT64 },
            op: match amo.op {
                AmoOp::Fetch => FI_ATOMIC_READ,
                AmoOp::Swap => FI_ATOMIC_WRITE,
                AmoOp::CompareSwap => FI_CSWAP,
                AmoOp::Add => FI_SUM,
                AmoOp::And => FI_BAND,
                AmoOp::Or => FI_BOR,
                AmoOp::Xor => FI_BXOR,
            },
            context: self.slots.context(slot),
            data: 0,
        };
        // SAFETY: the values are in the slot's buffer, and the descriptions are read in the call.
        unsafe {
            if amo.op == AmoOp::CompareSwap {
                call!(ep, atomic => compwritemsg(ep, &message, &compare, desc, 1, &mut old, desc, 1, DELIVERED))
            } else {
                call!(ep, atomic => readwritemsg(ep, &message, &mut old, desc, 1, DELIVERED))
            }
        }
    }

    /// Frees the slot of a completion, and returns what it was used for.
    fn release(&mut self, context: *mut c_void) -> Option<(*mut u8, Use)> {
        let slot = self.slots.with_context(context)?;
        let purpose = take(&mut self.slots.uses[slot]);
        match purpose {
            Use::Free => return None,
            Use::Receive => self.unposted.push(slot),
            Use::Send(_) | Use::Operation { .. } => self.free.push(slot),
        }
        Some((self.slots.buffer(slot), purpose))
    }

    fn complete(&mut self, entry: &fi_cq_msg_entry, inbox: &mut Inbox) {
        // SAFETY: the provider is done with the buffer, and an operation's own is lent until now.
        unsafe {
            match self.release(entry.op_context) {
                Some((buffer, Use::Receive)) => {
                    inbox.push_message(slice::from_raw_parts(buffer, entry.len.min(SLOT_BYTES)));
                }
                Some((buffer, Use::Operation { token, result, .. })) => {
                    let mut old = 0;
                    match result {
                        Outcome::Nothing => {}
                        Outcome::Data { dest, bytes } => transport::copy(dest, buffer, bytes),
                        Outcome::Old { bytes: 4 } => old = buffer.cast::<u32>().read().into(),
                        Outcome::Old { .. } => old = buffer.cast::<u64>().read(),
                    }
                    inbox.push_done(token, old);
                }
                Some((_, Use::Send(_) | Use::Free)) | None => {}
            }
        }
    }

    #[cold]
    fn read_failure(&mut self) -> Failure {
        let (queue, mut entry) = (self.domain.queue.0, Roomy::<fi_cq_err_entry>::default());
        // SAFETY: the queue is open.
        unsafe { call!(queue, ops => readerr(queue, (&raw mut entry).cast(), 0)) };
        let endpoint = match self.release(entry.0.op_context) {
            Some((_, Use::Send(endpoint) | Use::Operation { endpoint, .. })) => Some(endpoint),
            _ => None,
        };
        let reason = library::error(entry.0.err.abs(), "complete an operation");
        Failure { endpoint, reason }
    }
}

impl Drop for Libfabric {
    fn drop(&mut self) {
        // An endpoint does not close while regions are bound to it.
        if self.domain.provider.needs(FI_MR_ENDPOINT) {
            self.slots.uses.fill_with(Use::default);
            self.regions.clear();
        }
    }
}

fn offer(code: isize, doing: &str) -> Result<Offer> {
    match code {
        AGAIN => Ok(Offer::Busy),
        _ => check(code, doing).map(|_| Offer::Taken),
    }
}

// SAFETY: an operation is reported done by its own completion, and the endpoint closes first.
unsafe impl Fabric for Libfabric {
    fn describe(&self) -> String {
        let ((major, minor), provider) = (self.version, self.domain.provider.describe());
        format!("libfabric {major}.{minor} over {provider}")
    }

    fn abilities(&self) -> Abilities {
        let provider = &self.domain.provider;
        let has_rma = provider.has(FI_RMA);
        Abilities {
            protocol: format!("libfabric's {}", provider.name()),
            max_message: self.max_message,
            max_transfer: if has_rma {
                provider.endpoint().max_msg_size
            } else {
                0
            },
            hardware: provider.is_hardware(),
            writes_win_from: 32 << 10,
            reads_win_from: 32 << 10,
            serves_unnoticed: self.domain.descriptor.is_none(),
            atomics: provider.has(FI_ATOMIC),
            gpu_memory: provider.has(FI_HMEM),
        }
    }

    fn address(&self) -> Result<Vec<u8>> {
        let (mut address, mut bytes) = (vec![0_u8; 1024], 1024);
        let (ep, out) = (&self.endpoint, address.as_mut_ptr().cast());
        // SAFETY: the buffer has the size that is given.
        let code = unsafe { call!(ep.0, cm => getname(ep.fid(), out, &mut bytes)) };
        address.truncate(bytes);
        check(code, "give its address").map(|_| address)
    }

    fn connect(&mut self, address: &[u8]) -> Result<Endpoint> {
        // Some providers take addresses for structs, so this is aligned, and some for C strings.
        let mut padded = vec![0_u64; address.len() / 8 + 32];
        bytemuck::cast_slice_mut(&mut padded)[..address.len()].copy_from_slice(address);
        let (table, address, mut peer) = (self.domain.addresses.0, padded.as_ptr().cast(), 0);
        // SAFETY: the address is that of an endpoint of the same provider.
        let code =
            unsafe { call!(table, ops => insert(table, address, 1, &mut peer, 0, null_mut())) };
        if check(code, "use its address")? != 1 {
            return Err(BackendError::new("libfabric refuses its address"));
        }
        self.peers.push(peer);
        Ok(Endpoint(self.peers.len() - 1))
    }

    fn send(&mut self, to: Endpoint, message: &mut Vec<u64>) -> Result<Offer> {
        let (ep, peer) = (self.endpoint.0, self.peers[to.0]);
        let (data, bytes) = (message.as_ptr(), size_of_val(&message[..]));
        assert!(bytes <= self.max_message, "the message is over the limit");
        if bytes <= self.domain.provider.queues().0.inject_size {
            // SAFETY: the provider copies it during the call.
            return offer(
                unsafe { call!(ep, msg => inject(ep, data.cast(), bytes, peer)) },
                "send",
            );
        }
        let Some(&slot) = self.free.last() else {
            return Ok(Offer::Busy);
        };
        // SAFETY: the slot is free, has room, and outlives the endpoint.
        let code = unsafe {
            let message = fi_msg {
                msg_iov: &iovec {
                    iov_base: self.slots.fill(slot, data.cast(), bytes).cast(),
                    iov_len: bytes,
                },
                desc: &mut self.descriptor(),
                iov_count: 1,
                addr: peer,
                context: self.slots.context(slot),
                data: 0,
            };
            call!(ep, msg => sendmsg(ep, &message, (FI_COMPLETION | FI_INJECT_COMPLETE).into()))
        };
        self.occupy(code, "send", Use::Send(to))
    }

    unsafe fn register(&mut self, address: usize, bytes: usize, place: Place) -> Result<Vec<u8>> {
        let (memory, access) = ((address, bytes), FI_REMOTE_READ | FI_REMOTE_WRITE);
        // SAFETY: the caller's promise, and the fields drop in the right order.
        let region = unsafe { self.domain.register(&self.endpoint, memory, place, access) }?;
        // SAFETY: the region is open.
        let key = unsafe { (*region.0).key };
        self.regions.push(region);
        let by_address = self.domain.provider.needs(FI_MR_VIRT_ADDR);
        let base = if by_address { address as u64 } else { 0 };
        Ok(bytemuck::bytes_of(&[key, base]).to_vec())
    }

    fn import(&mut self, _: Endpoint, key: &[u8]) -> Result<RemoteKey> {
        let key = bytemuck::try_pod_read_unaligned(key);
        self.imported
            .push(key.map_err(|_| BackendError::new("its key is malformed"))?);
        Ok(RemoteKey(self.imported.len() - 1))
    }

    unsafe fn start(&mut self, operation: &Operation) -> Result<Offer> {
        let Some(&slot) = self.free.last() else {
            return Ok(Offer::Busy);
        };
        let [key, base] = self.imported[operation.key.0];
        let (peer, addr) = (
            self.peers[operation.endpoint.0],
            base + operation.offset as u64,
        );
        let to = |len| (slot, peer, fi_rma_iov { addr, len, key });
        // SAFETY: the caller's promise, and the slot is free.
        let ((code, region), result) = unsafe {
            match operation.work {
                Work::Write { source, bytes } => (
                    self.transfer(to(bytes), source.cast_mut(), FI_WRITE)?,
                    Outcome::Nothing,
                ),
                Work::Read { dest, bytes } => {
                    let result = match bytes <= SLOT_BYTES {
                        true => Outcome::Data { dest, bytes },
                        false => Outcome::Nothing,
                    };
                    (self.transfer(to(bytes), dest, FI_READ)?, result)
                }
                Work::Atomic { amo, .. } => {
                    let code = self.atomic(to(amo.bytes), amo);
                    ((code, None), Outcome::Old { bytes: amo.bytes })
                }
            }
        };
        let purpose = Use::Operation {
            endpoint: operation.endpoint,
            token: operation.token,
            result,
            _region: region,
        };
        self.occupy(code, "start an operation", purpose)
    }

    fn poll(&mut self, inbox: &mut Inbox) -> Result<bool, Failure> {
        // Reposting waits until now, so that an answer need not wait for it.
        self.post_receives().map_err(Failure::anonymous)?;
        let (queue, mut entries) = (self.domain.queue.0, [fi_cq_msg_entry::default(); 16]);
        // SAFETY: the queue writes entries of this format, and no more than it is told.
        let code =
            unsafe { call!(queue, ops => read(queue, entries.as_mut_ptr().cast(), entries.len())) };
        let count = match code {
            AGAIN => 0,
            _ if -code == FI_EAVAIL as isize => return Err(self.read_failure()),
            _ => check(code, "read completions").map_err(Failure::anonymous)?,
        };
        entries[..count]
            .iter()
            .for_each(|entry| self.complete(entry, inbox));
        Ok(count > 0)
    }

    fn arm(&mut self) -> Result<Sleep> {
        Ok(self.domain.arm())
    }
}
