//! Checks the requests that arrive, and applies them to this PE's heap.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use rushmem_core::transport::{Completion, ContextId, Pending, Reply, Target, Word};

use crate::link::{Link, bad_message};
use crate::regions::OwnRegions;
use crate::wire::{self, HEADER_WORDS, Header, Kind, Request, Words};
use crate::{Heap, Result};

const CONTEXT: ContextId = ContextId::DEFAULT;

pub(crate) struct Server {
    heap: Arc<dyn Heap>,
    regions: OwnRegions,
    /// The message's small puts.
    words: Vec<Word>,
    /// Its other records: how many small puts precede each, and which words of the message it is.
    others: Vec<(usize, Range<usize>)>,
    /// It stays here after a failure, since the applier may still write to it.
    answer: Vec<u64>,
}

impl Server {
    pub(crate) fn new(heap: Arc<dyn Heap>, regions: OwnRegions) -> Self {
        Self {
            heap,
            regions,
            words: Vec::new(),
            others: Vec::new(),
            answer: Vec::new(),
        }
    }

    /// Applies all of a message or none of it, and returns the answer if one is due.
    pub(crate) fn serve(
        &mut self,
        link: &mut Link,
        header: Header,
        body: &[u8],
    ) -> Result<Option<Vec<u64>>> {
        let asks = header.kind == Kind::Question;
        let refuse = |flaw| bad_message(header.sender, flaw);
        let records = wire::words_of(body).ok_or_else(|| refuse(malformed()))?;
        let fetched_words = self.check(link, asks, records).map_err(refuse)?;
        if asks {
            self.answer = link.new_message();
            self.answer.resize(HEADER_WORDS + fetched_words, 0);
        }
        self.apply(link, records)?;
        if !asks {
            return self.heap.applier().progress().map(|()| None);
        }
        self.heap.applier().quiet(Pending::Context(CONTEXT))?;
        link.label(&mut self.answer, Kind::Answer, header.number);
        Ok(Some(take(&mut self.answer)))
    }

    /// Sorts the records into `words` and `others`, and returns how many words they fetch.
    fn check(&mut self, link: &Link, asks: bool, records: Words) -> Result<usize, String> {
        let (pe, size) = (link.my_pe, self.heap.size());
        let within = |offset: usize, bytes: usize, alignment: usize| {
            let fits = bytes > 0 && bytes <= size && offset <= size - bytes;
            match fits && offset & (alignment - 1) == 0 {
                true => Ok(()),
                false => Err(misplaced(offset, bytes, fits, pe, size)),
            }
        };
        self.words.clear();
        self.others.clear();
        let (mut rest, mut fetched_words) = (records, 0);
        let room = link.max_words - HEADER_WORDS;
        while !rest.is_empty() {
            let start = records.len() - rest.len();
            let (offset, request) = Request::decode(&mut rest).ok_or_else(malformed)?;
            match request {
                Request::Word { bytes, value } => {
                    within(offset, bytes.into(), bytes.into())?;
                    self.words.push(Word {
                        pe,
                        bytes: bytes.into(),
                        offset,
                        value,
                    });
                    continue;
                }
                Request::Put(data) => within(offset, data.len(), 1)?,
                Request::Get { bytes } => within(offset, bytes, 1)?,
                Request::Atomic { amo, .. } => within(offset, amo.bytes, amo.bytes)?,
                Request::Fence => {}
                Request::Region if asks && records.len() == 1 => within(offset, 1, 1)?,
                Request::Region => return Err(malformed()),
            }
            fetched_words += request.fetched_bytes().div_ceil(8);
            if fetched_words > if asks { room } else { 0 } {
                return Err("requests for more than their answer can hold".into());
            }
            let end = records.len() - rest.len();
            self.others.push((self.words.len(), start..end));
        }
        Ok(fetched_words)
    }

    /// The records have passed `check`, and the answer has room for what they fetch.
    fn apply(&mut self, link: &mut Link, records: Words) -> Result {
        let applier = self.heap.applier();
        let put_words = |words: &[Word]| match words {
            [] => Ok(()),
            // SAFETY: they are within the heap.
            _ => unsafe { applier.put_words(CONTEXT, words) },
        };
        let (mut words_put, mut answered) = (0, HEADER_WORDS);
        for (words_before, range) in self.others.drain(..) {
            put_words(&self.words[words_put..words_before])?;
            words_put = words_before;
            let (offset, request) = Request::decode(&mut &records[range]).expect("it was checked");
            let target = Target {
                context: CONTEXT,
                pe: link.my_pe,
                offset,
            };
            let dest = self.answer.as_mut_ptr().wrapping_add(answered).cast();
            let completion = Completion::OnQuiet;
            answered += request.fetched_bytes().div_ceil(8);
            // SAFETY: the target is within the heap, which the engine drops after the fabric. What
            // is fetched has its aligned place in the answer, which rests until the quiet.
            unsafe {
                match request {
                    Request::Put(data) => {
                        applier.put(target, data.as_ptr(), data.len(), Completion::OnReturn)?;
                    }
                    Request::Get { bytes } => applier.get(target, dest, bytes, completion)?,
                    Request::Atomic { amo, fetches } => {
                        let reply = fetches.then_some(Reply { dest, completion });
                        applier.atomic(target, amo, reply)?;
                    }
                    Request::Fence => applier.fence(CONTEXT)?,
                    Request::Region => {
                        let region = self.regions.holding(offset, &*self.heap, &mut *link.fabric);
                        region.encode(&mut self.answer);
                    }
                    Request::Word { .. } => unreachable!("those are in `words`"),
                }
            }
        }
        put_words(&self.words[words_put..])
    }
}

#[cold]
fn malformed() -> String {
    "a malformed request".into()
}

#[cold]
fn misplaced(offset: usize, bytes: usize, fits: bool, pe: u32, size: usize) -> String {
    let request = format!("a request for {bytes} bytes at offset {offset}");
    match fits {
        true => format!("{request}, which is misaligned"),
        false => format!("{request}, outside the {size} bytes of PE {pe}'s heap"),
    }
}
