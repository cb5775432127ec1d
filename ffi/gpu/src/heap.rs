//! The symmetric heap, and local buffers that the program registers.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use rushmem::{DeviceKind, Error, Job, SymBuf};
use rushmem_device::arguments::mapped;

use crate::failure::{end, fail, succeed};
use crate::{cuda, lifecycle};

type Block = SymBuf<'static, u8>;

#[derive(Default)]
pub struct Blocks {
    /// The program's allocations, by address.
    allocated: Mutex<BTreeMap<usize, Block>>,
    /// The buffers that it has registered, and whether that pinned them.
    registered: Mutex<BTreeMap<usize, Registration>>,
}

struct Registration(Option<usize>);

impl Drop for Registration {
    fn drop(&mut self) {
        // SAFETY: the library pinned it.
        self.0
            .into_iter()
            .for_each(|start| unsafe { cuda::unpin(start) });
    }
}

/// A request that cannot be met gives a null pointer, and one that is wrong ends the job.
fn allocate(bytes: usize, how: impl FnOnce(&'static Job) -> Result<Block, Error>) -> *mut u8 {
    let this = lifecycle::complete();
    let size_before = this.state().heap_len;
    let block = match (bytes > 0).then(|| how(this.job)) {
        Some(Ok(block)) => block,
        None | Some(Err(Error::OutOfMemory { .. } | Error::Invalid(_))) => return ptr::null_mut(),
        Some(Err(error)) => end(&error),
    };
    let start = this.job.as_ptr(block.all());
    succeed(this.blocks.allocated.lock()).insert(start.addr(), block);
    if this.state().heap_len != size_before {
        this.publish();
    }
    start
}

export! {
    fn malloc(bytes: usize) -> *mut u8 {
        allocate(bytes, |job| job.alloc(bytes))
    }

    fn calloc(count: usize, size: usize) -> *mut u8 {
        let bytes = count.saturating_mul(size);
        allocate(bytes, |job| job.alloc_zeroed(bytes))
    }

    fn align(alignment: usize, bytes: usize) -> *mut u8 {
        allocate(bytes, |job| job.alloc_aligned(bytes, alignment))
    }

    fn free(start: *mut u8) {
        if start.is_null() || lifecycle::is_exiting() {
            return;
        }
        let this = lifecycle::complete();
        let block = succeed(this.blocks.allocated.lock()).remove(&start.addr());
        match block {
            Some(block) => succeed(this.job.free(block)),
            None => fail!("{start:p} is not a block of the symmetric heap"),
        }
    }

    fn ptr(address: usize, pe: u32) -> usize {
        mapped(&lifecycle::queueing().state(), address, pe)
    }

    fn register(start: *mut u8, bytes: usize) -> i32 {
        let this = lifecycle::complete();
        let mut registered = succeed(this.blocks.registered.lock());
        let pins = this.job.device() == DeviceKind::Cuda && this.on_device(start, bytes).is_none();
        // SAFETY: the caller's buffer.
        if registered.contains_key(&start.addr()) || pins && !unsafe { cuda::pin(start, bytes) } {
            return 1;
        }
        registered.insert(start.addr(), Registration(pins.then(|| start.addr())));
        0
    }

    fn unregister(start: usize) -> i32 {
        succeed(lifecycle::complete().blocks.registered.lock())
            .remove(&start)
            .is_none()
            .into()
    }

    fn unregister_all() {
        succeed(lifecycle::complete().blocks.registered.lock()).clear();
    }
}
