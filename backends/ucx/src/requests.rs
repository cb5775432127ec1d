//! What UCP's callbacks report, and what must live until they do.

use std::ffi::c_void;
use std::ptr::{NonNull, null_mut};
use std::slice;

use rushmem_net::{Endpoint, Inbox, Token};

use crate::rendezvous::Step;
use crate::sys::*;

/// Any call into UCP may run a callback, which reaches this through a pointer. So no reference to
/// it is held across such a call.
#[derive(Default)]
pub(crate) struct Events {
    pub(crate) inbox: Inbox,
    pub(crate) failure: Option<(Option<Endpoint>, ucs_status_t)>,
    pub(crate) steps: Vec<Step>,
    /// Records that are free. Each is also in `all`.
    spare: Vec<*mut Request>,
    all: Vec<*mut Request>,
}

/// Our record of a call that may complete later.
pub(crate) struct Request {
    events: NonNull<Events>,
    endpoint: Option<Endpoint>,
    /// The operations that are done when the call is.
    pub(crate) tokens: Vec<Token>,
    /// What follows when it is.
    pub(crate) then: Option<Step>,
    pub(crate) message: Vec<u64>,
    /// An atomic's, in the first bytes.
    pub(crate) operand: Cell,
    pub(crate) old: Cell,
    pub(crate) is_narrow: bool,
}

/// A value of either width.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) union Cell {
    pub(crate) narrow: u32,
    pub(crate) wide: u64,
}

impl Request {
    fn abandon(&mut self) {
        self.tokens.clear();
        self.then = None;
    }
}

impl Events {
    pub(crate) fn has_news(&self) -> bool {
        !self.inbox.is_empty() || !self.steps.is_empty() || self.failure.is_some()
    }

    /// A record that stays where it is, and is in use until it goes to [`settle`].
    pub(crate) fn request(
        &mut self,
        this: NonNull<Self>,
        endpoint: Option<Endpoint>,
    ) -> *mut Request {
        let request = self.spare.pop().unwrap_or_else(|| {
            let request = Box::into_raw(Box::new(Request {
                events: this,
                endpoint,
                tokens: Vec::new(),
                then: None,
                message: Vec::new(),
                operand: Cell { wide: 0 },
                old: Cell { wide: 0 },
                is_narrow: false,
            }));
            self.all.push(request);
            request
        });
        // SAFETY: the record is free.
        unsafe { (*request).endpoint = endpoint };
        request
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        for &request in &self.all {
            // SAFETY: it came from a box, and the worker that might use it is gone.
            drop(unsafe { Box::from_raw(request) });
        }
    }
}

/// Parameters that have `request` hear of the call's completion.
pub(crate) fn reporting_to(request: *mut Request) -> ucp_request_param_t {
    let mut params = ucp_request_param_t {
        op_attr_mask: UCP_OP_ATTR_FIELD_CALLBACK
            | UCP_OP_ATTR_FIELD_USER_DATA
            | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
        user_data: request.cast(),
        memory_type: UCS_MEMORY_TYPE_HOST,
        ..Default::default()
    };
    params.cb.send = Some(on_completion);
    params
}

/// Deals with what a call returned, and returns the error if it failed at once.
///
/// # Safety
/// The call was made with `reporting_to(request)`.
pub(crate) unsafe fn settle(request: *mut Request, outcome: ucs_status_ptr_t) -> ucs_status_t {
    if !(isize::from(UCS_ERR_LAST)..=0).contains(&(outcome as isize)) {
        return UCS_OK;
    }
    // SAFETY: the call returned no handle, so it is over and UCP never calls back.
    unsafe {
        if !outcome.is_null() {
            (*request).abandon();
        }
        on_completion(null_mut(), UCS_OK, request.cast());
    }
    outcome as ucs_status_t
}

unsafe extern "C" fn on_completion(handle: *mut c_void, status: ucs_status_t, user: *mut c_void) {
    // SAFETY: `user` is a record that UCP is done with, and its events outlive the worker.
    unsafe {
        let request = &mut *user.cast::<Request>();
        let events = request.events.as_mut();
        let old = match request.is_narrow {
            true => request.old.narrow.into(),
            false => request.old.wide,
        };
        if status != UCS_OK {
            events.failure.get_or_insert((request.endpoint, status));
            request.abandon();
        }
        events.steps.extend(request.then.take());
        for token in request.tokens.drain(..) {
            events.inbox.push_done(token, old);
        }
        events.spare.push(user.cast());
        if let (false, Ok((ucp, _))) = (handle.is_null(), crate::library::load()) {
            ucp.ucp_request_free(handle);
        }
    }
}

pub(crate) unsafe extern "C" fn on_received(
    handle: *mut c_void,
    status: ucs_status_t,
    _bytes: usize,
    user: *mut c_void,
) {
    // SAFETY: UCP passes the same as to the other callback.
    unsafe { on_completion(handle, status, user) }
}

/// Its argument is a record that is never settled.
pub(crate) unsafe extern "C" fn on_error(user: *mut c_void, _: ucp_ep_h, status: ucs_status_t) {
    // SAFETY: the record and its events outlive the worker.
    unsafe {
        let request = &mut *user.cast::<Request>();
        let failure = (request.endpoint, status);
        request.events.as_mut().failure.get_or_insert(failure);
    }
}

/// Its argument is the events.
pub(crate) unsafe extern "C" fn on_message(
    events: *mut c_void,
    _header: *const c_void,
    _header_bytes: usize,
    data: *mut c_void,
    bytes: usize,
    params: *const ucp_am_recv_param_t,
) -> ucs_status_t {
    // SAFETY: the events outlive the worker, and unless it is a rendezvous, `data` is the message.
    unsafe {
        let events = &mut *events.cast::<Events>();
        if bytes == 0 || (*params).recv_attr & u64::from(UCP_AM_RECV_ATTR_FLAG_RNDV) != 0 {
            events.failure.get_or_insert((None, UCS_ERR_INVALID_PARAM));
        } else {
            let message = slice::from_raw_parts(data.cast(), bytes);
            events.inbox.push_message(message);
        }
    }
    UCS_OK
}
