//! Configures UCP, and finds out what it runs over.

use std::env;
use std::ffi::{CStr, CString};
use std::ptr::{null, null_mut};

use rushmem_core::BackendError;
use rushmem_net::Reach;

use crate::Result;
use crate::sys::*;

/// The beginnings of the names of transports that do RMA in hardware.
const HARDWARE: [&str; 5] = ["rc_", "dc_", "gga_", "srd", "ugni_rdma"];

/// Left alone, newer versions copy large messages through 8 KiB segments, at a fifth of the speed.
const TCP_TUNING: [(&str, &str); 2] = [("RNDV_SCHEME", "put_zcopy"), ("ZCOPY_THRESH", "4K")];

pub(crate) struct Context {
    pub(crate) ucp: &'static Ucp,
    pub(crate) handle: ucp_context_h,
    /// Each as `transport/device`.
    pub(crate) resources: Vec<String>,
}

impl Context {
    pub(crate) fn open(ucp: &'static Ucp, reach: &Reach) -> Result<Self> {
        // A PE that is killed while `posix` fills a segment leaves its file in /dev/shm. `sysv` is as fast.
        let mut settings = Vec::from_iter(unless_set(("TLS", "^posix")));
        if reach.one_machine {
            settings.push(("NET_DEVICES", "lo"));
            // Else it warns about that device if UCX_TLS has no use for it.
            settings.extend(unless_set(("WARN_INVALID_CONFIG", "n")));
        }
        // Only a context can tell which transports there are to tune.
        let first = Self::with_settings(ucp, &settings)?;
        if !first.has(&["tcp"]) {
            return Ok(first);
        }
        if !first.has_hardware() {
            settings.extend(TCP_TUNING.into_iter().flat_map(unless_set));
        }
        let interface = reach.interface.as_deref();
        let interface = interface.filter(|_| !reach.one_machine && !is_set("NET_DEVICES"));
        let devices = interface.map(|name| first.devices_with(name)).transpose()?;
        settings.extend(devices.as_deref().map(|devices| ("NET_DEVICES", devices)));
        drop(first);
        Self::with_settings(ucp, &settings)
    }

    /// The network cards with RDMA, and of the TCP devices only `interface`.
    fn devices_with(&self, interface: &str) -> Result<String> {
        if !self.resources.contains(&format!("tcp/{interface}")) {
            return Err(BackendError::new(format_args!(
                "UCX has no TCP interface {interface}: name one of those that it has, {}",
                self.resources.join(" ")
            )));
        }
        let devices = self.resources.iter().filter_map(|r| r.split_once('/'));
        let cards = devices
            .map(|(_, device)| device)
            .filter(|device| device.contains(':'));
        Ok(cards.chain([interface]).collect::<Vec<_>>().join(","))
    }

    fn with_settings(ucp: &'static Ucp, settings: &[(&str, &str)]) -> Result<Self> {
        let features = UCP_FEATURE_AM
            | UCP_FEATURE_RMA
            | UCP_FEATURE_AMO32
            | UCP_FEATURE_AMO64
            | UCP_FEATURE_WAKEUP;
        let params = ucp_params_t {
            field_mask: UCP_PARAM_FIELD_FEATURES.into(),
            features: features.into(),
            ..Default::default()
        };
        let (mut config, mut handle) = (null_mut(), null_mut());
        // SAFETY: the configuration is used between its reading and its release.
        unsafe {
            let status = ucp.ucp_config_read(null(), null(), &mut config);
            ucp.check(status, "read its UCX_ variables")?;
            let configured = settings.iter().try_for_each(|&(name, value)| {
                let [c_name, c_value] = [name, value].map(|s| CString::new(s).unwrap_or_default());
                let status = ucp.ucp_config_modify(config, c_name.as_ptr(), c_value.as_ptr());
                ucp.check(status, &format!("set {name} to {value}"))
            });
            let opened = configured.and_then(|()| {
                let (major, minor) = (UCP_API_MAJOR, UCP_API_MINOR);
                let status = ucp.ucp_init_version(major, minor, &params, config, &mut handle);
                ucp.check(
                    status,
                    "find a transport (check UCX_TLS and UCX_NET_DEVICES)",
                )
            });
            ucp.ucp_config_release(config);
            opened?;
        }
        let mut context = Self {
            ucp,
            handle,
            resources: Vec::new(),
        };
        context.resources = resources_in(&context.report());
        Ok(context)
    }

    /// UCP lists its transports only in this text.
    fn report(&self) -> String {
        let (mut text, mut bytes) = (null_mut(), 0);
        // SAFETY: closing the stream leaves a C string in `text`, which is then freed once.
        unsafe {
            let stream = libc::open_memstream(&mut text, &mut bytes);
            if stream.is_null() {
                return String::new();
            }
            self.ucp.ucp_context_print_info(self.handle, stream.cast());
            libc::fclose(stream);
            let report = CStr::from_ptr(text).to_string_lossy().into_owned();
            libc::free(text.cast());
            report
        }
    }

    fn has(&self, transports: &[&str]) -> bool {
        let matches = |resource: &String| transports.iter().any(|t| resource.starts_with(t));
        self.resources.iter().any(matches)
    }

    pub(crate) fn has_hardware(&self) -> bool {
        self.has(&HARDWARE)
    }

    pub(crate) fn has_cuda(&self) -> bool {
        let mut attributes = ucp_context_attr_t {
            field_mask: UCP_ATTR_FIELD_MEMORY_TYPES.into(),
            ..Default::default()
        };
        // SAFETY: the context is open.
        let status = unsafe { self.ucp.ucp_context_query(self.handle, &mut attributes) };
        status == UCS_OK && attributes.memory_types >> UCS_MEMORY_TYPE_CUDA & 1 != 0
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: its owner has released all that was made from it.
        unsafe { self.ucp.ucp_cleanup(self.handle) }
    }
}

fn is_set(name: &str) -> bool {
    env::var_os(format!("UCX_{name}")).is_some()
}

fn unless_set<'a>(setting: (&'a str, &'a str)) -> Option<(&'a str, &'a str)> {
    (!is_set(setting.0)).then_some(setting)
}

fn resources_in(report: &str) -> Vec<String> {
    let lines = report.lines().filter(|line| line.contains(" resource "));
    let names = lines.filter_map(|line| line.split_whitespace().last());
    names.map(String::from).collect()
}
