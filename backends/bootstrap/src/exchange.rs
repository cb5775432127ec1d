//! Start-up through a launcher's store of keys and values, which PMI and PMIx both are.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};
use std::{process, thread};

use rushmem_ipc::{Door, Invitation, Link, Role, name_pes};

use crate::roll_call::RollCall;
use crate::{Error, Options, machine};

const MACHINE: &str = "rushmem-machine";
const INVITATION: &str = "rushmem-invitation";

/// Starts the value that PE 0 publishes in place of an invitation.
const FAILURE: &str = "!";
/// PMI takes values of 1024 bytes, and they travel as hexadecimal digits.
const LONGEST_VALUE: usize = 400;

const ROLL_CALL_PAUSE: Duration = Duration::from_secs(1);

/// Who a process is, according to its launcher.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) job: String,
    pub(crate) pe: u32,
    pub(crate) pes: u32,
}

/// How a process ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    /// Through `exit`, so that an MPI library has finalized or may yet do so.
    Orderly,
    /// Without exit handlers, so that an MPI library needs to be spoken for.
    Abrupt,
}

pub(crate) trait Store: Send + Sized + 'static {
    const NAME: &str;

    fn open() -> Result<(Self, Member), Error>;

    /// Each PE puts a key at most once.
    fn put(&mut self, key: &str, value: &str) -> Result<(), Error>;

    /// Waits for all PEs, and makes what they have put visible.
    fn fence(&mut self) -> Result<(), Error>;

    fn get(&mut self, pe: u32, key: &str) -> Result<String, Error>;

    fn finalize(self, ending: Ending);
}

pub(crate) fn connect<S: Store>(options: &Options) -> Result<Link, Error> {
    let failed = |reason: &str| Error::failed(format_args!("start under {}", S::NAME), reason);
    static TRIED: AtomicBool = AtomicBool::new(false);
    if TRIED.swap(true, Ordering::Relaxed) {
        return Err(failed("the first attempt of this process failed"));
    }
    // A fence cannot be given a deadline or be interrupted, so it gets a thread to be left in.
    let roll = Arc::new(OnceLock::new());
    let (sender, outcome) = mpsc::channel();
    let (shown, interface) = (roll.clone(), options.interface.clone());
    let thread = thread::Builder::new().name("rushmem start".to_owned());
    let started = thread.spawn(move || sender.send(exchange::<S>(&shown, interface.as_deref())));
    started.map_err(|error| failed(&error.to_string()))?;

    let start = Instant::now();
    let patience = options.timeout.unwrap_or(Duration::MAX);
    let mut seen = HashSet::new();
    while start.elapsed() < patience {
        match outcome.recv_timeout(ROLL_CALL_PAUSE.min(patience / 4)) {
            Ok(outcome) => return outcome.and_then(|(role, pes, to)| options.meet(role, pes, to)),
            Err(RecvTimeoutError::Disconnected) => return Err(failed("its thread panicked")),
            // Not only at the end, when PEs that started earlier have given up and left.
            Err(RecvTimeoutError::Timeout) => seen.extend(roll.get().iter().flat_map(|r| r.call())),
        }
    }
    let pes = roll.get().map_or(0, RollCall::pes);
    let absent = Vec::from_iter((0..pes).filter(|pe| !seen.contains(pe)));
    let waited = format!("within {} s (see RUSHMEM_TIMEOUT)", patience.as_secs_f32());
    Err(failed(&match absent[..] {
        [] => format!("the launcher did not answer {waited}"),
        _ => format!(
            "not all PEs joined {waited}; this machine has not seen {}",
            name_pes(&absent)
        ),
    }))
}

fn exchange<S: Store>(
    roll: &OnceLock<RollCall>,
    interface: Option<&str>,
) -> Result<(Role, u32, Invitation), Error> {
    let (mut store, member) = S::open()?;
    roll.get_or_init(|| RollCall::sign(&member));
    let machine = machine::identity()?;
    put(&mut store, MACHINE, &machine)?;
    store.fence()?;

    let opened = (member.pe == 0).then(|| open_door(&mut store, member.pes, &machine, interface));
    match &opened {
        Some(Ok((_, invitation))) => put(&mut store, INVITATION, &invitation.to_string())?,
        Some(Err(error)) => put(&mut store, INVITATION, &format!("{FAILURE}{error}"))?,
        None => {}
    }
    store.fence()?;

    let outcome = match opened {
        Some(opened) => opened.map(|(door, invitation)| (Role::Host(door), invitation)),
        None => read_invitation(&mut store).map(|invitation| (Role::Guest(member.pe), invitation)),
    };
    finalize_at_exit(store);
    outcome.map(|(role, invitation)| (role, member.pes, invitation))
}

fn put(store: &mut impl Store, key: &str, text: &str) -> Result<(), Error> {
    let kept = &text[..text.floor_char_boundary(LONGEST_VALUE)];
    store.put(key, &hex::encode(kept))
}

fn get(store: &mut impl Store, pe: u32, key: &str) -> Result<String, Error> {
    let bytes = hex::decode(store.get(pe, key)?);
    let bytes =
        bytes.map_err(|error| Error::failed(format_args!("read PE {pe}'s {key}"), error))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Opens a port only if some PE is on another machine.
fn open_door(
    store: &mut impl Store,
    pes: u32,
    machine: &str,
    interface: Option<&str>,
) -> Result<(Door, Invitation), Error> {
    let failed = |error| Error::failed("open the job's socket", error);
    let mut are_elsewhere = (1..pes).map(|pe| get(store, pe, MACHINE).map(|its| its != machine));
    let door = match are_elsewhere
        .find(|is| !matches!(is, Ok(false)))
        .transpose()?
    {
        Some(_) => machine::open_port(machine::outside_address(interface)?)?,
        None => Door::local().map_err(failed)?,
    };
    let invitation = Invitation::to(&door).map_err(failed)?;
    Ok((door, invitation))
}

fn read_invitation(store: &mut impl Store) -> Result<Invitation, Error> {
    let text = get(store, 0, INVITATION)?;
    let reason = match text.strip_prefix(FAILURE) {
        Some(reason) => reason.to_owned(),
        None => match Invitation::parse(&text) {
            Some(invitation) => return Ok(invitation),
            None => "its invitation has an unknown form: use one version of rushmem".to_owned(),
        },
    };
    Err(rushmem_ipc::Error::OnPe { pe: 0, reason }.into())
}

type Finalize = Box<dyn FnOnce(Ending) + Send>;
static FINALIZE: Mutex<Option<Finalize>> = Mutex::new(None);

/// Tells a PMI or PMIx launcher that this process ends on purpose, just before it calls `_exit`.
pub fn take_leave() {
    finalize(Ending::Abrupt);
}

fn finalize(ending: Ending) {
    if let Some(finalize) = FINALIZE.try_lock().ok().and_then(|mut slot| slot.take()) {
        finalize(ending);
    }
}

/// Launchers take an exit without finalizing for a crash, and an MPI library in this process may
/// need the same connection until then.
fn finalize_at_exit(store: impl Store) {
    extern "C" fn at_exit() {
        finalize(Ending::Orderly);
    }
    let owner = process::id();
    if let Ok(mut slot) = FINALIZE.lock() {
        *slot = Some(Box::new(move |ending| {
            // A forked child inherits exit handlers, but is no PE.
            if process::id() == owner {
                store.finalize(ending);
            }
        }));
    }
    // SAFETY: the handler takes no arguments and uses only a static.
    unsafe { libc::atexit(at_exit) };
}
