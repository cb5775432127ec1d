//! A job of three PEs that checks its symmetric static variables, over two rounds of init.

use std::process::{Command, ExitCode};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, ptr};

use rushmem::{Config, DeviceKind, Error, Job, Launcher, Sym, SymSlice};

const LARGE: usize = 1 << 27;

static INITIALISED: AtomicU64 = AtomicU64::new(40);
// The compiler would take half a minute to check as many atomics.
static mut ZEROED: [u64; LARGE] = [0; LARGE];

fn zeroed(index: usize) -> &'static AtomicU64 {
    assert!(index < LARGE);
    // SAFETY: an element of the array, which is only ever accessed through this.
    unsafe { AtomicU64::from_ptr((&raw mut ZEROED).cast::<u64>().add(index)) }
}

fn main() -> Result<ExitCode, Error> {
    if !rushmem::launched() {
        let outcome = Launcher::this_program(3)?.run(|failure| eprintln!("{failure}"))?;
        return Ok(outcome.status.into());
    }
    zeroed(LARGE / 2).store(5, Relaxed);
    // SAFETY: there is no other thread yet.
    let config = unsafe { Config::from_env()?.device(DeviceKind::Host).with_statics() }?;
    for round in 1..=2 {
        config.run(|job| exchange(job, round))?;
        survives_children();
    }
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find(|line| line.starts_with("VmHWM"));
    let kib: usize = peak
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse()
        .unwrap();
    assert!(kib < 256 << 10, "{kib} KiB were touched");
    Ok(ExitCode::SUCCESS)
}

fn symmetric<'a>(job: &'a Job, variable: &'static AtomicU64) -> Sym<'a, u64> {
    let address = ptr::from_ref(variable) as usize;
    let mut segments = job.statics().iter();
    let segment = segments
        .find(|it| address.wrapping_sub(it.address) < it.bytes)
        .unwrap();
    // SAFETY: an aligned word of a segment, which is a part of the heap.
    unsafe { SymSlice::from_offset(segment.offset + address - segment.address, 1).at(0) }
}

fn exchange(job: &Job, round: u64) -> Result<(), Error> {
    let (shmem, me) = (job.ctx()?, job.my_pe());
    let beside = job.alloc_from(&[9_u64; 1000])?;
    assert_eq!(shmem.g(symmetric(job, zeroed(LARGE / 2)), (me + 1) % 3), 5);
    shmem.p(
        symmetric(job, zeroed(LARGE - 1)),
        round * 10 + u64::from(me),
        (me + 1) % 3,
    );
    (0..3).for_each(|pe| shmem.inc(symmetric(job, &INITIALISED), pe));
    shmem.barrier_all();
    assert_eq!(
        zeroed(LARGE - 1).load(Relaxed),
        round * 10 + u64::from(me + 2) % 3
    );
    assert_eq!(INITIALISED.load(Relaxed), 40 + 3 * round);
    survives_children();
    assert_eq!(job.read(beside.all())?, [9; 1000]);
    Ok(())
}

/// A child sees the values and changes only its own, however it was made.
fn survives_children() {
    let before = INITIALISED.load(Relaxed);
    let status_of = |child: i32, in_child: &dyn Fn() -> bool| {
        let mut status = -1;
        // SAFETY: the child only touches memory and exits.
        unsafe {
            if child == 0 {
                libc::_exit(i32::from(!in_child()));
            }
            libc::waitpid(child, &mut status, 0);
        }
        status
    };
    let spoils =
        || INITIALISED.swap(0, Relaxed) == before && zeroed(LARGE / 2).swap(0, Relaxed) == 5;
    // SAFETY: see above.
    assert_eq!(status_of(unsafe { libc::fork() }, &spoils), 0);
    // SAFETY: the same as a fork, without the C library's handlers.
    let bare = unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) };
    status_of(bare as i32, &spoils);
    assert!(Command::new("true").status().unwrap().success());
    assert_eq!(
        (INITIALISED.load(Relaxed), zeroed(LARGE / 2).load(Relaxed)),
        (before, 5)
    );
}
