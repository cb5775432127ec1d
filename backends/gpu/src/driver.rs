//! The calls that a maker's library supplies.

use std::ffi::{CStr, c_char, c_void};
use std::mem::MaybeUninit;

use rushmem_core::device::{Graphs, Parameters, Shape, StreamId};

use crate::Result;

/// The address of each word of a kernel's [`Parameters`]. The words lie one after another.
pub type Words = [*mut c_void; Parameters::WORDS];

/// What a driver says of one GPU.
pub struct Card {
    /// The model, for people to read.
    pub model: String,
    /// The kind of image that [`Driver::load`] takes.
    pub image_format: &'static str,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// Whether a lane that spins holds up the rest of its wave.
    pub lock_step: bool,
    /// The most threads in a workgroup.
    pub max_workgroup_size: u32,
    /// The most workgroups in a launch.
    pub max_workgroups: u32,
    /// The multiprocessors that this process may use.
    pub multiprocessors: u32,
    /// The rate of the clock that kernels read.
    pub ticks_per_second: u64,
    /// The unit of sizes and addresses in [`DriverMemory`].
    pub granularity: usize,
    /// The bytes of memory.
    pub capacity: usize,
    /// Whether a network card may write the heap, and running kernels then see its writes in order.
    pub takes_rdma: bool,
}

/// One GPU's kernels and streams.
///
/// A method that is unsafe needs a thread on which [`bind`](Self::bind) was called, and live
/// handles of this driver.
///
/// # Safety
/// `launch` runs the shape as given, and each stream keeps its order.
#[allow(clippy::missing_safety_doc, reason = "the trait gives it for all")]
pub unsafe trait Driver: DriverMemory + Sized + Send + Sync {
    /// The variable that limits which GPUs a process sees.
    const VISIBILITY_VARIABLE: &str;
    /// The maker's link between GPUs, over which atomics work.
    const LINK: &str;

    /// Loaded kernels. Dropping them unloads them.
    type Module: Send;
    /// One kernel of a module.
    type Function: Copy;

    /// Starts the library, and returns how many GPUs this process can see: at least one.
    fn count() -> Result<u32>;

    /// The address of one of those on its bus, which is the same in every process.
    fn address(ordinal: u32) -> Result<String>;

    /// Opens one of those, which `sharers` PEs use.
    fn open(ordinal: u32, sharers: u32) -> Result<(Self, Card)>;

    /// Whether this GPU can read, write and do atomics on the memory of another.
    fn has_atomics_on(&self, peer: u32) -> Result<bool>;

    /// Makes this the calling thread's GPU.
    fn bind(&self) -> Result;

    /// Loads a whole image, so that no launch has to wait for its code.
    unsafe fn load(&self, image: &[u8]) -> Result<Self::Module>;

    /// The address of a module's variable.
    unsafe fn global(&self, module: &Self::Module, name: &CStr) -> Option<usize>;

    /// A module's kernel.
    unsafe fn function(&self, module: &Self::Module, name: &str) -> Option<Self::Function>;

    /// How many workgroups of `shape` one multiprocessor holds.
    unsafe fn occupancy(&self, function: Self::Function, shape: Shape) -> Result<u32>;

    /// Queues a kernel, and is done with `words` on return.
    unsafe fn launch(
        &self,
        stream: StreamId,
        function: Self::Function,
        shape: Shape,
        words: &mut Words,
    ) -> Result;

    /// Makes a stream that does not wait for the default one. A lower `priority` goes first, and
    /// one that is out of range counts as the nearest.
    unsafe fn create_stream(&self, priority: i32) -> Result<StreamId>;

    /// Ends a stream once its work is done.
    unsafe fn destroy_stream(&self, stream: StreamId) -> Result;

    /// Waits for a stream's work.
    unsafe fn synchronize(&self, stream: StreamId) -> Result;

    /// Whether a stream's work is done.
    unsafe fn is_idle(&self, stream: StreamId) -> bool;

    /// The library's own way to record work.
    fn graphs(&self) -> Option<&dyn Graphs> {
        None
    }
}

/// One GPU's memory. Its unsafe methods need what those of [`Driver`] do, and ranges as
/// [`Memory`](rushmem_core::device::Memory) describes them.
///
/// # Safety
/// All mappings of one exported allocation alias each other, and system-scoped accesses to them, and
/// to memory from `allocate_on_host`, are coherent while kernels run.
#[allow(clippy::missing_safety_doc, reason = "the trait gives it for all")]
pub unsafe trait DriverMemory {
    /// A reference to physical memory.
    type Allocation: Copy;

    /// Sets addresses aside.
    unsafe fn reserve(&self, bytes: usize, alignment: usize) -> Result<usize>;

    /// Undoes `reserve`.
    unsafe fn unreserve(&self, address: usize, bytes: usize) -> Result;

    /// Allocates memory that only the returned file descriptor keeps alive.
    unsafe fn create(&self, bytes: usize) -> Result<i32>;

    /// The memory behind a descriptor, which stays the caller's.
    unsafe fn import(&self, fd: i32) -> Result<Self::Allocation>;

    /// Drops a reference. A mapping holds one of its own.
    unsafe fn release(&self, allocation: Self::Allocation) -> Result;

    /// Places memory, with no access yet.
    unsafe fn map(&self, address: usize, bytes: usize, allocation: Self::Allocation) -> Result;

    /// Lets this GPU read and write one whole mapping.
    unsafe fn allow_access(&self, address: usize, bytes: usize) -> Result;

    /// Undoes `map`.
    unsafe fn unmap(&self, address: usize, bytes: usize) -> Result;

    /// Allocates pinned host memory that the GPU finds at the same address.
    unsafe fn allocate_on_host(&self, bytes: usize) -> Result<usize>;

    /// Undoes `allocate_on_host`.
    unsafe fn free_on_host(&self, address: usize) -> Result;

    /// Queues a copy between any two kinds of memory.
    unsafe fn queue_copy(&self, stream: StreamId, to: usize, from: usize, bytes: usize) -> Result;

    /// Queues the writing of zeros.
    unsafe fn queue_zero(&self, stream: StreamId, to: usize, bytes: usize) -> Result;
}

/// The value that a C function stores through a pointer.
///
/// # Safety
/// `fill` initialises its argument if it succeeds.
pub unsafe fn output<T>(fill: impl FnOnce(*mut T) -> Result) -> Result<T> {
    let mut result = MaybeUninit::uninit();
    fill(result.as_mut_ptr())?;
    // SAFETY: the caller's promise.
    Ok(unsafe { result.assume_init() })
}

/// The string in a C array.
pub fn text(array: &[c_char]) -> String {
    let bytes = array.iter().map(|c| c.to_ne_bytes()[0]);
    String::from_utf8_lossy(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into_owned()
}
