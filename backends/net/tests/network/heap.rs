//! A heap in host memory, whose applier can be as lazy as a GPU's.

use std::sync::Mutex;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use rushmem_core::BackendError;
use rushmem_core::transport::*;
use rushmem_net::{Heap, Place};

pub const CAPACITY: usize = 16 << 20;

type Done = Result<(), BackendError>;
type Task = Box<dyn FnOnce() + Send>;

pub struct TestHeap {
    memory: Box<[AtomicU64]>,
    pub size: AtomicUsize,
    place: Place,
    /// For a heap that plays a GPU's: what has been queued since the last fence.
    queued: Mutex<Vec<Task>>,
    pub quiets: AtomicUsize,
}

impl TestHeap {
    pub fn new(place: Place) -> Self {
        Self {
            // SAFETY: all zeros is an `AtomicU64`.
            memory: unsafe { Box::new_zeroed_slice(CAPACITY / 8).assume_init() },
            size: AtomicUsize::new(0),
            place,
            queued: Mutex::default(),
            quiets: AtomicUsize::new(0),
        }
    }

    pub fn word(&self, offset: usize) -> &AtomicU64 {
        &self.memory[offset / 8]
    }

    pub fn read(&self, offset: usize, bytes: usize) -> Vec<u8> {
        // SAFETY: it is within the memory, and tests read only what is not being written.
        unsafe { std::slice::from_raw_parts(self.at(offset, bytes) as *const u8, bytes) }.to_vec()
    }

    fn at(&self, offset: usize, bytes: usize) -> usize {
        assert!(offset + bytes <= self.size(), "a request went unchecked");
        self.address() + offset
    }

    #[inline]
    fn run(&self, is_due: bool, task: impl FnOnce() + Send + 'static) -> Done {
        match is_due || self.place == Place::Host {
            true => task(),
            false => self.queued.lock().unwrap().push(Box::new(task)),
        }
        Ok(())
    }

    fn run_backwards(&self) -> Done {
        if self.place != Place::Host {
            let mut queued = self.queued.lock().unwrap();
            queued.drain(..).rev().for_each(|task| task());
        }
        Ok(())
    }
}

impl Heap for TestHeap {
    fn size(&self) -> usize {
        self.size.load(SeqCst)
    }

    fn address(&self) -> usize {
        self.memory.as_ptr() as usize
    }

    fn place(&self) -> Place {
        self.place
    }

    fn applier(&self) -> &dyn Transport {
        self
    }
}

// SAFETY: queued work runs by the next quiet, and a put's source is copied first.
unsafe impl Transport for TestHeap {
    fn limits(&self) -> Limits {
        Limits::new(usize::MAX)
    }

    unsafe fn put(&self, to: Target, source: *const u8, bytes: usize, _: Completion) -> Done {
        let dest = self.at(to.offset, bytes);
        // SAFETY: the caller's promise, and `dest` is within the memory.
        unsafe {
            if self.place == Place::Host {
                copy(dest as _, source, bytes);
                return Ok(());
            }
            let data = std::slice::from_raw_parts(source, bytes).to_vec();
            self.run(false, move || copy(dest as _, data.as_ptr(), bytes))
        }
    }

    unsafe fn get(&self, from: Target, dest: *mut u8, bytes: usize, when: Completion) -> Done {
        let (dest, source) = (dest as usize, self.at(from.offset, bytes));
        // SAFETY: the caller's promise, and `source` is within the memory.
        let task = move || unsafe { copy(dest as _, source as _, bytes) };
        self.run(when == Completion::OnReturn, task)
    }

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Done {
        let cell = self.at(target.offset, amo.bytes);
        let reply = reply.map(|reply| (reply.dest as usize, reply.completion));
        // SAFETY: the caller's promise, and `cell` is within the memory.
        self.run(false, move || unsafe {
            let old = amo.apply(cell as _);
            if let Some((dest, completion)) = reply {
                let dest = dest as _;
                Reply { dest, completion }.deliver(amo, old);
            }
        })
    }

    fn quiet(&self, _: Pending) -> Done {
        self.quiets.fetch_add(1, SeqCst);
        self.run_backwards()
    }

    fn fence(&self, _: ContextId) -> Done {
        self.run_backwards()
    }

    fn progress(&self) -> Done {
        self.run_backwards()
    }
}
