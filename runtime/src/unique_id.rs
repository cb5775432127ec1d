//! Start-up for programs that have their own way to pass a few bytes to every process.

use std::fmt;
use std::str::FromStr;
use std::sync::Mutex;

use rushmem_bootstrap::{Options, interface_address, open_port};
use rushmem_ipc::{Door, Invitation, Link, Role};

use crate::process::lock;
use crate::{Config, Error};

const PREFIX: &str = "rushmem:";

/// The sockets of the ids that this process has made and not used yet.
static DOORS: Mutex<Vec<Door>> = Mutex::new(Vec::new());

/// Where a job meets, and the secret that admits to it. The process that will be PE 0 makes it and
/// passes it to the others, as text or as bytes. Each then calls [`join`](crate::join).
///
/// ```
/// let id = rushmem::UniqueId::local()?;
/// let received: rushmem::UniqueId = id.to_string().parse()?;
/// rushmem::join(&received, 0, 1)?;
/// rushmem::Config::from_env()?.device(rushmem::DeviceKind::Host).init()?.finalize()?;
/// # Ok::<_, rushmem::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct UniqueId(Invitation);

impl UniqueId {
    /// The size of an id, which is that of NVSHMEM's.
    pub const BYTES: usize = 128;

    /// An id for processes on any machine. One port on `RUSHMEM_INTERFACE` is open until all have
    /// joined. On a machine without a network it is [`local`](Self::local).
    pub fn new() -> Result<Self, Error> {
        match interface_address(Config::from_env()?.interface.as_deref())? {
            Some(address) => Self::to(open_port(address)?),
            None => Self::local(),
        }
    }

    /// An id for this user's processes on this machine. It opens no port.
    pub fn local() -> Result<Self, Error> {
        Self::to(Door::local().map_err(Error::system("open the job's socket"))?)
    }

    fn to(door: Door) -> Result<Self, Error> {
        let invitation = Invitation::to(&door).map_err(Error::system("make a secret"))?;
        lock(&DOORS).push(door);
        Ok(Self(invitation))
    }

    /// The id's text, followed by zeros.
    pub fn to_bytes(&self) -> [u8; Self::BYTES] {
        let (text, mut bytes) = (self.to_string(), [0; Self::BYTES]);
        bytes[..text.len()].copy_from_slice(text.as_bytes());
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) gave.
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Result<Self, Error> {
        String::from_utf8_lossy(bytes).parse()
    }

    fn find_door(&self, doors: &[Door]) -> Option<usize> {
        let leads_here = |door: &Door| *door.address() == self.0.address;
        doors.iter().position(leads_here)
    }

    /// Fails unless this process is PE 0 if and only if it holds the id's socket.
    pub(crate) fn check_role(&self, pe: u32) -> Result<(), Error> {
        match (self.find_door(&lock(&DOORS)), pe) {
            (Some(_), 0) | (None, 1..) => Ok(()),
            (Some(_), _) => Err(Error::Invalid(format!(
                "this process made the unique id, so it must be PE 0 and not PE {pe}"
            ))),
            (None, 0) => Err(Error::Invalid(
                "PE 0 must be the process that made the unique id, and can use it once".to_owned(),
            )),
        }
    }

    pub(crate) fn connect(&self, pe: u32, pes: u32, options: &Options) -> Result<Link, Error> {
        self.check_role(pe)?;
        let door = {
            let mut doors = lock(&DOORS);
            self.find_door(&doors).map(|index| doors.swap_remove(index))
        };
        let role = door.map_or(Role::Guest(pe), Role::Host);
        Ok(options.meet(role, pes, self.0.clone())?)
    }
}

impl fmt::Display for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{PREFIX}{}", self.0)
    }
}

/// Leaves the secret out.
impl fmt::Debug for UniqueId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "UniqueId({})", self.0.address)
    }
}

impl FromStr for UniqueId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim_matches(|c: char| c == '\0' || c.is_whitespace());
        let invitation = text.strip_prefix(PREFIX).and_then(Invitation::parse);
        let id = invitation.map(Self);
        id.filter(|id| id.to_string().len() <= Self::BYTES)
            .ok_or_else(|| {
                Error::Invalid(format!(
                    "that is not a unique id, which reads {PREFIX}SECRET@ADDRESS"
                ))
            })
    }
}
