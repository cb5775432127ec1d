//! Start-up from torchrun's variables. It passes no data, so each PE works out where to meet.

use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};

use rushmem_ipc::{Address, Door, Invitation, Link, Role};
use rustix::process::geteuid;

use crate::machine::outside_address;
use crate::variable::{Variable, pe_and_pes};
use crate::{Error, Options};

const RANK: Variable = Variable("RANK");
const WORLD_SIZE: Variable = Variable("WORLD_SIZE");
const LOCAL_WORLD_SIZE: Variable = Variable("LOCAL_WORLD_SIZE");
const MASTER_ADDR: Variable = Variable("MASTER_ADDR");
const MASTER_PORT: Variable = Variable("MASTER_PORT");
const RUN_ID: Variable = Variable("TORCHELASTIC_RUN_ID");
const RESTART_COUNT: Variable = Variable("TORCHELASTIC_RESTART_COUNT");
const SECRET: Variable = Variable("RUSHMEM_SECRET");

pub(crate) fn started_this_process() -> bool {
    RUN_ID.is_set() && RANK.is_set()
}

/// Whether a script has set the variables. Batch scripts often set all but `RANK`.
pub(crate) fn is_imitated() -> bool {
    RANK.is_set() && WORLD_SIZE.is_set() && (MASTER_ADDR.is_set() || MASTER_PORT.is_set())
}

pub(crate) fn connect(options: &Options) -> Result<Link, Error> {
    let (pe, pes) = pe_and_pes(RANK, WORLD_SIZE)?;
    if pes == 1 {
        return Ok(Link::alone());
    }
    let (address, secret) = (meeting_address(pes, options)?, secret()?);
    let (role, address) = match pe {
        0 => {
            let door = open_door(address, options)?;
            let address = door.address().clone();
            (Role::Host(door), address)
        }
        _ => (Role::EarlyGuest(pe), address),
    };
    options.meet(role, pes, Invitation { address, secret })
}

/// The restart count is no part of it, because each machine counts only its own failures.
fn secret() -> Result<String, Error> {
    const MOST: usize = Invitation::LONGEST_SECRET / 2;
    let parts = [RUN_ID, SECRET].map(|part| match part.text().unwrap_or_default() {
        text if text.len() < MOST => Ok(text),
        _ => Err(Error::failed(
            format_args!("use {}", part.0),
            format_args!("it must be shorter than {MOST} bytes"),
        )),
    });
    Ok(parts.into_iter().collect::<Result<Vec<_>, _>>()?.join("\n"))
}

fn meeting_address(pes: u32, options: &Options) -> Result<Address, Error> {
    let torch_port = MASTER_PORT.number(1..=u16::MAX.into())? as u16;
    // The port itself belongs to PyTorch.
    let next_port = torch_port.checked_add(1).unwrap_or(torch_port - 1);
    let port = options.meeting_port.unwrap_or(next_port);
    let master = match LOCAL_WORLD_SIZE.number_if_set(1..=pes)? {
        Some(local) if local == pes => None,
        None if master_means_this_machine() => None,
        _ => Some(master_address(options)?),
    };
    if let Some(master) = master {
        return Ok(Address::Tcp(SocketAddr::new(master, port)));
    }
    let restarts = RESTART_COUNT.number_if_set(0..=u32::MAX)?.unwrap_or(0);
    let user = geteuid().as_raw();
    Ok(Address::Local(format!("torchrun-{user}-{port}-{restarts}")))
}

fn master_name() -> String {
    let name = MASTER_ADDR.text().unwrap_or_default();
    name.trim_matches(['[', ']']).to_owned()
}

fn master_means_this_machine() -> bool {
    let name = master_name();
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

fn master_address(options: &Options) -> Result<IpAddr, Error> {
    let found = (master_name(), 0).to_socket_addrs();
    let found = found.map_err(|error| MASTER_ADDR.invalid(error))?;
    // The least, so that all PEs pick the same.
    let address = found.map(|found| found.ip()).min();
    let address = address.filter(|address| !address.is_unspecified());
    let address = address.ok_or_else(|| MASTER_ADDR.invalid("expected the address of one host"))?;
    // Debian resolves a machine's own name to loopback, where the others would not find it.
    if address.is_loopback() && (options.interface.is_some() || !master_means_this_machine()) {
        return outside_address(options.interface.as_deref());
    }
    Ok(address)
}

fn open_door(mut address: Address, options: &Options) -> Result<Door, Error> {
    let mut door = Door::open(address.clone());
    // The master's address may be one that a gateway translates.
    if let (Err(error), Address::Tcp(socket)) = (&door, &mut address)
        && error.kind() == ErrorKind::AddrNotAvailable
    {
        socket.set_ip(outside_address(options.interface.as_deref())?);
        door = Door::open(address.clone());
    }
    door.map_err(|error| {
        let remedy = "set RUSHMEM_MEETING_PORT to a free port on all PEs";
        Error::failed(format!("listen on {address}"), format!("{error}; {remedy}"))
    })
}
