//! Where kernels run and where the heap lives.
//!
//! This module is for those who write a device backend. The runtime validates every launch against
//! [`Properties`] before a backend sees it.

use core::mem::MaybeUninit;

use crate::cpu::Host;
use crate::fault::Record;
use crate::{BackendError, Ctx, KernelArg, arch};

pub use crate::control::{
    CONTROL_BYTES, GRID_BARRIERS, RENDEZVOUS_OFFSET, grid_barrier_offset, launch_result,
};

/// Bytes at the start of each workgroup's memory that the core keeps for itself.
pub const RESERVED_WORKGROUP_BYTES: usize = 64;

/// A processor that runs kernels. Backends implement it; users go through the `rushmem` crate.
///
/// # Safety
/// `launch` runs the kernel once for each thread of the shape, with at least the workgroup memory
/// asked for, and work on one stream runs in order. What a kernel wrote is visible to all once it
/// has ended.
pub unsafe trait Device: Send + Sync {
    /// What the device is and can do.
    fn properties(&self) -> &Properties;

    /// Loads compiled kernels. A device that runs [`RawCall::body`] needs none.
    ///
    /// # Safety
    /// `image` was built from `#[kernel]` functions.
    unsafe fn load(&self, _image: &[u8]) -> Result<ModuleId, BackendError> {
        Ok(ModuleId::default())
    }

    /// How many workgroups of the launch can run at once. If it has a proxy, one of another
    /// kernel runs beside them.
    fn resident_workgroups(&self, launch: &Launch) -> Result<u32, BackendError>;

    /// Makes a queue of work. A device that finishes each launch before it returns needs none. An
    /// `urgent` one must not wait behind others.
    fn create_stream(&self, _urgent: bool) -> Result<StreamId, BackendError> {
        Ok(StreamId::default())
    }

    /// Ends a stream.
    ///
    /// # Safety
    /// It came from `create_stream` and is not used again.
    unsafe fn destroy_stream(&self, _stream: StreamId) {}

    /// Queues a kernel.
    ///
    /// # Safety
    /// The handles are this device's, and the launch's state describes a heap that outlives it.
    unsafe fn launch(&self, stream: StreamId, launch: &Launch) -> Result<(), BackendError>;

    /// Waits for all that was queued on `stream`.
    ///
    /// # Safety
    /// The stream is this device's.
    unsafe fn synchronize(&self, _stream: StreamId) -> Result<(), BackendError> {
        Ok(())
    }

    /// Whether all that was queued on `stream` is done. It does not wait.
    ///
    /// # Safety
    /// The stream is this device's.
    unsafe fn is_idle(&self, _stream: StreamId) -> bool {
        true
    }

    /// The device's own way to record work, if it has one. Otherwise the runtime keeps a list.
    fn graphs(&self) -> Option<&dyn Graphs> {
        None
    }

    /// The first fault of a kernel that runs apart from the calling thread.
    fn fault(&self) -> Option<&Record> {
        None
    }

    /// Where such kernels report long waits.
    #[doc(hidden)]
    fn long_waits(&self) -> Option<&crate::observe::LongWaits> {
        None
    }
}

/// Records the work of a stream, to launch it again later.
pub trait Graphs {
    /// From now on, records the stream's launches and does not run them.
    ///
    /// # Safety
    /// The stream is the device's.
    unsafe fn begin_capture(&self, stream: StreamId) -> Result<(), BackendError>;

    /// Whether the stream's launches are being recorded, at anyone's request.
    ///
    /// # Safety
    /// The stream is the device's.
    unsafe fn is_capturing(&self, stream: StreamId) -> bool;

    /// Stops recording.
    ///
    /// # Safety
    /// The calling thread began the capture.
    unsafe fn end_capture(&self, stream: StreamId) -> Result<GraphId, BackendError>;

    /// Queues recorded work.
    ///
    /// # Safety
    /// The handles are the device's.
    unsafe fn launch_graph(&self, stream: StreamId, graph: GraphId) -> Result<(), BackendError>;

    /// Frees a graph once its launches are over.
    ///
    /// # Safety
    /// It is not used again.
    unsafe fn destroy_graph(&self, graph: GraphId);
}

/// A backend's handle to recorded work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GraphId(pub usize);

/// Memory that processes can share, placed at addresses of the caller's choice.
///
/// Sizes and addresses of mappings are multiples of [`Memory::granularity`].
///
/// # Safety
/// After `map`, the range is readable and writable by the device, and aliases every other mapping
/// of the same descriptor.
pub unsafe trait Memory: Send + Sync {
    /// The unit of sizes and addresses: a power of two.
    fn granularity(&self) -> usize;

    /// The most bytes that one PE can have.
    fn capacity(&self) -> usize;

    /// Whether new memory is known to hold zeros.
    fn starts_zeroed(&self) -> bool {
        false
    }

    /// Sets a range of addresses aside, and returns the first.
    fn reserve(&self, bytes: usize) -> Result<usize, BackendError>;

    /// Allocates memory, and returns a file descriptor for it that the caller owns.
    fn create(&self, bytes: usize) -> Result<i32, BackendError>;

    /// Places memory from `create`, of this or another process. The descriptor stays the caller's.
    ///
    /// # Safety
    /// The range is reserved and has no mapping, and the memory is `bytes` long.
    unsafe fn map(&self, address: usize, bytes: usize, fd: i32) -> Result<(), BackendError>;

    /// Undoes one `map`, keeping the addresses reserved.
    ///
    /// # Safety
    /// Nothing uses the range any more.
    unsafe fn unmap(&self, address: usize, bytes: usize);

    /// Undoes `reserve`.
    ///
    /// # Safety
    /// Nothing is mapped in the range.
    unsafe fn release(&self, address: usize, bytes: usize);

    /// Allocates zeroed host memory that the device can use at the same address.
    fn allocate_on_host(&self, bytes: usize) -> Result<usize, BackendError>;

    /// Undoes `allocate_on_host`.
    ///
    /// # Safety
    /// Nothing uses the memory any more.
    unsafe fn free_on_host(&self, address: usize, bytes: usize);

    /// Copies between this memory and the host's, after earlier work on `stream`, and waits.
    ///
    /// # Safety
    /// Both ranges are mapped and do not overlap, and the stream is the device's.
    unsafe fn copy(
        &self,
        stream: StreamId,
        to: usize,
        from: usize,
        bytes: usize,
    ) -> Result<(), BackendError>;

    /// Writes zeros, after earlier work on `stream`, and waits.
    ///
    /// # Safety
    /// The range is mapped, and the stream is the device's.
    unsafe fn zero(&self, stream: StreamId, to: usize, bytes: usize) -> Result<(), BackendError>;
}

/// What a device is and can do.
#[derive(Clone, Debug)]
pub struct Properties {
    /// The model, for people to read.
    pub model: heapless::String<128>,
    /// The kind of image that [`Device::load`] takes, if it needs one.
    pub image_format: Option<&'static str>,
    /// Lanes in a wave.
    pub wave_size: u32,
    /// Whether lanes that take the same branch may be run apart on purpose.
    pub splits_waves: bool,
    /// Whether a lane that spins holds up the rest of its wave, as on AMD GPUs.
    pub lock_step: bool,
    /// Whether other PEs run their kernels on the same GPU.
    pub is_shared: bool,
    /// The most threads in a workgroup.
    pub max_workgroup_size: u32,
    /// The most workgroups in a launch.
    pub max_workgroups: u32,
    /// The most bytes for [`Shape::workgroup_memory`].
    pub max_workgroup_memory: u32,
    /// The rate of [`Ctx::clock`].
    pub ticks_per_second: u64,
}

impl Properties {
    /// How many workgroups a cooperative grid may have, if `resident` fit. A PE's share of a GPU is a
    /// limit and no reservation, so two grids that fill theirs do not both start.
    pub fn cooperative_room(&self, resident: u32) -> u32 {
        resident.div_ceil(1 + u32::from(self.is_shared))
    }

    /// The [`Shape::workgroup_memory`] that every supported GPU has room for.
    pub const PORTABLE_WORKGROUP_MEMORY: u32 = 48 * 1024 - RESERVED_WORKGROUP_BYTES as u32;
}

/// A backend's handle to loaded kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleId(pub usize);

/// A backend's handle to a queue of work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamId(pub usize);

/// The threads of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shape {
    /// Workgroups in the grid.
    pub workgroups: u32,
    /// Threads in each workgroup.
    pub threads: u32,
    /// Bytes for [`Ctx::workgroup_memory`].
    pub workgroup_memory: u32,
    /// Whether all workgroups must run at once.
    pub cooperative: bool,
}

impl Shape {
    /// `workgroups` of `threads` each.
    pub const fn new(workgroups: u32, threads: u32) -> Self {
        Self {
            workgroups,
            threads,
            workgroup_memory: 0,
            cooperative: false,
        }
    }

    /// Runs all workgroups at once, or refuses to launch. [`Ctx::grid`] needs it.
    pub const fn cooperative(mut self) -> Self {
        self.cooperative = true;
        self
    }

    /// Gives each workgroup `bytes` of memory of its own.
    pub const fn with_workgroup_memory(mut self, bytes: u32) -> Self {
        self.workgroup_memory = bytes;
        self
    }

    /// The threads of the whole grid.
    pub const fn total_threads(self) -> u64 {
        self.workgroups as u64 * self.threads as u64
    }

    /// The memory that a device gives each workgroup, the core's share included.
    pub const fn total_workgroup_memory(self) -> usize {
        RESERVED_WORKGROUP_BYTES + self.workgroup_memory as usize
    }
}

/// What a thread knows of its job and launch. Kernels get it as parameters, so that it sits in
/// constant memory and no module holds a copy that could go stale.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct State {
    /// This PE's number.
    pub my_pe: u32,
    /// The number of PEs.
    pub n_pes: u32,
    /// The first PE that is mapped in the window.
    pub first_mapped: u32,
    /// How many are.
    pub mapped_pes: u32,
    /// Bytes for [`Ctx::workgroup_memory`].
    pub workgroup_memory: u32,
    /// 1 if a courier stays until all threads have counted their exit, or else 0.
    pub counts_exits: u32,
    /// The address of this PE's heap.
    pub heap: usize,
    /// The heap's size when the kernel was launched.
    pub heap_len: usize,
    /// The address of the first mapped PE's heap.
    pub window: usize,
    /// The distance between mapped heaps.
    pub stride: usize,
    /// The address of the grid barrier's word, or 0 if the launch is not cooperative.
    pub grid_barrier: usize,
    /// Where the proxy's rings are. A kernel needs them unless all PEs are mapped.
    pub proxy: usize,
}

impl State {
    /// Whether the heaps of all PEs are mapped.
    #[inline(always)]
    pub fn maps_all(&self) -> bool {
        !arch::MAY_USE_NETWORK || self.mapped_pes == self.n_pes
    }

    /// Whether the heap of `pe` is mapped.
    #[inline(always)]
    pub fn maps(&self, pe: u32) -> bool {
        self.place_in_window(pe) < self.mapped_pes
    }

    /// The address of the heap of `pe`, which is mapped.
    #[inline(always)]
    pub fn mapped_heap(&self, pe: u32) -> usize {
        self.window + self.place_in_window(pe) as usize * self.stride
    }

    /// Where the heap of PE 0 would be if the window reached that far.
    pub(crate) fn origin(&self) -> usize {
        (self.window).wrapping_sub(self.first_mapped as usize * self.stride)
    }

    #[inline(always)]
    fn place_in_window(&self, pe: u32) -> u32 {
        match arch::MAY_USE_NETWORK {
            true => pe.wrapping_sub(self.first_mapped),
            false => pe,
        }
    }
}

/// A kernel's arguments, packed.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Arguments([MaybeUninit<u64>; 40]);

impl Arguments {
    #[inline(always)]
    pub(crate) fn pack<A: KernelArg>(arguments: A) -> Self {
        const {
            let fits = size_of::<A>() <= size_of::<Self>() && align_of::<A>() <= align_of::<Self>();
            assert!(
                fits,
                "a kernel takes at most 320 bytes, aligned to at most 8"
            );
        }
        let mut packed = Self([MaybeUninit::zeroed(); _]);
        // SAFETY: size and alignment are checked above.
        unsafe { packed.0.as_mut_ptr().cast::<A>().write(arguments) };
        packed
    }

    /// # Safety
    /// An `A` was packed.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn unpack<A: KernelArg>(&self) -> A {
        // SAFETY: the caller's promise.
        unsafe { self.0.as_ptr().cast::<A>().read() }
    }
}

/// A kernel compiled for the CPU. It must get the arguments of the same [`RawCall`].
pub type Body = unsafe fn(Ctx, &Arguments);

/// A [`Call`](crate::Call) without its types.
#[derive(Clone, Copy)]
pub struct RawCall {
    /// The entry point's name.
    pub name: &'static str,
    /// A fingerprint of the parameter types.
    pub signature: u32,
    /// The kernel as compiled for the CPU.
    pub body: Body,
    /// The arguments.
    pub arguments: Arguments,
}

/// One run of a kernel.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// Where a GPU finds the entry point.
    pub module: ModuleId,
    /// The kernel and its arguments.
    pub call: &'a RawCall,
    /// The threads.
    pub shape: Shape,
    /// What the threads know.
    pub state: State,
    /// What threads that run on the CPU need.
    pub host: &'a Host<'a>,
}

impl Launch<'_> {
    /// What a GPU's entry point takes.
    pub fn parameters(&self) -> Parameters {
        Parameters {
            // A module without the proxy's code takes the flipped bit for a stale signature.
            signature: self.call.signature ^ u32::from(!self.state.maps_all()),
            state: self.state,
            arguments: self.call.arguments,
        }
    }
}

/// The parameters of every entry point, which takes them as [`Parameters::WORDS`] separate `u64`s.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Parameters {
    pub(crate) signature: u32,
    pub(crate) state: State,
    pub(crate) arguments: Arguments,
}

impl Parameters {
    /// The size in words.
    pub const WORDS: usize = size_of::<Self>() / 8;
}
