//! Tries a library's atomics before they are trusted. Some providers advertise atomics that they
//! lack, and some return wrong values.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use rushmem_core::BackendError;
use rushmem_core::transport::{Amo, AmoOp};

use crate::link::{Link, Remote, silent};
use crate::wire::AMO_OPS;
use crate::{Fabric, Inbox, Offer, Place, Result, Token, Work};

/// A cell for this PE's own test, and one for its neighbour's.
#[derive(Default)]
pub(crate) struct Scratch(Box<[AtomicU64; 2]>);

impl Scratch {
    /// # Safety
    /// The scratch outlives the fabric.
    pub(crate) unsafe fn register(&self, fabric: &mut dyn Fabric) -> Option<Vec<u8>> {
        let (address, bytes) = (self.0.as_ptr() as usize, size_of_val(&*self.0));
        // SAFETY: the caller's promise.
        unsafe { fabric.register(address, bytes, Place::Host) }.ok()
    }
}

/// Tests the atomics on this PE and on the next, whose scratches have `keys`. Keeps serving the PE
/// before, while `agree` finds out what all PEs made of theirs.
pub(crate) fn run<T>(
    link: &mut Link,
    keys: [(u32, &[u8]); 2],
    timeout: Option<Duration>,
    agree: impl FnOnce(Result<bool>) -> T,
) -> T {
    let (agreed, (verdicts, verdict)) = (&AtomicBool::new(false), mpsc::channel());
    let mut tester = Tester {
        link,
        inbox: Inbox::default(),
        timeout,
    };
    let test = move || {
        let _ = verdicts.send(tester.test_all(keys));
        while !agreed.load(SeqCst) {
            // A fault here fails the neighbour's test.
            let _ = tester.poll();
        }
    };
    thread::scope(|scope| {
        let outcome = match thread::Builder::new().spawn_scoped(scope, test) {
            Ok(_) => agree(verdict.recv().unwrap_or(Ok(false))),
            Err(error) => agree(Err(BackendError::new(error))),
        };
        agreed.store(true, SeqCst);
        outcome
    })
}

struct Tester<'a> {
    link: &'a mut Link,
    inbox: Inbox,
    timeout: Option<Duration>,
}

impl Tester<'_> {
    fn poll(&mut self) -> Result {
        if !self.link.poll(&mut self.inbox)? {
            thread::yield_now();
        }
        Ok(())
    }

    fn test_all(&mut self, keys: [(u32, &[u8]); 2]) -> Result<bool> {
        for (cell, (pe, key)) in keys.into_iter().enumerate() {
            let Ok(key) = self.link.import(pe, key) else {
                return Ok(false);
            };
            let offset = 8 * cell;
            if !self.test_cell(pe, Remote { key, offset })? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Each fetched value checks the operations before it.
    fn test_cell(&mut self, pe: u32, at: Remote) -> Result<bool> {
        let (mut cell, mut operand) = (0, 1_u64);
        // The narrow cell is the low half of the wide one, so a carry out of it shows later.
        for (bytes, mask) in [(4, u64::from(u32::MAX)), (8, u64::MAX)] {
            let all = AMO_OPS.into_iter().flat_map(|op| [(op, false), (op, true)]);
            let last = [(AmoOp::CompareSwap, true), (AmoOp::Fetch, true)];
            for (step, (op, fetches)) in all.chain(last).enumerate() {
                operand = operand.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 0x8000_0000_8000_0001;
                let matches = step < 2 * AMO_OPS.len();
                let amo = Amo {
                    op,
                    bytes,
                    operand: operand & mask,
                    compare: if matches { cell } else { !cell & mask },
                };
                match self.try_one(pe, at, Work::Atomic { amo, fetches })? {
                    Some(old) if !fetches || old == cell => cell = amo.result(cell),
                    _ => return Ok(false),
                }
            }
        }
        Ok(true)
    }

    /// The old value, or `None` if the library refuses.
    fn try_one(&mut self, pe: u32, at: Remote, work: Work) -> Result<Option<u64>> {
        let (start, mut offer) = (Instant::now(), Ok(Offer::Busy));
        loop {
            if offer == Ok(Offer::Busy) {
                // SAFETY: the cell is within the scratch, and an atomic has no buffer.
                offer = unsafe { self.link.start(Token { pe, number: 0 }, at, work) };
            }
            if offer.is_err() || self.poll().is_err() {
                return Ok(None);
            }
            if let Some(&(_, old)) = self.inbox.done().first() {
                return Ok(Some(old));
            }
            if let Some(timeout) = self.timeout.filter(|&timeout| start.elapsed() > timeout) {
                return Err(silent(pe, timeout));
            }
        }
    }
}
