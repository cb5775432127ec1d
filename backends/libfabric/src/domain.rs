//! The objects that an endpoint stands on, and the registration of memory.

use std::ptr::null_mut;

use rushmem_net::{Place, Sleep};

use crate::Result;
use crate::library::{Object, Roomy, call, check};
use crate::provider::Provider;
use crate::sys::*;

/// The fields are in the order in which they must close.
pub(crate) struct Domain {
    pub(crate) addresses: Object<fid_av>,
    pub(crate) queue: Object<fid_cq>,
    /// The queue's, if it has one.
    pub(crate) descriptor: Option<i32>,
    /// For providers that let the application choose keys.
    keys_used: u64,
    domain: Object<fid_domain>,
    fabric: Object<fid_fabric>,
    pub(crate) provider: Provider,
}

impl Domain {
    /// The queue has room for `completions`.
    pub(crate) fn open(ofi: &Ofi, provider: Provider, completions: usize) -> Result<Self> {
        let info = provider.info;
        // SAFETY: each call makes an object from those before it.
        unsafe {
            let fabric = Object::open("open the fabric", |out| {
                ofi.fi_fabric((*info).fabric_attr, out, null_mut()) as isize
            })?;
            let domain = Object::open(
                "open the device",
                |out| call!(fabric.0, ops => domain(fabric.0, info, out, null_mut())),
            )?;
            let open_queue = |wait_obj| {
                let mut attributes = fi_cq_attr {
                    size: completions,
                    format: FI_CQ_FORMAT_MSG,
                    wait_obj,
                    ..Default::default()
                };
                Object::open(
                    "make a completion queue",
                    |out| call!(domain.0, ops => cq_open(domain.0, &mut attributes, out, null_mut())),
                )
            };
            let waitable = open_queue(FI_WAIT_FD).and_then(|queue| {
                let (fid, mut descriptor) = (queue.fid(), -1);
                let out = (&raw mut descriptor).cast();
                check(
                    call!(fid, ops => control(fid, FI_GETWAIT as i32, out)),
                    "wait",
                )?;
                Ok((queue, Some(descriptor)))
            });
            let (queue, descriptor) =
                waitable.or_else(|_| open_queue(FI_WAIT_NONE).map(|queue| (queue, None)))?;
            let mut attributes = fi_av_attr {
                type_: (*(*info).domain_attr).av_type,
                ..Default::default()
            };
            let addresses = Object::open(
                "make an address vector",
                |out| call!(domain.0, ops => av_open(domain.0, &mut attributes, out, null_mut())),
            )?;
            Ok(Self {
                addresses,
                queue,
                descriptor,
                keys_used: 0,
                domain,
                fabric,
                provider,
            })
        }
    }

    /// It must be dropped before `self`.
    pub(crate) fn open_endpoint(&self) -> Result<Object<fid_ep>> {
        let (domain, info, doing) = (self.domain.0, self.provider.info, "make an endpoint");
        // SAFETY: all the objects are open.
        unsafe {
            let endpoint = Object::open(
                doing,
                |out| call!(domain, ops => endpoint(domain, info, out, null_mut())),
            )?;
            let (fid, both) = (endpoint.fid(), (FI_SEND | FI_RECV).into());
            check(call!(fid, ops => bind(fid, self.addresses.fid(), 0)), doing)?;
            check(call!(fid, ops => bind(fid, self.queue.fid(), both)), doing)?;
            check(
                call!(fid, ops => control(fid, FI_ENABLE as i32, null_mut())),
                doing,
            )?;
            Ok(endpoint)
        }
    }

    /// # Safety
    /// The memory outlives the result, and that is dropped before `self`.
    pub(crate) unsafe fn register(
        &mut self,
        endpoint: &Object<fid_ep>,
        (address, bytes): (usize, usize),
        place: Place,
        access: u32,
    ) -> Result<Object<fid_mr>> {
        self.keys_used += 1;
        let range = iovec {
            iov_base: address as _,
            iov_len: bytes,
        };
        let mut attributes = Roomy::<fi_mr_attr>::default();
        attributes.0.mr_iov = &range;
        attributes.0.iov_count = 1;
        attributes.0.access = access.into();
        attributes.0.requested_key = self.keys_used;
        if let Place::Cuda { gpu } = place {
            attributes.0.iface = FI_HMEM_CUDA;
            attributes.0.device.cuda = gpu;
        }
        let (attributes, doing) = ((&raw const attributes).cast(), "register memory");
        // SAFETY: the caller's promise.
        unsafe {
            let region = Object::open(
                doing,
                |out| call!(self.domain.0, mr => regattr(self.domain.fid(), attributes, 0, out)),
            )?;
            if self.provider.needs(FI_MR_ENDPOINT) {
                let fid = region.fid();
                check(call!(fid, ops => bind(fid, endpoint.fid(), 0)), doing)?;
                check(
                    call!(fid, ops => control(fid, FI_ENABLE as i32, null_mut())),
                    doing,
                )?;
            }
            Ok(region)
        }
    }

    pub(crate) fn arm(&mut self) -> Sleep {
        let Some(descriptor) = self.descriptor else {
            return Sleep::Briefly;
        };
        let (fabric, mut queue) = (self.fabric.0, self.queue.fid());
        // SAFETY: both are open.
        match -unsafe { call!(fabric, ops => trywait(fabric, &mut queue, 1)) } as u32 {
            0 => Sleep::On(descriptor),
            FI_EAGAIN => Sleep::NotNow,
            _ => Sleep::Briefly,
        }
    }
}
