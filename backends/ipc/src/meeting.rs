//! How PEs meet without `rushmem run`: PE 0 holds the hub.

use std::ops::Range;
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};

use crate::line::{Approach, Line};
use crate::room::Host;
use crate::{Address, Door, Error, Hub, Invitation, Link, Ticket};

/// A PE's part in a [`Meeting`].
pub enum Role {
    /// PE 0, with the door that the invitation leads to.
    Host(Door),
    /// Another PE, which knows that the door has been opened.
    Guest(u32),
    /// Another PE, which may get there before PE 0 and so keeps trying.
    EarlyGuest(u32),
}

/// What a PE knows before it meets the others.
pub struct Meeting {
    /// Which PE this is.
    pub role: Role,
    /// The number of PEs.
    pub pes: u32,
    /// The same on all PEs.
    pub invitation: Invitation,
    /// Equal on PEs that can share Unix sockets, and on no others.
    pub machine: String,
    /// How long a PE may take to join, and how long it may then be out of reach.
    pub timeout: Option<Duration>,
}

impl Meeting {
    /// The most PEs in a job. Linux gives a process no more descriptors by default.
    pub const MOST_PES: u32 = 1 << 20;

    /// Waits for all PEs. By then the door is closed.
    pub fn attend(self) -> Result<Link, Error> {
        let (pes, invitation, timeout) = (self.pes, self.invitation, self.timeout);
        let (pe, may_be_early, hub) = match self.role {
            Role::Host(door) => (0, false, Some(host(door, &invitation, 0..pes, timeout)?)),
            Role::Guest(pe) => (pe, false, None),
            Role::EarlyGuest(pe) => (pe, true, None),
        };
        let ticket = Ticket {
            pe,
            pes,
            invitation,
        };
        let approach = Approach {
            host: Some(0),
            machine: &self.machine,
            pulse: None,
            timeout,
            may_be_early,
        };
        let mut link = Link::enter(&ticket, approach)?;
        link.hubs.extend(hub);
        link.gather("meet", &())?;
        if !ticket.invitation.address.is_local() {
            link.learn_placement()?;
            meet_neighbours(&mut link, ticket.invitation.secret)?;
        }
        Ok(link)
    }
}

fn host(
    door: Door,
    invitation: &Invitation,
    pes: Range<u32>,
    timeout: Option<Duration>,
) -> Result<Hub, Error> {
    allow_descriptors_for(pes.len() as u64);
    Ok(Hub::start(
        Host::Pe,
        door,
        invitation.clone(),
        pes,
        timeout,
    )?)
}

/// Raises the soft limit only for large jobs, because `select` cannot take high descriptors.
fn allow_descriptors_for(pes: u64) {
    const FOR_EACH_PE: u64 = 3;
    const FOR_THE_PROGRAM: u64 = 768;
    let mut files = getrlimit(Resource::Nofile);
    let wanted = (FOR_EACH_PE * pes + FOR_THE_PROGRAM).min(files.maximum.unwrap_or(u64::MAX));
    files.current = files.current.map(|current| current.max(wanted));
    // If it stays too low, the hub says so when it runs out.
    let _ = setrlimit(Resource::Nofile, files);
}

/// Gives each run of neighbours a hub of its own on a Unix socket, held by its first PE.
fn meet_neighbours(link: &mut Link, secret: String) -> Result<(), Error> {
    let (pe, run) = (link.my_pe(), link.neighbours());
    let address = Address::Local(link.placement.neighbours_hub.clone());
    let ticket = Ticket {
        pe,
        pes: run.len() as u32,
        invitation: Invitation { address, secret },
    };
    let (invitation, has_company) = (&ticket.invitation, run.len() > 1);

    let hub = (has_company && pe == run.start).then(|| {
        let door = Door::open(invitation.address.clone())?;
        host(door, invitation, run.clone(), None)
    });
    let hub = link.agree("open the neighbours' hub", hub.transpose())?;
    link.hubs.extend(hub);

    let approach = Approach {
        host: Some(run.start),
        ..Approach::default()
    };
    let line = has_company.then(|| Line::open(&ticket, &approach));
    link.neighbours_line = link.agree("join the neighbours' hub", line.transpose())?;
    Ok(())
}
