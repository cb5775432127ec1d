//! Messages are active messages. Puts and atomics without a result are done when their endpoint
//! has been flushed.

use std::collections::BTreeMap;
use std::mem::{swap, take};
use std::ops::Range;
use std::ptr::{NonNull, null, null_mut};
use std::slice;

use rushmem_core::BackendError;
use rushmem_core::transport::{Amo, AmoOp};
use rushmem_net::{
    Abilities, Endpoint, Fabric, Failure, Inbox, Offer, Operation, Place, Reach, RemoteKey, Sleep,
    Token, Work, keeping_signal_handlers,
};

use crate::context::Context;
use crate::rendezvous::{RENDEZVOUS_FROM, RENDEZVOUS_ID, Transfer, on_note};
use crate::requests::{Cell, Events, Request, on_error, on_message, reporting_to, settle};
use crate::sys::*;
use crate::{Result, library};

const MESSAGE_ID: u32 = 0;

/// A UCP worker.
pub struct Ucx {
    pub(crate) ucp: &'static Ucp,
    version: (u32, u32),
    pub(crate) worker: ucp_worker_h,
    has_hardware: bool,
    descriptor: Option<i32>,
    error_mode: ucp_err_handling_mode_t,
    endpoints: Vec<ucp_ep_h>,
    /// Operations that the next flush of their endpoint completes.
    unflushed: Vec<(Endpoint, Token)>,
    /// Rendezvous that are under way, by number.
    pub(crate) transfers: BTreeMap<u64, Transfer>,
    pub(crate) transfers_started: u64,
    /// Each with the addresses that a rendezvous may touch.
    pub(crate) registered: Vec<(ucp_mem_h, Range<u64>)>,
    /// Each with the address of its memory.
    imported: Vec<(ucp_rkey_h, u64)>,
    events: NonNull<Events>,
    context: Context,
}

// SAFETY: the worker is made for use by any thread, one at a time.
unsafe impl Send for Ucx {}

impl Ucx {
    /// Loads UCX and opens a worker.
    pub fn open(reach: &Reach) -> Result<Self> {
        let (ucp, version) = library::load()?;
        keeping_signal_handlers(|| Self::on(Context::open(ucp, reach)?, *version, reach))
    }

    fn on(context: Context, version: (u32, u32), reach: &Reach) -> Result<Self> {
        let (ucp, mut worker, mut descriptor) = (context.ucp, null_mut(), -1);
        let params = ucp_worker_params_t {
            field_mask: (UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_FLAGS).into(),
            thread_mode: UCS_THREAD_MODE_SERIALIZED,
            // A job that fails leaves some.
            flags: UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK.into(),
            ..Default::default()
        };
        // SAFETY: the context is open.
        let status = unsafe { ucp.ucp_worker_create(context.handle, &params, &mut worker) };
        ucp.check(status, "make a worker")?;
        // SAFETY: the worker was just made.
        let status = unsafe { ucp.ucp_worker_get_efd(worker, &mut descriptor) };
        let ucx = Self {
            ucp,
            version,
            worker,
            descriptor: (status == UCS_OK).then_some(descriptor),
            // The shared-memory transports do not offer to report failures.
            error_mode: match reach.one_machine {
                true => UCP_ERR_HANDLING_MODE_NONE,
                false => UCP_ERR_HANDLING_MODE_PEER,
            },
            endpoints: Vec::new(),
            unflushed: Vec::new(),
            has_hardware: context.has_hardware(),
            transfers: BTreeMap::new(),
            transfers_started: 0,
            registered: Vec::new(),
            imported: Vec::new(),
            events: Box::leak(Box::<Events>::default()).into(),
            context,
        };
        ucx.listen(MESSAGE_ID, Some(on_message))?;
        ucx.listen(RENDEZVOUS_ID, Some(on_note)).map(|()| ucx)
    }

    fn listen(&self, id: u32, cb: ucp_am_recv_callback_t) -> Result {
        let fields = UCP_AM_HANDLER_PARAM_FIELD_ID
            | UCP_AM_HANDLER_PARAM_FIELD_FLAGS
            | UCP_AM_HANDLER_PARAM_FIELD_CB
            | UCP_AM_HANDLER_PARAM_FIELD_ARG;
        let handler = ucp_am_handler_param_t {
            field_mask: fields.into(),
            id,
            flags: UCP_AM_FLAG_WHOLE_MSG,
            cb,
            arg: self.events.as_ptr().cast(),
        };
        // SAFETY: the events outlive the worker.
        let status = unsafe {
            self.ucp
                .ucp_worker_set_am_recv_handler(self.worker, &handler)
        };
        self.ucp.check(status, "receive messages")
    }

    pub(crate) fn way_to(&self, endpoint: Endpoint) -> (ucp_ep_h, Option<Endpoint>) {
        (self.endpoints[endpoint.0], Some(endpoint))
    }

    pub(crate) fn events(&mut self) -> &mut Events {
        // SAFETY: no callback runs while `self` is borrowed, since that takes a call into UCP.
        unsafe { self.events.as_mut() }
    }

    fn request(&mut self, endpoint: Option<Endpoint>) -> *mut Request {
        let events = self.events;
        self.events().request(events, endpoint)
    }

    /// Makes a call that may complete later. It gets a record and the parameters.
    ///
    /// # Safety
    /// `call` passes the parameters to UCP, and returns what that returns.
    #[inline]
    pub(crate) unsafe fn call(
        &mut self,
        endpoint: Option<Endpoint>,
        doing: &str,
        call: impl FnOnce(*mut Request, ucp_request_param_t) -> ucs_status_ptr_t,
    ) -> Result {
        let request = self.request(endpoint);
        let outcome = call(request, reporting_to(request));
        // SAFETY: the caller's promise.
        self.ucp.check(unsafe { settle(request, outcome) }, doing)
    }

    fn flush(&mut self) -> Result<(), Failure> {
        let (ucp, mut unflushed) = (self.ucp, take(&mut self.unflushed));
        unflushed.sort_unstable_by_key(|(endpoint, _)| endpoint.0);
        for group in unflushed.chunk_by(|a, b| a.0 == b.0) {
            let (ep, endpoint) = self.way_to(group[0].0);
            // SAFETY: the endpoint is open, and the record is free until the call.
            let flushed = unsafe {
                self.call(endpoint, "flush", |request, params| {
                    (*request)
                        .tokens
                        .extend(group.iter().map(|(_, token)| token));
                    ucp.ucp_ep_flush_nbx(ep, &params)
                })
            };
            flushed.map_err(|reason| Failure { endpoint, reason })?;
        }
        Ok(())
    }
}

/// Fills in the record and the parameters for an atomic, and returns UCP's name for it.
///
/// # Safety
/// The record is free.
unsafe fn prepare_atomic(
    (amo, fetches): (Amo, bool),
    request: *mut Request,
    params: &mut ucp_request_param_t,
) -> ucp_atomic_op_t {
    // A compare-and-swap takes the new value from where it leaves the old.
    let (opcode, operand) = match amo.op {
        AmoOp::Fetch => (UCP_ATOMIC_OP_ADD, 0),
        AmoOp::Swap => (UCP_ATOMIC_OP_SWAP, amo.operand),
        AmoOp::CompareSwap => (UCP_ATOMIC_OP_CSWAP, amo.compare),
        AmoOp::Add => (UCP_ATOMIC_OP_ADD, amo.operand),
        AmoOp::And => (UCP_ATOMIC_OP_AND, amo.operand),
        AmoOp::Or => (UCP_ATOMIC_OP_OR, amo.operand),
        AmoOp::Xor => (UCP_ATOMIC_OP_XOR, amo.operand),
    };
    let cell = |wide: u64| {
        let mut cell = Cell { wide };
        if amo.bytes == 4 {
            cell.narrow = wide as u32;
        }
        cell
    };
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    params.datatype = (amo.bytes as u64) << UCP_DATATYPE_SHIFT | u64::from(UCP_DATATYPE_CONTIG);
    // SAFETY: the caller's promise.
    unsafe {
        (*request).is_narrow = amo.bytes == 4;
        (*request).operand = cell(operand);
        (*request).old = cell(amo.operand);
        if has_reply(amo, fetches) {
            params.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
            params.reply_buffer = (&raw mut (*request).old).cast();
        }
    }
    opcode
}

/// UCP's swaps always fetch.
fn has_reply(amo: Amo, fetches: bool) -> bool {
    fetches || matches!(amo.op, AmoOp::Swap | AmoOp::CompareSwap)
}

impl Drop for Ucx {
    fn drop(&mut self) {
        let ucp = self.ucp;
        // SAFETY: each is released once, before what it was made from. The worker takes its
        // endpoints with it, and unlike closing them that needs nothing of the peers.
        unsafe {
            self.imported
                .iter()
                .for_each(|&(key, _)| ucp.ucp_rkey_destroy(key));
            ucp.ucp_worker_destroy(self.worker);
            for &(memory, _) in &self.registered {
                ucp.ucp_mem_unmap(self.context.handle, memory);
            }
            drop(Box::from_raw(self.events.as_ptr()));
        }
    }
}

// SAFETY: an operation is reported done only by its own completion or by a later flush.
unsafe impl Fabric for Ucx {
    fn describe(&self) -> String {
        let ((major, minor), resources) = (self.version, self.context.resources.join(" "));
        format!("UCX {major}.{minor} over {resources}")
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            protocol: "UCX".into(),
            // It fits one TCP segment of UCX's, with the headers.
            max_message: 60 << 10,
            max_transfer: usize::MAX,
            hardware: self.has_hardware,
            writes_win_from: RENDEZVOUS_FROM,
            reads_win_from: RENDEZVOUS_FROM,
            serves_unnoticed: false,
            atomics: true,
            // Where no card takes it, older versions copy to it with the CPU.
            gpu_memory: self.version >= (1, 16) && self.context.has_cuda(),
        }
    }

    fn address(&self) -> Result<Vec<u8>> {
        let (mut address, mut bytes) = (null_mut(), 0);
        // SAFETY: the address is copied between its making and its release.
        unsafe {
            let status = self
                .ucp
                .ucp_worker_get_address(self.worker, &mut address, &mut bytes);
            self.ucp.check(status, "give its address")?;
            let copy = slice::from_raw_parts(address.cast(), bytes).to_vec();
            self.ucp.ucp_worker_release_address(self.worker, address);
            Ok(copy)
        }
    }

    fn connect(&mut self, address: &[u8]) -> Result<Endpoint> {
        let (endpoint, mut handle) = (Endpoint(self.endpoints.len()), null_mut());
        let fields = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS
            | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE
            | UCP_EP_PARAM_FIELD_ERR_HANDLER;
        let params = ucp_ep_params_t {
            field_mask: fields.into(),
            address: address.as_ptr().cast(),
            err_mode: self.error_mode,
            err_handler: ucp_err_handler_t {
                cb: Some(on_error),
                arg: self.request(Some(endpoint)).cast(),
            },
            ..Default::default()
        };
        // SAFETY: the address is a worker's.
        let status = unsafe { self.ucp.ucp_ep_create(self.worker, &params, &mut handle) };
        self.ucp.check(status, "connect")?;
        self.endpoints.push(handle);
        Ok(endpoint)
    }

    fn send(&mut self, to: Endpoint, message: &mut Vec<u64>) -> Result<Offer> {
        let (ucp, (ep, to)) = (self.ucp, self.way_to(to));
        // SAFETY: the record keeps the message until the call is complete.
        unsafe {
            self.call(to, "send", |request, mut params| {
                let (data, bytes) = (message.as_ptr().cast(), size_of_val(&message[..]));
                swap(&mut (*request).message, message);
                params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
                params.flags = UCP_AM_SEND_FLAG_EAGER;
                ucp.ucp_am_send_nbx(ep, MESSAGE_ID, null(), 0, data, bytes, &params)
            })?;
        }
        Ok(Offer::Taken)
    }

    unsafe fn register(&mut self, address: usize, bytes: usize, place: Place) -> Result<Vec<u8>> {
        let fields = UCP_MEM_MAP_PARAM_FIELD_ADDRESS
            | UCP_MEM_MAP_PARAM_FIELD_LENGTH
            | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE;
        let params = ucp_mem_map_params_t {
            field_mask: fields.into(),
            address: address as _,
            length: bytes,
            memory_type: match place {
                Place::Host | Place::Staged => UCS_MEMORY_TYPE_HOST,
                Place::Cuda { .. } => UCS_MEMORY_TYPE_CUDA,
            },
            ..Default::default()
        };
        let (ucp, context) = (self.ucp, self.context.handle);
        let (mut memory, mut packed, mut packed_bytes) = (null_mut(), null_mut(), 0);
        // SAFETY: the caller's promise, and the key is copied before its release.
        unsafe {
            ucp.check(
                ucp.ucp_mem_map(context, &params, &mut memory),
                "register memory",
            )?;
            let in_host = if place == Place::Host { bytes } else { 0 };
            self.registered
                .push((memory, address as u64..(address + in_host) as u64));
            let status = ucp.ucp_rkey_pack(context, memory, &mut packed, &mut packed_bytes);
            ucp.check(status, "make a key")?;
            let packed_key = slice::from_raw_parts(packed.cast(), packed_bytes);
            let key = [&(address as u64).to_ne_bytes(), packed_key].concat();
            ucp.ucp_rkey_buffer_release(packed);
            Ok(key)
        }
    }

    fn import(&mut self, from: Endpoint, key: &[u8]) -> Result<RemoteKey> {
        let parts = key
            .split_first_chunk()
            .filter(|(_, packed)| !packed.is_empty());
        let (address, packed) = parts.ok_or_else(|| BackendError::new("its key is malformed"))?;
        let (ep, mut handle) = (self.endpoints[from.0], null_mut());
        // SAFETY: the peer's `register` packed it.
        let status = unsafe {
            self.ucp
                .ucp_ep_rkey_unpack(ep, packed.as_ptr().cast(), &mut handle)
        };
        self.ucp.check(status, "use its key")?;
        self.imported.push((handle, u64::from_ne_bytes(*address)));
        Ok(RemoteKey(self.imported.len() - 1))
    }

    unsafe fn start(&mut self, operation: &Operation) -> Result<Offer> {
        let Operation {
            endpoint,
            work,
            token,
            ..
        } = *operation;
        let (ucp, (key, base)) = (self.ucp, self.imported[operation.key.0]);
        let address = base + operation.offset as u64;
        // SAFETY: the caller's promise.
        if !self.has_hardware && unsafe { self.start_rendezvous((endpoint, address), work, token) }?
        {
            return Ok(Offer::Taken);
        }
        let (ep, peer) = self.way_to(endpoint);
        let needs_flush = match work {
            Work::Write { .. } => true,
            Work::Read { .. } => false,
            Work::Atomic { amo, fetches } => !has_reply(amo, fetches),
        };
        // SAFETY: the caller's promise, and an atomic's values live in the record.
        unsafe {
            self.call(peer, "start an operation", |request, mut params| {
                (*request).tokens.extend((!needs_flush).then_some(token));
                match work {
                    Work::Write { source, bytes } => {
                        ucp.ucp_put_nbx(ep, source.cast(), bytes, address, key, &params)
                    }
                    Work::Read { dest, bytes } => {
                        ucp.ucp_get_nbx(ep, dest.cast(), bytes, address, key, &params)
                    }
                    Work::Atomic { amo, fetches } => {
                        let opcode = prepare_atomic((amo, fetches), request, &mut params);
                        let operand = (&raw const (*request).operand).cast();
                        ucp.ucp_atomic_op_nbx(ep, opcode, operand, 1, address, key, &params)
                    }
                }
            })?;
        }
        self.unflushed
            .extend(needs_flush.then_some((endpoint, token)));
        Ok(Offer::Taken)
    }

    fn poll(&mut self, inbox: &mut Inbox) -> Result<bool, Failure> {
        if !self.unflushed.is_empty() {
            self.flush()?;
        }
        // SAFETY: the worker is open.
        let worked = unsafe { self.ucp.ucp_worker_progress(self.worker) } > 0;
        if let Some((endpoint, status)) = self.events().failure.take() {
            let reason = self.ucp.error(status, "carry on");
            return Err(Failure { endpoint, reason });
        }
        for step in take(&mut self.events().steps) {
            self.take_step(step).map_err(Failure::anonymous)?;
        }
        if !self.events().inbox.is_empty() {
            swap(inbox, &mut self.events().inbox);
        }
        Ok(worked)
    }

    fn arm(&mut self) -> Result<Sleep> {
        let Some(descriptor) = self.descriptor else {
            return Ok(Sleep::Briefly);
        };
        // SAFETY: the worker is open.
        let status = unsafe { self.ucp.ucp_worker_arm(self.worker) };
        if status == UCS_ERR_BUSY || self.events().has_news() || !self.unflushed.is_empty() {
            return Ok(Sleep::NotNow);
        }
        self.ucp
            .check(status, "wait")
            .map(|()| Sleep::On(descriptor))
    }
}
