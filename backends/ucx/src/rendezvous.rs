//! Large reads and writes where UCX has no hardware for them.
//!
//! Its emulated puts and gets copy everything through small segments on both sides. Its rendezvous
//! for active messages copies nothing, and lets the target check the range first.

use std::ffi::c_void;
use std::ptr::null;

use rushmem_core::BackendError;
use rushmem_net::{Endpoint, Token, Work};

use crate::requests::Events;
use crate::sys::*;
use crate::{Result, Ucx};

pub(crate) const RENDEZVOUS_ID: u32 = 1;

/// Smaller transfers are not worth the extra round trip.
pub(crate) const RENDEZVOUS_FROM: usize = 256 << 10;

// The kinds of note. A write is answered by `WRITTEN`, and a read by `DATA`.
const WRITE: u64 = 0;
const WRITTEN: u64 = 1;
const READ: u64 = 2;
const DATA: u64 = 3;

/// The header of an active message: its kind, the transfer's number, an address and a size.
type Note = [u64; 4];

/// One that this PE has started.
pub(crate) struct Transfer {
    token: Token,
    /// A read's, until its data is announced.
    dest: Option<(*mut u8, usize)>,
    /// A write needs its send to complete, and the answer.
    steps_left: u8,
}

/// What a callback leaves for the next poll.
pub(crate) enum Step {
    Heard {
        note: Note,
        reply: ucp_ep_h,
        /// UCP's descriptor of the data, and its size.
        data: Option<(*mut c_void, usize)>,
    },
    Acknowledge(ucp_ep_h, u64),
    Advance(u64),
}

impl Ucx {
    /// Returns false if the work is not for a rendezvous.
    ///
    /// # Safety
    /// Its buffer is valid until it is done.
    pub(crate) unsafe fn start_rendezvous(
        &mut self,
        (endpoint, address): (Endpoint, u64),
        work: Work,
        token: Token,
    ) -> Result<bool> {
        let number = self.transfers_started;
        let (kind, source, dest, bytes, then) = match work {
            Work::Write { source, bytes } => {
                (WRITE, source, None, bytes, Some(Step::Advance(number)))
            }
            Work::Read { dest, bytes } => (READ, null(), Some((dest, bytes)), bytes, None),
            Work::Atomic { .. } => return Ok(false),
        };
        if bytes < RENDEZVOUS_FROM {
            return Ok(false);
        }
        let transfer = Transfer {
            token,
            dest,
            steps_left: 1 + u8::from(then.is_some()),
        };
        self.transfers.insert(number, transfer);
        self.transfers_started += 1;
        let (to, note) = (self.way_to(endpoint), [kind, number, address, bytes as u64]);
        // SAFETY: the caller's promise.
        unsafe { self.send_note(to, note, source, then) }.map(|()| true)
    }

    pub(crate) fn take_step(&mut self, step: Step) -> Result {
        let stray = || BackendError::new("a peer sent data that fits no transfer");
        // SAFETY: data moves to and from registered memory, or the buffer of a read under way.
        unsafe {
            match step {
                Step::Heard { note, reply, data } => match (note, data) {
                    ([WRITE, number, address, _], Some(data @ (_, bytes))) => {
                        let dest = self.registered_range(address, bytes as u64)?;
                        self.receive(data, dest, Step::Acknowledge(reply, number))
                    }
                    ([READ, number, address, bytes], None) => {
                        let source = self.registered_range(address, bytes)?;
                        self.send_note((reply, None), [DATA, number, 0, bytes], source, None)
                    }
                    ([DATA, number, ..], Some(data @ (_, bytes))) => {
                        let dest = self.transfers.get_mut(&number).and_then(|t| t.dest.take());
                        let (dest, _) = dest.filter(|dest| dest.1 == bytes).ok_or_else(stray)?;
                        self.receive(data, dest, Step::Advance(number))
                    }
                    ([WRITTEN, number, ..], None) => self.take_step(Step::Advance(number)),
                    _ => Err(stray()),
                },
                Step::Acknowledge(reply, number) => {
                    self.send_note((reply, None), [WRITTEN, number, 0, 0], null(), None)
                }
                Step::Advance(number) => {
                    let transfer = self.transfers.get_mut(&number).ok_or_else(stray)?;
                    transfer.steps_left -= 1;
                    if transfer.steps_left == 0 {
                        let token = transfer.token;
                        self.transfers.remove(&number);
                        self.events().inbox.push_done(token, 0);
                    }
                    Ok(())
                }
            }
        }
    }

    fn registered_range(&self, address: u64, bytes: u64) -> Result<*mut u8> {
        let holds =
            |range: &std::ops::Range<u64>| range.contains(&address) && bytes <= range.end - address;
        match self.registered.iter().any(|(_, range)| holds(range)) {
            true => Ok(address as _),
            false => Err(BackendError::new(format_args!(
                "a peer asked for {bytes} bytes outside the heap"
            ))),
        }
    }

    /// # Safety
    /// `source` is null, or has the note's size until the send is complete.
    unsafe fn send_note(
        &mut self,
        (ep, endpoint): (ucp_ep_h, Option<Endpoint>),
        note: Note,
        source: *const u8,
        then: Option<Step>,
    ) -> Result {
        let (ucp, id) = (self.ucp, RENDEZVOUS_ID);
        let (bytes, protocol) = match source.is_null() {
            true => (0, UCP_AM_SEND_FLAG_EAGER),
            false => (note[3] as usize, UCP_AM_SEND_FLAG_RNDV),
        };
        // SAFETY: the caller's promise, and the record keeps the note.
        unsafe {
            self.call(endpoint, "send", |request, mut params| {
                let header = &mut (*request).message;
                note.as_slice().clone_into(header);
                let header = header.as_ptr().cast();
                (*request).then = then;
                params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
                params.flags = protocol | UCP_AM_SEND_FLAG_REPLY;
                ucp.ucp_am_send_nbx(
                    ep,
                    id,
                    header,
                    size_of::<Note>(),
                    source.cast(),
                    bytes,
                    &params,
                )
            })
        }
    }

    /// # Safety
    /// `dest` has room for the data until it has arrived.
    unsafe fn receive(
        &mut self,
        (data, bytes): (*mut c_void, usize),
        dest: *mut u8,
        then: Step,
    ) -> Result {
        let (ucp, worker) = (self.ucp, self.worker);
        // SAFETY: the caller's promise, and UCP has kept the descriptor for this call.
        unsafe {
            self.call(None, "receive", |request, mut params| {
                (*request).then = Some(then);
                params.cb.recv_am = Some(crate::requests::on_received);
                ucp.ucp_am_recv_data_nbx(worker, data, dest.cast(), bytes, &params)
            })
        }
    }
}

/// Its argument is the events.
pub(crate) unsafe extern "C" fn on_note(
    events: *mut c_void,
    header: *const c_void,
    header_bytes: usize,
    data: *mut c_void,
    bytes: usize,
    params: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: the events outlive the worker, and the rest is valid during the call.
    unsafe {
        let events = &mut *events.cast::<Events>();
        let has = |flag: u32| (*params).recv_attr & u64::from(flag) != 0;
        if header_bytes != size_of::<Note>() || !has(UCP_AM_RECV_ATTR_FIELD_REPLY_EP) {
            events.failure.get_or_insert((None, UCS_ERR_INVALID_PARAM));
            return UCS_OK;
        }
        let data = has(UCP_AM_RECV_ATTR_FLAG_RNDV).then_some((data, bytes));
        events.steps.push(Step::Heard {
            note: header.cast::<Note>().read_unaligned(),
            reply: (*params).reply_ep,
            data,
        });
        if data.is_some() {
            UCS_INPROGRESS
        } else {
            UCS_OK
        }
    }
}
