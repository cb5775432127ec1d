//! Finds the place in the program from which the library was called.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::{Mutex, PoisonError};

/// By return address: `None` in the library, and else the names of the routines called there.
type Frames = BTreeMap<usize, Option<Vec<(&'static str, &'static str)>>>;

static FRAMES: Mutex<Frames> = Mutex::new(BTreeMap::new());

thread_local! {
    /// For a routine and a depth of the stack, where the program's return address was last time.
    static SLOTS: RefCell<BTreeMap<(usize, usize), usize>> = RefCell::default();
}

/// The program's file and line, and `routine`. Each is made once and kept.
#[inline(never)]
pub fn name(routine: &'static str) -> &'static str {
    let mut frames = FRAMES.lock().unwrap_or_else(PoisonError::into_inner);
    let depth = (&raw const frames).addr();
    let key = (routine.as_ptr().addr(), depth);
    // SAFETY: the words from here up to an earlier caller's frame are on this thread's stack.
    let word = |address: usize| unsafe { (address as *const usize).read_volatile() };
    // Unwinding takes fifty times as long as a put.
    let slot = SLOTS.try_with(|slots| slots.borrow().get(&key).copied());
    let names = slot
        .ok()
        .flatten()
        .and_then(|slot| frames.get(&word(slot))?.as_ref());
    if let Some(known) = names.and_then(|names| names.iter().find(|it| it.0 == routine)) {
        return known.1;
    }
    let mut name = None;
    backtrace::trace(|frame| {
        let ip = frame.ip();
        let known = frames.entry(ip.addr());
        if let Some(names) = known.or_insert_with(|| is_in_program(ip).then(Vec::new)) {
            if names.iter().all(|(called, _)| *called != routine) {
                names.push((routine, format!("{} ({routine})", place(ip)).leak()));
            }
            name = names.iter().find(|it| it.0 == routine).map(|it| it.1);
            let mut words = (depth..frame.sp().addr()).step_by(size_of::<usize>());
            let slot = words.rfind(|&address| word(address) == ip.addr());
            let _ = SLOTS.try_with(|slots| slots.borrow_mut().extend(slot.map(|it| (key, it))));
        }
        name.is_none()
    });
    name.unwrap_or(routine)
}

/// The loaded file that holds `address`.
fn object(address: *const c_void) -> Option<libc::Dl_info> {
    let mut info = MaybeUninit::uninit();
    // SAFETY: it fills in `info` unless it returns 0.
    unsafe { (libc::dladdr(address, info.as_mut_ptr()) != 0).then(|| info.assume_init()) }
}

fn is_in_program(ip: *mut c_void) -> bool {
    let base = |address| object(address).map(|it| it.dli_fbase);
    // SAFETY: it only reads what the kernel gave the process.
    let executable = unsafe { libc::getauxval(libc::AT_PHDR) } as *const c_void;
    if base(ip) != base(is_in_program as *const c_void) {
        return true;
    }
    // Linked statically, only names tell the two apart. The last is that of the whole function.
    let mut is_ours = true;
    if base(ip) == base(executable) {
        backtrace::resolve(ip, |symbol| {
            is_ours = symbol.name().is_none_or(|name| {
                // Only the names of Rust's functions are demangled.
                let shown = name.to_string();
                shown.as_bytes() != name.as_bytes()
                    || shown.trim_start_matches('p').starts_with("shmem_")
            });
        });
    }
    !is_ours
}

/// Without debug information, it is the function and an address for `addr2line`.
fn place(ip: *mut c_void) -> String {
    let (mut line, mut function) = (None, None);
    backtrace::resolve(ip, |symbol| {
        let found = symbol.filename().zip(symbol.lineno());
        line = line
            .take()
            .or(found.map(|(file, line)| format!("{}:{line}", file.display())));
        function = symbol.name().map(|name| name.to_string());
    });
    line.unwrap_or_else(|| {
        let offset = ip.addr() - 1 - object(ip).map_or(0, |it| it.dli_fbase.addr());
        format!(
            "{offset:#x} in {}, built without -g",
            function.as_deref().unwrap_or("the program")
        )
    })
}
