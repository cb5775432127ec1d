//! What tells this machine from others, and where they can reach it.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use if_addrs::{Interface, get_if_addrs};
use rushmem_ipc::{Address, Door};
use rustix::process::geteuid;

use crate::Error;

/// How the names begin of interfaces that lead only to this machine's containers and guests.
const INWARD: [&str; 9] = [
    "br-", "cali", "cni", "docker", "flannel", "lxcbr", "lxdbr", "podman", "virbr",
];

/// Equal in processes that admit each other to abstract Unix sockets: those of one user in one
/// network namespace of one running kernel.
pub(crate) fn identity() -> Result<String, Error> {
    let failed = |error| Error::failed("identify this machine from /proc", error);
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").map_err(failed)?;
    let network = fs::read_link("/proc/thread-self/ns/net").map_err(failed)?;
    let user = geteuid().as_raw();
    Ok(format!("{} {} {user}", boot.trim(), network.display()))
}

/// The address of the interface `name`, or else of the first that is up and leads to other
/// machines, if there is one. IPv4 comes before IPv6.
pub fn interface_address(name: Option<&str>) -> Result<Option<IpAddr>, Error> {
    let all = get_if_addrs().map_err(|error| Error::failed("list the interfaces", error))?;
    let is_wanted = |interface: &&Interface| match name {
        Some(name) => interface.name.eq_ignore_ascii_case(name),
        None => leads_outside(interface),
    };
    let first = (all.iter().filter(is_wanted))
        .filter(|interface| !(interface.ip().is_ipv6() && interface.is_link_local()))
        .min_by_key(|interface| (interface.ip().is_ipv6(), interface.index));
    if let (None, Some(name)) = (first, name) {
        let mut names = Vec::from_iter(all.iter().map(|interface| &*interface.name));
        names.sort_unstable();
        names.dedup();
        return Err(Error::Variable {
            name: "RUSHMEM_INTERFACE",
            value: name.to_owned(),
            reason: format!("the interfaces with an address are {}", names.join(", ")),
        });
    }
    Ok(first.map(Interface::ip))
}

fn leads_outside(interface: &Interface) -> bool {
    let name = &interface.name;
    // Service meshes and load balancers put routable addresses on the loopback interface.
    let is_loopback = interface.is_loopback() || name == "lo";
    interface.is_oper_up()
        && !is_loopback
        && !interface.is_link_local()
        && !INWARD.iter().any(|prefix| name.starts_with(prefix))
}

/// Like [`interface_address`], for a job that cannot do without one.
pub(crate) fn outside_address(name: Option<&str>) -> Result<IpAddr, Error> {
    interface_address(name)?.ok_or_else(|| {
        Error::failed(
            "find an interface that leads to the other machines",
            "name one in RUSHMEM_INTERFACE",
        )
    })
}

/// Listens on a free port of `address`.
pub fn open_port(address: IpAddr) -> Result<Door, Error> {
    Door::open(Address::Tcp(SocketAddr::new(address, 0)))
        .map_err(|error| Error::failed(format_args!("listen on {address}"), error))
}
