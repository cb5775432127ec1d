//! A transport that is as unhelpful as the contract allows.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rushmem_core::BackendError;
use rushmem_core::transport::{
    self, Amo, Completion, ContextId, Limits, Pending, Reply, Target, Transport,
};

/// Small, and no power of two.
const MAX_TRANSFER: usize = 56;

/// The most operations that are held back.
const BACKLOG: usize = 24;

/// How often the operations of a PE that makes no call are let go.
const TICK: Duration = Duration::from_millis(2);

/// How long an operation that has overtaken others is left for its target to see, now and then. A
/// target that shares a core with the sender gets no other chance.
const LEAD: Duration = Duration::from_micros(50);

/// Enough for a target on a busy machine, where a program may make its mistake only once.
const LONG_LEAD: Duration = Duration::from_millis(10);

type Done = Result<(), BackendError>;

/// Wraps a transport so that missing fences and quiets show, which shared memory alone would hide.
///
/// It hides the window, takes only tiny messages, and holds operations back and delivers them in a
/// random order, as far as no fence forbids it. It uses a non-blocking operation's buffer only
/// then. The order follows from the seed, and from when a timer lets an idle PE's operations go.
pub struct Scrambler<T> {
    backlog: Arc<Mutex<Backlog<T>>>,
    max_transfer: usize,
}

struct Backlog<T> {
    inner: T,
    rng: Rng,
    /// In the order of issue.
    held: Vec<Held>,
    /// Counts the operations issued.
    issued: u64,
    failure: Option<BackendError>,
    manner: Manner,
}

enum Manner {
    /// Every order is as likely.
    Even,
    /// The newest operation mostly goes first. A few get a long lead, and later ones a short one now
    /// and then.
    Perverse { long_leads: u8, next_lead: Instant },
}

struct Held {
    number: u64,
    target: Target,
    work: Work,
    /// Operations from this number on must wait for this one: a fence came between.
    blocks_from: u64,
}

enum Work {
    Put(Vec<u8>),
    PutFrom(*const u8, usize),
    Get(*mut u8, usize),
    Atomic(Amo, Option<Reply>),
}

// SAFETY: the caller lent the buffers to the transport, for any thread, until they are complete.
unsafe impl Send for Work {}

impl<T: Transport + 'static> Scrambler<T> {
    /// Give each PE another seed.
    pub fn new(inner: T, seed: u64) -> Self {
        Self::start(inner, seed, MAX_TRANSFER, Manner::Even)
    }

    /// For whole programs, which must not crawl, and may make a mistake only once.
    pub(crate) fn brisk(inner: T, seed: u64) -> Self {
        Self::start(
            inner,
            seed,
            usize::MAX,
            Manner::Perverse {
                long_leads: 4,
                next_lead: Instant::now(),
            },
        )
    }

    fn start(inner: T, seed: u64, max_transfer: usize, manner: Manner) -> Self {
        let max_transfer = max_transfer.min(inner.limits().max_transfer);
        let backlog = Backlog {
            inner,
            rng: Rng::with_seed(seed),
            held: Vec::new(),
            issued: 0,
            failure: None,
            manner,
        };
        let backlog = Arc::new(Mutex::new(backlog));
        let weak = Arc::downgrade(&backlog);
        let timer = thread::Builder::new().name("rushmem delay".into());
        timer
            .spawn(move || tick(&weak))
            .expect("a thread can start");
        Self {
            backlog,
            max_transfer,
        }
    }
}

/// Delivers whatever has been held for a whole tick.
fn tick<T: Transport>(backlog: &Weak<Mutex<Backlog<T>>>) -> Option<()> {
    let mut issued = 0;
    loop {
        thread::sleep(TICK);
        let backlog = backlog.upgrade()?;
        let mut backlog = backlog.lock().ok()?;
        if let Err(error) = backlog.deliver_all(|held| held.number < issued) {
            backlog.failure = Some(error);
        }
        issued = backlog.issued;
    }
}

impl<T: Transport> Scrambler<T> {
    fn lock(&self) -> Result<MutexGuard<'_, Backlog<T>>, BackendError> {
        let mut backlog = self.backlog.lock().unwrap_or_else(PoisonError::into_inner);
        backlog.failure.take().map_or(Ok(backlog), Err)
    }

    /// Holds `work` back, or with `OnReturn` does it ahead of all that it may overtake.
    fn issue(&self, target: Target, work: Work, completion: Completion) -> Done {
        let mut backlog = self.lock()?;
        let number = backlog.issued;
        backlog.issued += 1;
        backlog.held.push(Held {
            number,
            target,
            work,
            blocks_from: u64::MAX,
        });
        if completion == Completion::OnReturn {
            backlog.deliver_all(|held| held.number == number)?;
        }
        let is_early = matches!(backlog.manner, Manner::Even) && backlog.rng.u8(..4) == 0;
        if backlog.held.len() > BACKLOG || is_early {
            backlog.deliver_any()?;
        }
        Ok(())
    }
}

impl<T: Transport> Backlog<T> {
    /// One of `count` operations, which are in the order of issue.
    fn pick(&mut self, count: usize) -> Option<usize> {
        match self.manner {
            Manner::Perverse { long_leads, .. } if long_leads > 0 || self.rng.u8(..8) > 0 => {
                count.checked_sub(1)
            }
            _ => self.rng.choice(0..count),
        }
    }

    /// How long to leave an operation that has overtaken others for its target to see.
    fn lead(&mut self) -> Option<Duration> {
        match &mut self.manner {
            Manner::Even => (self.rng.u8(..16) == 0).then_some(LEAD),
            Manner::Perverse {
                long_leads: left @ 1..,
                ..
            } => {
                *left -= 1;
                Some(LONG_LEAD)
            }
            Manner::Perverse { next_lead, .. } => (Instant::now() >= *next_lead).then(|| {
                *next_lead = Instant::now() + 20 * LEAD;
                LEAD
            }),
        }
    }

    fn deliver_any(&mut self) -> Done {
        let chosen = self.pick(self.held.len());
        chosen.map_or(Ok(()), |index| self.deliver(index))
    }

    fn deliver_all(&mut self, is_due: impl Fn(&Held) -> bool) -> Done {
        loop {
            let due: Vec<usize> = (0..self.held.len())
                .filter(|&index| is_due(&self.held[index]))
                .collect();
            let Some(index) = self.pick(due.len()) else {
                return Ok(());
            };
            self.deliver(due[index])?;
        }
    }

    /// Delivers the operation, or one that a fence has put before it. A fence orders no get.
    fn deliver(&mut self, index: usize) -> Done {
        let chosen = &self.held[index];
        let blocks = |held: &Held| {
            Pending::Peer(chosen.target.context, chosen.target.pe).includes(held.target)
                && held.blocks_from <= chosen.number
        };
        let blocker = self.held[..index].iter().rposition(blocks);
        if let Some(blocker) = blocker.filter(|_| !matches!(chosen.work, Work::Get(..))) {
            return self.deliver(blocker);
        }
        let may_be_flag = matches!(&chosen.work, Work::Atomic(..))
            || matches!(&chosen.work, Work::Put(data) if data.len() <= 8);
        let lead = (may_be_flag && index > 0).then(|| self.lead()).flatten();
        let (Held { target, work, .. }, now) = (self.held.remove(index), Completion::OnReturn);
        // SAFETY: the operation is not complete yet, so its buffer is still lent.
        unsafe {
            match work {
                Work::Put(data) => self.inner.put(target, data.as_ptr(), data.len(), now),
                Work::PutFrom(source, bytes) => self.inner.put(target, source, bytes, now),
                Work::Get(dest, bytes) => self.inner.get(target, dest, bytes, now),
                Work::Atomic(amo, reply) => self.inner.atomic(target, amo, reply),
            }
        }?;
        self.inner.quiet(Pending::Context(target.context))?;
        if let Some(lead) = lead {
            thread::sleep(lead);
        }
        Ok(())
    }
}

fn within_limit(bytes: usize, limit: usize) -> Done {
    match (1..=limit).contains(&bytes) {
        true => Ok(()),
        false => Err(BackendError::new(format_args!(
            "a transfer of {bytes} bytes is outside the limits"
        ))),
    }
}

// SAFETY: every held operation is delivered by the quiet that completes it.
unsafe impl<T: Transport> Transport for Scrambler<T> {
    fn limits(&self) -> Limits {
        Limits::new(self.max_transfer)
    }

    unsafe fn put(
        &self,
        target: Target,
        source: *const u8,
        bytes: usize,
        completion: Completion,
    ) -> Done {
        within_limit(bytes, self.max_transfer)?;
        let work = match completion {
            Completion::OnQuiet => Work::PutFrom(source, bytes),
            Completion::OnReturn => {
                let mut data = vec![0; bytes];
                // SAFETY: the source is readable until the call returns.
                unsafe { transport::copy(data.as_mut_ptr(), source, bytes) };
                Work::Put(data)
            }
        };
        self.issue(target, work, Completion::OnQuiet)
    }

    unsafe fn get(
        &self,
        target: Target,
        dest: *mut u8,
        bytes: usize,
        completion: Completion,
    ) -> Done {
        within_limit(bytes, self.max_transfer)?;
        self.issue(target, Work::Get(dest, bytes), completion)
    }

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Done {
        let completion = reply.map_or(Completion::OnQuiet, |reply| reply.completion);
        self.issue(target, Work::Atomic(amo, reply), completion)
    }

    fn quiet(&self, pending: Pending) -> Done {
        self.lock()?
            .deliver_all(|held| pending.includes(held.target))
    }

    fn fence(&self, context: ContextId) -> Done {
        let mut backlog = self.lock()?;
        let next = backlog.issued;
        for held in backlog
            .held
            .iter_mut()
            .filter(|held| held.target.context == context)
        {
            if !matches!(held.work, Work::Get(..)) {
                held.blocks_from = held.blocks_from.min(next);
            }
        }
        Ok(())
    }

    fn progress(&self) -> Done {
        let mut backlog = self.lock()?;
        backlog.inner.progress()?;
        backlog.deliver_any()
    }
}
