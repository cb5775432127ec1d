//! How the PEs find each other: by their launcher, by a unique id, or by one that the program's MPI
//! or OpenSHMEM passes around.

use std::ffi::{CStr, c_int, c_void};
use std::sync::OnceLock;

use libloading::os::unix::{Library, Symbol};
use rushmem::{Config, Place, UniqueId};

use crate::failure::{fail, give, not_negative, require_buffer, succeed};

type Id = [u8; UniqueId::BYTES];

/// As `rushmem/host.h` has it. Only the fields of its `method` are set.
#[repr(C)]
pub struct How {
    method: u32,
    pe: i32,
    pes: i32,
    /// The id, or the communicator.
    subject: *const c_void,
}

const BY_LAUNCHER: u32 = 0;
const BY_MPI: u32 = 1;
const BY_SHMEM: u32 = 2;
const BY_ID: u32 = 4;

/// A process stays in the job that it first met.
static MET: OnceLock<Place> = OnceLock::new();

/// Returns this PE's place, and whether all PEs are `ready`.
pub unsafe fn meet(how: &How, config: &Config, ready: bool) -> (Place, bool) {
    // SAFETY: the caller's promise.
    unsafe {
        match how.method {
            BY_LAUNCHER => {}
            BY_MPI => by_mpi(how.subject),
            BY_SHMEM => by_shmem(),
            BY_ID => {
                require_buffer("the unique id", how.subject, 1);
                join(how.pe, how.pes, |_| how.subject.cast::<Id>().read());
            }
            flags => fail!("flags is {flags}, not 0 or one of the INIT_WITH constants"),
        }
    }
    let met = succeed(config.meet(ready));
    MET.get_or_init(|| met.0);
    met
}

/// `share` gets a way to make an id, and returns PE 0's.
fn join(pe: i32, pes: i32, share: impl FnOnce(&dyn Fn() -> Id) -> Id) {
    let (pe, pes) = (
        not_negative("the rank", pe),
        not_negative("the number of ranks", pes),
    );
    match MET.get() {
        Some(place) if (place.my_pe, place.n_pes) == (pe, pes) => {}
        Some(Place { my_pe, n_pes, .. }) => {
            fail!(
                "this process is PE {my_pe} of {n_pes} for good, and cannot become PE {pe} of {pes}"
            )
        }
        None => {
            let id = share(&|| if pe == 0 { new_id() } else { [0; _] });
            succeed(rushmem::join(&succeed(UniqueId::from_bytes(&id)), pe, pes));
        }
    }
}

fn new_id() -> Id {
    succeed(UniqueId::new()).to_bytes()
}

/// # Safety
/// `T` is the symbol's type.
unsafe fn find<T>(name: &CStr) -> Option<Symbol<T>> {
    // SAFETY: the caller's promise.
    unsafe { Library::this().get(name).ok() }
}

unsafe fn require<T>(name: &CStr, library: &str) -> Symbol<T> {
    // SAFETY: the caller's promise.
    let found = unsafe { find(name) };
    found.unwrap_or_else(|| {
        fail!("the program has no shared {library} library: {name:?} is missing")
    })
}

/// MPIs differ in their handles: pointers in Open MPI's kin, and integers in MPICH's.
unsafe fn by_mpi(communicator: *const c_void) {
    const MPICH_BYTE: c_int = 0x4c00_010d;
    require_buffer("mpi_comm", communicator, 1);
    // SAFETY: it points to an `MPI_Comm`, and only the address of Open MPI's object is used.
    unsafe {
        match find::<*mut c_void>(c"ompi_mpi_byte") {
            Some(byte) => with_handles(communicator.cast::<*mut c_void>().read(), *byte),
            None => with_handles(communicator.cast::<c_int>().read(), MPICH_BYTE),
        }
    }
}

unsafe fn with_handles<H: Copy>(communicator: H, byte: H) {
    type Flag = unsafe extern "C" fn(*mut c_int) -> c_int;
    type Query<H> = unsafe extern "C" fn(H, *mut c_int) -> c_int;
    type Broadcast<H> = unsafe extern "C" fn(*mut Id, c_int, H, c_int, H) -> c_int;
    let check = |name: &CStr, status| {
        if status != 0 {
            fail!("{} failed with {status}", name.to_string_lossy());
        }
    };
    // SAFETY: the standard's signatures, with this MPI's handles.
    unsafe {
        let mut is_started = 0;
        require::<Flag>(c"MPI_Initialized", "MPI")(&mut is_started);
        if is_started == 0 {
            fail!("MPI_Init has not been called");
        }
        let [pe, pes] = [c"MPI_Comm_rank", c"MPI_Comm_size"].map(|name| {
            let mut answer = 0;
            check(
                name,
                require::<Query<H>>(name, "MPI")(communicator, &mut answer),
            );
            answer
        });
        join(pe, pes, |make| {
            let (mut id, name) = (make(), c"MPI_Bcast");
            check(
                name,
                require::<Broadcast<H>>(name, "MPI")(
                    &mut id,
                    size_of::<Id>() as c_int,
                    byte,
                    0,
                    communicator,
                ),
            );
            id
        });
    }
}

unsafe fn by_shmem() {
    type Query = unsafe extern "C" fn() -> c_int;
    const LIBRARY: &str = "OpenSHMEM";
    // SAFETY: the standard's signatures, and the block has room for an id on every PE.
    unsafe {
        let [pe, pes] =
            [c"shmem_my_pe", c"shmem_n_pes"].map(|name| require::<Query>(name, LIBRARY)());
        join(pe, pes, |make| {
            let allocate =
                require::<unsafe extern "C" fn(usize) -> *mut Id>(c"shmem_malloc", LIBRARY);
            let get = require::<unsafe extern "C" fn(*mut Id, *const Id, usize, c_int)>(
                c"shmem_getmem",
                LIBRARY,
            );
            let (block, mut id) = (allocate(size_of::<Id>()), make());
            give("what shmem_malloc returned", block, id);
            require::<unsafe extern "C" fn()>(c"shmem_barrier_all", LIBRARY)();
            get(&mut id, block, size_of::<Id>(), 0);
            require::<unsafe extern "C" fn(*mut Id)>(c"shmem_free", LIBRARY)(block);
            id
        });
    }
}

export! {
    fn get_uniqueid(id: *mut Id) -> i32 {
        // SAFETY: the caller's structure.
        unsafe { give("the unique id", id, new_id()) };
        0
    }

    // rocSHMEM lets a program ask before it starts the library.
    fn early_place(wants_count: bool) -> u32 {
        let place = MET.get().or_else(|| {
            let meet = || succeed(succeed(Config::from_env()).place());
            rushmem::launched().then(|| MET.get_or_init(meet))
        });
        match wants_count {
            true => place.map_or(1, |it| it.n_pes),
            false => place.map_or(0, |it| it.my_pe),
        }
    }
}
