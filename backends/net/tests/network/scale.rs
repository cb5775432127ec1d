//! What a large job costs one PE.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use rushmem_core::transport::*;
use rushmem_net::{Network, Operations, Place};

use crate::heap::TestHeap;
use crate::job::{Job, at, within_deadline};
use crate::mock::Switch;

thread_local!(static ALLOCATED: Cell<isize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it passes everything on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        ALLOCATED.set(ALLOCATED.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn only_peers_that_are_used_cost_more_than_a_few_bytes() {
    const N_PES: u32 = 4096;
    let (switch, heap) = (Switch::plain(N_PES), Arc::new(TestHeap::new(Place::Host)));
    // All the other PEs echo this one, but for the four bytes of its address.
    let (me, address) = (0xabc_u32, 0xabc_u32.to_ne_bytes());
    let gather = &|mine: &[u8]| {
        let as_from = |pe: u32| {
            let mut theirs = mine.to_vec();
            if let Some(start) = mine.windows(4).position(|bytes| bytes == address) {
                theirs[start..][..4].copy_from_slice(&pe.to_ne_bytes());
            }
            theirs
        };
        Ok((0..N_PES).map(as_from).collect())
    };
    let job = Job {
        timeout: None,
        ..Job::new(N_PES, Operations::Auto)
    };
    within_deadline(|| {
        let start = ALLOCATED.get();
        let network = Network::connect(switch.open(me), job.setup(me, heap, gather)).unwrap();
        let unused = ALLOCATED.get() - start;
        assert!(unused < 40 * N_PES as isize, "{unused}");
        assert_eq!(switch.port(me).connections, 0);

        // The partners of a dissemination barrier.
        let partners = (0..N_PES.ilog2()).map(|round| (me + (1 << round)) % N_PES);
        for pe in partners.clone() {
            let target = Target {
                context: ContextId::COLLECTIVES,
                ..at(pe, 0)
            };
            // SAFETY: there is no reply.
            unsafe { network.atomic(target, Amo::new(AmoOp::Add, 1_u64), None) }.unwrap();
        }
        network.quiet(Pending::Context(ContextId::DEFAULT)).unwrap();
        let used = ALLOCATED.get() - start - unused;
        assert!(used < 12 * 1500, "{used}");
        assert_eq!(switch.port(me).connections, 12);
        assert_eq!(switch.port(me).messages, 12);
        partners.for_each(|pe| assert_eq!(switch.port(pe).arriving.len(), 1));
        println!("{unused} bytes before any use, and {used} more for 12 peers");
    });
}
