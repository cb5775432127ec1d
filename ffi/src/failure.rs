//! Ends the job with one line that names the routine.

use std::cell::Cell;
use std::ffi::CStr;
use std::ffi::c_char;
use std::fmt::Display;
use std::panic;

use crate::caller;

/// A routine's name. It is one word, so that it travels in one register.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Routine(*const c_char);

thread_local! {
    /// The last routine of this thread that left the fast path, where nothing can fail.
    /// With it is the name of that call, once someone has asked.
    static CURRENT: Cell<(Routine, Option<&'static str>)> = const { Cell::new((Routine::new(c"the library"), None)) };
}

impl Routine {
    #[inline(always)]
    pub const fn new(name: &'static CStr) -> Self {
        Self(name.as_ptr())
    }

    /// Takes the blame for this thread's failures from now on.
    #[inline(always)]
    pub fn enter(self) {
        CURRENT.set((self, None));
    }

    fn name(self) -> &'static str {
        // SAFETY: the name is a static C string.
        unsafe { CStr::from_ptr(self.0) }
            .to_str()
            .unwrap_or_default()
    }
}

/// Makes the core's faults and Rust's panics end the same way.
pub fn install_handlers() {
    rushmem::fault::set_handler(|reason, _| end(reason));
    rushmem::name_calls_with(|| {
        let (routine, known) = CURRENT.get();
        let name = known.unwrap_or_else(|| caller::name(routine.name()));
        CURRENT.set((routine, Some(name)));
        name
    });
    panic::set_hook(Box::new(|panic| {
        end(&panic.to_string().replace('\n', " "));
    }));
}

#[cold]
#[inline(never)]
pub fn end(reason: &dyn Display) -> ! {
    rushmem::abort(&format_args!("{}: {reason}", CURRENT.get().0.name()))
}

macro_rules! fail {
    ($($reason:tt)*) => { $crate::failure::end(&format_args!($($reason)*)) };
}
pub(crate) use fail;

/// The value, unless there is an error to end the job with.
#[inline]
pub fn succeed<T>(result: Result<T, impl Display>) -> T {
    result.unwrap_or_else(|error| end(&error))
}

/// Ends the job if the argument `name` is null although `len` elements are needed there.
#[inline(always)]
pub fn require_buffer<T>(name: &str, buffer: *const T, len: usize) {
    if buffer.is_null() && len > 0 {
        fail!("{name} is a null pointer");
    }
}

/// Stores a result in the argument `name`.
pub unsafe fn give<T>(name: &str, place: *mut T, value: T) {
    require_buffer(name, place, 1);
    // SAFETY: the caller's buffer.
    unsafe { place.write(value) }
}

/// The argument `name`, as a type without negative values.
#[inline(always)]
pub fn not_negative<T: Copy + Display + TryInto<U>, U>(name: &str, value: T) -> U {
    (value.try_into()).unwrap_or_else(|_| fail!("{name} is {value}, but cannot be negative"))
}
