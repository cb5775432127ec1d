//! Transfers, signals, atomics and ordering. Each is complete at its target when it is done.

use std::slice;

use rushmem::transport::{Amo, AmoOp};
use rushmem::{Cells, Error, Stream, Strides, SymSlice};
use rushmem_device::arguments::{signal, strides};

use crate::failure::{require_buffer, succeed};
use crate::pe::{Pe, When};

/// `RUSHMEM_INC`, which follows the core's atomics.
const INC: u32 = AmoOp::Xor as u32 + 1;

struct Transfer {
    this: &'static Pe,
    is_put: bool,
    remote: SymSlice<'static, u8>,
    local: (*mut u8, usize),
    strides: Strides,
    pe: u32,
}

impl Transfer {
    /// # Safety
    /// The local buffer is as long as the arguments say.
    unsafe fn new(
        this: &'static Pe,
        is_put: bool,
        (dest, source): (*mut u8, *mut u8),
        (distances, count, size): ((isize, isize), usize, usize),
        pe: i32,
    ) -> Self {
        let (mut strides, to, from) = succeed(strides(distances, size, count));
        if distances == (1, 1) {
            strides = Strides {
                dest: to,
                source: to,
                block: to,
                count: 1,
            };
        }
        let mut ends = [("dest", dest, to), ("source", source, from)];
        ends.rotate_left(is_put.into());
        let [(local_name, local, local_bytes), (name, remote, bytes)] = ends;
        require_buffer(local_name, local, local_bytes);
        Self {
            this,
            is_put,
            remote: this.symmetric(name, remote, bytes),
            local: (local, local_bytes),
            strides,
            pe: this.rank(pe),
        }
    }

    fn cells(&self) -> Option<Cells<'static, u8>> {
        let (start, bytes) = self.local;
        // SAFETY: the promise of `new`.
        (self.this.on_device(start, bytes))
            .map(|it| unsafe { Cells::from_raw_parts(it as _, bytes) })
    }

    fn queue(&self, stream: &Stream) -> Result<(), Error> {
        let Self {
            remote,
            strides,
            pe,
            ..
        } = *self;
        match (self.cells(), self.is_put, strides.count) {
            (None, ..) => self.by_host(stream),
            (Some(local), true, 1) => stream.put(remote, local, pe),
            (Some(local), false, 1) => stream.get(local, remote, pe),
            (Some(local), true, _) => stream.put_strided(remote, local, strides, pe),
            (Some(local), false, _) => stream.get_strided(local, remote, strides, pe),
        }
    }

    /// Like a copy of CUDA's with pageable memory, it waits for the stream.
    fn by_host(&self, stream: &Stream) -> Result<(), Error> {
        stream.synchronize()?;
        let (
            Strides {
                dest,
                source,
                block,
                count,
            },
            job,
        ) = (self.strides, self.this.job);
        let (near, far) = if self.is_put {
            (source, dest)
        } else {
            (dest, source)
        };
        for index in 0..count {
            let remote = self.remote.slice(index * far..).slice(..block);
            // SAFETY: a block of the buffer that `new` was promised.
            unsafe {
                let local = self.local.0.add(index * near);
                match self.is_put {
                    true => job.put(remote, slice::from_raw_parts(local, block), self.pe)?,
                    false => local.copy_from(job.get(remote, self.pe)?.as_ptr(), block),
                }
            }
        }
        Ok(())
    }
}

/// The value at `start` in the low end of a word, or 0 if that is null.
unsafe fn word(start: *const u8, size: usize) -> u64 {
    let mut bytes = [0; 8];
    if !start.is_null() {
        // SAFETY: the caller's value.
        bytes[..size].copy_from_slice(unsafe { slice::from_raw_parts(start, size) });
    }
    u64::from_le_bytes(bytes)
}

export! {
    fn transfer(
        is_put: bool,
        dest: *mut u8,
        source: *mut u8,
        dst: isize,
        sst: isize,
        count: usize,
        size: usize,
        pe: i32,
        when: When,
    ) {
        // SAFETY: the caller's promise.
        let it = unsafe {
            Transfer::new(
                when.enter(),
                is_put,
                (dest, source),
                ((dst, sst), count, size),
                pe,
            )
        };
        if count > 0 {
            when.queue(it.this, |stream| it.queue(stream));
        }
    }

    fn g(result: *mut u8, source: *mut u8, size: usize, pe: i32, when: When) {
        // SAFETY: the header's variable.
        let it =
            unsafe { Transfer::new(when.enter(), false, (result, source), ((1, 1), 1, size), pe) };
        when.queue(it.this, |stream| it.by_host(stream));
    }

    fn put_signal(
        dest: *mut u8,
        source: *mut u8,
        count: usize,
        size: usize,
        cell: *const u64,
        value: u64,
        op: u32,
        pe: i32,
        when: When,
    ) {
        // SAFETY: the caller's promise.
        let it = unsafe {
            Transfer::new(
                when.enter(),
                true,
                (dest, source),
                ((1, 1), count, size),
                pe,
            )
        };
        let (cell, signal) = (
            it.this.symmetric("sig_addr", cell, 1).at(0),
            succeed(signal(op, value)),
        );
        when.queue(it.this, |stream| match it.cells() {
            Some(source) => stream.put_signal(it.remote, source, cell, signal, it.pe),
            None => it
                .by_host(stream)
                .and_then(|()| stream.signal(cell, signal, it.pe)),
        });
    }

    fn atomic(
        op: u32,
        cell: *const u8,
        size: usize,
        value: *const u8,
        cond: *const u8,
        result: *mut u8,
        pe: i32,
        when: When,
    ) {
        let this = when.enter();
        let cell = match size {
            1 => this.symmetric("dest", cell, 1),
            2 => this.symmetric("dest", cell.cast::<u16>(), 1).cast(),
            4 => this.symmetric("dest", cell.cast::<u32>(), 1).cast(),
            _ => this.symmetric("dest", cell.cast::<u64>(), 1).cast(),
        };
        // SAFETY: the header passes an atomic's number, and its own variables or null.
        unsafe {
            let (op, operand) = match op {
                INC => (AmoOp::Add, 1),
                _ => (
                    std::mem::transmute::<u8, AmoOp>(op as u8),
                    word(value, size),
                ),
            };
            let (amo, pe) = (
                Amo {
                    op,
                    bytes: size,
                    operand,
                    compare: word(cond, size),
                },
                this.rank(pe),
            );
            if result.is_null() {
                return when.queue(this, |stream| stream.update(cell, amo, pe));
            }
            let old = when.queue(this, |stream| stream.fetch(cell, amo, pe));
            result.copy_from(old.to_le_bytes().as_ptr(), size);
        }
    }

    fn quiet(when: When) {
        when.queue(when.enter(), |stream| stream.quiet());
    }
}
