//! The conformance suite on a transport with the defect that `DEFECT` names, or with none.

use std::process::ExitCode;
use std::sync::Mutex;
use std::{env, thread};

use rushmem::transport::{
    Amo, AmoOp, Completion, ContextId, Limits, Pending, Reply, Target, Transport,
};
use rushmem::{BackendError, LocalHeap};
use rushmem_conformance::Scrambler;

type Done = Result<(), BackendError>;

struct Broken<T> {
    inner: T,
    heap: LocalHeap,
    defect: String,
    /// For the defect that sends nothing until it is told to.
    unsent: Mutex<Vec<(Target, Vec<u8>)>>,
}

impl<T> Broken<T> {
    fn has(&self, defect: &str) -> bool {
        self.defect == defect
    }

    /// Collectives' own messages are spared: the suite's checks rest on them, and would hang where
    /// they should name a wrong value.
    fn defect_on(&self, context: ContextId) -> &str {
        match context {
            ContextId::COLLECTIVES => "none",
            _ => &self.defect,
        }
    }

    /// Other buffers may be gone once their call has returned.
    fn in_heap(&self, buffer: *const u8) -> bool {
        (buffer as usize).wrapping_sub(self.heap.address()) < self.heap.size()
    }

    fn aim(&self, mut target: Target) -> Target {
        if self.has("32-bit-offset") {
            target.offset = target.offset as u32 as usize;
        }
        if self.has("1-bit-pe") {
            target.pe &= 1;
        }
        target
    }
}

impl<T: Transport> Broken<T> {
    fn send_unsent(&self) -> Done {
        // SAFETY: the data lives until each call returns.
        let send = |(target, data): (Target, Vec<u8>)| unsafe {
            self.inner
                .put(target, data.as_ptr(), data.len(), Completion::OnReturn)
        };
        self.unsent.lock().unwrap().drain(..).try_for_each(send)
    }
}

// SAFETY: it is not, on purpose. The cases that the tests run keep its mistakes within the heap.
unsafe impl<T: Transport> Transport for Broken<T> {
    fn limits(&self) -> Limits {
        self.inner.limits()
    }

    unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        mut bytes: usize,
        mut completion: Completion,
    ) -> Done {
        // SAFETY: see above.
        unsafe {
            match self.defect_on(target.context) {
                "lost-tail-byte" if bytes % 8 == 7 => bytes -= 1,
                "extra-tail-byte" if bytes % 8 == 7 => bytes += 1,
                "source-read-late" if self.in_heap(source) => completion = Completion::OnQuiet,
                "needs-calls" => {
                    self.unsent
                        .lock()
                        .unwrap()
                        .push((target, std::slice::from_raw_parts(source, bytes).to_vec()));
                    return Ok(());
                }
                _ => {}
            }
            self.inner.put(self.aim(target), source, bytes, completion)
        }
    }

    unsafe fn get(
        &self,
        target: Target,
        dest: *mut u8,
        mut bytes: usize,
        mut completion: Completion,
    ) -> Done {
        match self.defect_on(target.context) {
            "get-loses-tail-byte" if bytes % 8 == 7 => bytes -= 1,
            "get-returns-early" if self.in_heap(dest) => completion = Completion::OnQuiet,
            _ => {}
        }
        // SAFETY: see above.
        unsafe { self.inner.get(self.aim(target), dest, bytes, completion) }
    }

    unsafe fn atomic(&self, target: Target, mut amo: Amo, reply: Option<Reply>) -> Done {
        let (target, mut old) = (self.aim(target), 0_u64);
        let into_old = Some(Reply {
            dest: (&raw mut old).cast(),
            completion: Completion::OnReturn,
        });
        // SAFETY: see above; `old` outlives the calls that fill it.
        unsafe {
            match (self.defect_on(target.context), amo.op, reply) {
                ("add-is-not-atomic", AmoOp::Add, Some(reply)) => {
                    self.inner.atomic(
                        target,
                        Amo {
                            op: AmoOp::Fetch,
                            ..amo
                        },
                        into_old,
                    )?;
                    thread::yield_now();
                    reply.deliver(amo, old);
                    return self.inner.atomic(
                        target,
                        Amo {
                            op: AmoOp::Swap,
                            operand: amo.result(old),
                            ..amo
                        },
                        into_old,
                    );
                }
                ("fetch-returns-new-value", _, Some(reply)) => {
                    self.inner.atomic(target, amo, into_old)?;
                    reply.deliver(amo, amo.result(old));
                    return Ok(());
                }
                ("xor-sent-twice", AmoOp::Xor, None) => self.inner.atomic(target, amo, None)?,
                ("compare-ignored", AmoOp::CompareSwap, _) => amo.op = AmoOp::Swap,
                ("add-carries-into-neighbour", AmoOp::Add, None)
                    if target.offset.is_multiple_of(8) =>
                {
                    amo.bytes = 8
                }
                _ => {}
            }
            self.inner.atomic(target, amo, reply)
        }
    }

    unsafe fn put_signal(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
        (signal, amo): (Target, Amo),
    ) -> Done {
        // SAFETY: the caller's promise.
        unsafe {
            self.put(target, source, bytes, completion)?;
            if self.defect_on(target.context) != "signal-ahead-of-data" {
                self.fence(target.context)?;
            }
            self.atomic(signal, amo, None)
        }
    }

    fn quiet(&self, pending: Pending) -> Done {
        self.send_unsent()?;
        match (&*self.defect, pending) {
            ("quiet-returns-early", Pending::Context(_))
            | ("pe-quiet-returns-early", Pending::Peer(..)) => Ok(()),
            ("quiet-knows-one-context", Pending::Context(_)) => {
                self.inner.quiet(Pending::Context(ContextId::DEFAULT))
            }
            _ => self.inner.quiet(pending),
        }
    }

    fn fence(&self, context: ContextId) -> Done {
        self.send_unsent()?;
        if self.defect_on(context) == "fence-does-nothing" {
            Ok(())
        } else {
            self.inner.fence(context)
        }
    }

    fn progress(&self) -> Done {
        self.send_unsent().and_then(|()| self.inner.progress())
    }
}

fn main() -> ExitCode {
    rushmem_conformance::main(|config| {
        config.custom_transport("broken", |site| {
            let inner = Scrambler::new(site.ipc(), site.my_pe().into());
            Ok(Broken {
                inner,
                heap: site.heap(),
                defect: env::var("DEFECT")?,
                unsent: Mutex::default(),
            })
        })
    })
}
