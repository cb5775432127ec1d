//! The symmetric heap.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use rushmem::{Error, Job, SymBuf};

use crate::call::Call;
use crate::failure::{end, fail, succeed};
use crate::pe::Pe;
use crate::{environment, lifecycle, window};

/// The program's allocations, by address.
#[derive(Default)]
pub struct Blocks(Mutex<BTreeMap<usize, Block>>);

type Block = SymBuf<'static, u8>;

impl Pe {
    fn keep(&self, block: Block) -> *mut u8 {
        let start = self.job.as_ptr(block.all());
        succeed(self.blocks.0.lock()).insert(start.addr(), block);
        window::get().follow_heap(self.job);
        start
    }

    fn take(&self, start: *mut u8) -> Block {
        let block = succeed(self.blocks.0.lock()).remove(&start.addr());
        block.unwrap_or_else(|| {
            fail!("{start:p} was not allocated from the symmetric heap, or has been freed")
        })
    }

    /// A request that cannot be met gives a null pointer, and one that is wrong ends the job.
    fn refuse(&self, error: Error) -> *mut u8 {
        match error {
            Error::OutOfMemory { .. } | Error::Invalid(_) => environment::debug(self.job, &error),
            _ => end(&error),
        }
        ptr::null_mut()
    }
}

fn allocate(
    call: Call,
    bytes: usize,
    how: impl FnOnce(&'static Job) -> Result<Block, Error>,
) -> *mut u8 {
    let this = call.enter();
    if bytes == 0 {
        return ptr::null_mut();
    }
    how(this.job).map_or_else(|error| this.refuse(error), |block| this.keep(block))
}

pub fn malloc(call: Call, bytes: usize) -> *mut u8 {
    allocate(call, bytes, |job| job.alloc(bytes))
}

/// All of the heap is equally good for every use.
pub fn malloc_with_hints(call: Call, bytes: usize, _hints: i64) -> *mut u8 {
    malloc(call, bytes)
}

pub fn calloc(call: Call, count: usize, size: usize) -> *mut u8 {
    let bytes = count.saturating_mul(size);
    allocate(call, bytes, |job| job.alloc_zeroed(bytes))
}

pub fn align(call: Call, alignment: usize, bytes: usize) -> *mut u8 {
    allocate(call, bytes, |job| job.alloc_aligned(bytes, alignment))
}

pub fn realloc(call: Call, start: *mut u8, bytes: usize) -> *mut u8 {
    let this = call.enter();
    if start.is_null() {
        return malloc(call, bytes);
    }
    if bytes == 0 {
        free(call, start);
        return ptr::null_mut();
    }
    let mut block = this.take(start);
    let resized = this.job.realloc(&mut block, bytes);
    let start = this.keep(block);
    resized.map_or_else(|error| this.refuse(error), |()| start)
}

pub fn free(call: Call, start: *mut u8) {
    if !start.is_null() && !lifecycle::ended_at_exit() {
        let this = call.enter();
        succeed(this.job.free(this.take(start)));
    }
}
