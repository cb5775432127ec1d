//! Chooses a provider and a device.

use std::env;
use std::ffi::CStr;
use std::net::Ipv4Addr;
use std::ptr::{null, null_mut};

use rushmem_core::BackendError;
use rushmem_net::Reach;

use crate::Result;
use crate::library::{API_VERSION, text};
use crate::sys::*;

/// Those that do RMA in hardware, unless they run over datagrams.
const HARDWARE: [&str; 7] = ["cxi", "efa", "verbs", "opx", "psm2", "gni", "ucx"];

/// Those that use the kernel's sockets, best first.
const SOCKETS: [&str; 4] = ["tcp", "net", "sockets", "udp"];

const MESSAGES: u64 = (FI_MSG | FI_SEND | FI_RECV) as u64;
const RMA: u64 = (FI_RMA | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE) as u64;

/// What to ask for, best first. Messages can stand in for all the rest.
const WISHES: [u64; 4] = [
    MESSAGES | RMA | FI_ATOMIC as u64 | FI_HMEM,
    MESSAGES | RMA | FI_ATOMIC as u64,
    MESSAGES | RMA,
    MESSAGES,
];

/// A provider's description of an endpoint that it can make.
pub(crate) struct Provider {
    ofi: &'static Ofi,
    pub(crate) info: *mut fi_info,
}

impl Provider {
    pub(crate) fn choose(ofi: &'static Ofi, reach: &Reach) -> Result<Self> {
        let mut offers = Vec::new();
        for wish in WISHES {
            if reach.one_machine && wish & FI_HMEM != 0 {
                continue;
            }
            offers.extend(Self::offers(ofi, wish, None));
            if reach.one_machine {
                // The providers' variables may have hidden loopback from that list.
                offers.extend(Self::offers(ofi, wish, Some(c"127.0.0.1")));
            }
        }
        let mut seen: Vec<_> = offers.iter().map(Self::describe).collect();
        seen.sort();
        seen.dedup();
        let usable = offers.into_iter().filter(|offer| offer.suits(reach));
        let best = usable.min_by_key(|offer| {
            (
                offer.rank(),
                offer.is_loopback(),
                offer.is_needlessly_layered(),
            )
        });
        best.ok_or_else(|| {
            let need = match reach {
                _ if seen.is_empty() => "has reliable messages".into(),
                Reach {
                    one_machine: true, ..
                } => "keeps to loopback or shared memory".into(),
                Reach {
                    interface: Some(name),
                    ..
                } => format!("reaches other machines by {name}"),
                Reach {
                    interface: None, ..
                } => "reaches other machines".into(),
            };
            BackendError::new(format_args!(
                "libfabric has no provider that {need}: check FI_PROVIDER against `fi_info -l`. \
                 It offers: {}",
                if seen.is_empty() {
                    "nothing".into()
                } else {
                    seen.join(", ")
                }
            ))
        })
    }

    fn offers(ofi: &'static Ofi, wish: u64, source: Option<&CStr>) -> Vec<Self> {
        let modes = FI_MR_LOCAL
            | FI_MR_VIRT_ADDR
            | FI_MR_ALLOCATED
            | FI_MR_PROV_KEY
            | FI_MR_ENDPOINT
            | FI_MR_HMEM;
        let (node, flags) = source.map_or((null(), 0), |node| (node.as_ptr(), FI_SOURCE));
        let (mut list, mut offers) = (null_mut(), Vec::new());
        // SAFETY: a fresh description has all its parts. Each offer is copied out of the list.
        unsafe {
            let Some(hints) = Self::copy(ofi, null()) else {
                return offers;
            };
            let info = &mut *hints.info;
            info.caps = wish;
            info.mode = FI_CONTEXT | FI_CONTEXT2;
            (*info.ep_attr).type_ = FI_EP_RDM;
            (*info.domain_attr).threading = FI_THREAD_DOMAIN;
            (*info.domain_attr).resource_mgmt = FI_RM_ENABLED;
            (*info.domain_attr).mr_mode = modes as i32;
            if wish & RMA != 0 {
                (*info.tx_attr).op_flags = FI_DELIVERY_COMPLETE.into();
            }
            if ofi.fi_getinfo(API_VERSION, node, null(), flags, info, &mut list) != 0 {
                return offers;
            }
            let mut next = list;
            while !next.is_null() {
                offers.extend(Self::copy(ofi, next));
                next = (*next).next;
            }
            ofi.fi_freeinfo(list);
            // Each operation asks for it, and messages are better off without.
            offers
                .iter()
                .for_each(|offer| (*(*offer.info).tx_attr).op_flags = 0);
        }
        offers
    }

    /// # Safety
    /// `info` is a description, or null for an empty one.
    unsafe fn copy(ofi: &'static Ofi, info: *const fi_info) -> Option<Self> {
        // SAFETY: the caller's promise.
        let info = unsafe { ofi.fi_dupinfo(info) };
        (!info.is_null()).then(|| Self { ofi, info })
    }

    fn suits(&self, reach: &Reach) -> bool {
        let core = self.core();
        let uses_sockets = SOCKETS.contains(&&*core);
        if self.has(FI_HMEM) && !self.is_hardware() || self.endpoint().max_msg_size < 1024 {
            return false;
        }
        // With atomics, which it only emulates, rxm refuses to register what verbs has cached.
        if self.is_hardware() && self.name().contains("rxm") && self.has(FI_ATOMIC) {
            return false;
        }
        if reach.one_machine {
            return core == "shm" || uses_sockets && self.is_loopback();
        }
        let has_own_choice = env::var_os(format!("FI_{}_IFACE", core.to_uppercase())).is_some();
        match &reach.interface {
            Some(interface) if uses_sockets && !has_own_choice => self.device() == *interface,
            _ => !["shm", "sm2"].contains(&&*core),
        }
    }

    /// `shm` comes last, because a process that is killed leaves its file in /dev/shm.
    fn rank(&self) -> usize {
        let core = self.core();
        match SOCKETS.iter().position(|name| *name == core) {
            None if self.is_hardware() => 0,
            Some(position) => 1 + position,
            None => 1 + SOCKETS.len(),
        }
    }

    /// Over sockets, a layer such as rxm adds only atomics that messages do better, and it takes
    /// 70 MB of buffers.
    fn is_needlessly_layered(&self) -> bool {
        !self.is_hardware() && self.name() != self.core()
    }

    fn is_loopback(&self) -> bool {
        let info = self.info();
        let (address, bytes) = (info.src_addr.cast::<libc::sockaddr_in>(), info.src_addrlen);
        if info.addr_format != FI_SOCKADDR_IN || bytes < size_of::<libc::sockaddr_in>() {
            return self.device() == "lo" && !address.is_null();
        }
        // SAFETY: its format and length say what it is.
        let address = unsafe { address.read_unaligned() }.sin_addr.s_addr;
        Ipv4Addr::from(u32::from_be(address)).is_loopback()
    }

    pub(crate) fn is_hardware(&self) -> bool {
        HARDWARE.contains(&&*self.core()) && !self.name().contains("rxd")
    }

    pub(crate) fn has(&self, capability: impl Into<u64>) -> bool {
        self.info().caps & capability.into() != 0
    }

    pub(crate) fn needs(&self, registration_mode: u32) -> bool {
        self.domain().mr_mode as u32 & registration_mode != 0
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} on {}", self.name(), self.device())
    }

    /// Such as `tcp;ofi_rxm`.
    pub(crate) fn name(&self) -> String {
        // SAFETY: a description has all its parts.
        unsafe { text((*self.info().fabric_attr).prov_name) }
    }

    pub(crate) fn core(&self) -> String {
        self.name().split(';').next().unwrap_or_default().into()
    }

    fn device(&self) -> String {
        // SAFETY: it is a C string.
        unsafe { text(self.domain().name) }
    }

    fn info(&self) -> &fi_info {
        // SAFETY: it lives until `drop`.
        unsafe { &*self.info }
    }

    fn domain(&self) -> &fi_domain_attr {
        // SAFETY: a description has all its parts.
        unsafe { &*self.info().domain_attr }
    }

    pub(crate) fn endpoint(&self) -> &fi_ep_attr {
        // SAFETY: a description has all its parts.
        unsafe { &*self.info().ep_attr }
    }

    pub(crate) fn queues(&self) -> (&fi_tx_attr, &fi_rx_attr) {
        // SAFETY: a description has all its parts.
        unsafe { (&*self.info().tx_attr, &*self.info().rx_attr) }
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        // SAFETY: it came from `fi_dupinfo`.
        unsafe { self.ofi.fi_freeinfo(self.info) }
    }
}
