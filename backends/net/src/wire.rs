//! The format of messages.
//!
//! A message is 8-byte words in the machine's byte order, as the heaps' data is. Two words of
//! header give its kind, sender and number. Requests follow as records, whose first word holds a
//! tag in its low byte and an offset in the rest:
//!
//! | Record | Further words | In the answer |
//! |---|---|---|
//! | word | the value | |
//! | put | the size, the data | |
//! | get | the size | the data |
//! | atomic | the operand, and what a compare-and-swap expects | the old value, if it fetches |
//! | fence | | |
//! | region, always alone | | its start, its end, the key's size, the key |

use rushmem_core::transport::{Amo, AmoOp};

pub(crate) const HEADER_WORDS: usize = 2;

/// The most words in a record, apart from a put's data.
pub(crate) const RECORD_WORDS: usize = 3;

/// A word's tag is its size.
const PUT: u8 = 16;
const GET: u8 = 17;
const FENCE: u8 = 18;
const REGION: u8 = 19;
/// The low bits of an atomic's tag are an index into `AMO_OPS`.
const ATOMIC: u8 = 0x80;
const WIDE: u8 = 0x40;
const FETCHES: u8 = 0x20;

pub(crate) const AMO_OPS: [AmoOp; 7] = [
    AmoOp::Fetch,
    AmoOp::Swap,
    AmoOp::CompareSwap,
    AmoOp::Add,
    AmoOp::And,
    AmoOp::Or,
    AmoOp::Xor,
];

pub(crate) type Words<'a> = &'a [[u8; 8]];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Kind {
    /// Records, applied in the order of the messages' numbers.
    Requests = u32::from_le_bytes(*b"rshR"),
    /// The same, and the sender wants an answer. Without records it is a ping.
    Question = u32::from_le_bytes(*b"rshQ"),
    /// Says that the question of this number and all before it are complete.
    Answer = u32::from_le_bytes(*b"rshA"),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) kind: Kind,
    pub(crate) sender: u32,
    pub(crate) number: u64,
}

impl Header {
    pub(crate) fn encode(self) -> [u64; HEADER_WORDS] {
        [self.kind as u64 | u64::from(self.sender) << 32, self.number]
    }

    /// Also returns the rest of the message.
    pub(crate) fn decode(message: &[u8]) -> Option<(Self, &[u8])> {
        let (first, rest) = message.split_first_chunk()?;
        let (number, body) = rest.split_first_chunk()?;
        let first = u64::from_ne_bytes(*first);
        let kinds = [Kind::Requests, Kind::Question, Kind::Answer];
        let header = Self {
            kind: kinds
                .into_iter()
                .find(|&kind| kind as u32 == first as u32)?,
            sender: (first >> 32) as u32,
            number: u64::from_ne_bytes(*number),
        };
        Some((header, body))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request<'a> {
    Word { bytes: u8, value: [u8; 8] },
    Put(&'a [u8]),
    Get { bytes: usize },
    Atomic { amo: Amo, fetches: bool },
    Fence,
    Region,
}

impl<'a> Request<'a> {
    #[inline(always)]
    pub(crate) fn encode(self, offset: usize, message: &mut Vec<u64>) {
        let head = |tag: u8| (offset as u64) << 8 | u64::from(tag);
        match self {
            Self::Word { bytes, value } => message.extend([head(bytes), u64::from_ne_bytes(value)]),
            Self::Put(data) => {
                message.extend([head(PUT), data.len() as u64]);
                append_bytes(message, data);
            }
            Self::Get { bytes } => message.extend([head(GET), bytes as u64]),
            Self::Atomic { amo, fetches } => {
                let width = if amo.bytes == 8 { WIDE } else { 0 };
                let tag = ATOMIC | width | if fetches { FETCHES } else { 0 } | amo.op as u8;
                message.extend([head(tag), amo.operand]);
                if amo.op == AmoOp::CompareSwap {
                    message.push(amo.compare);
                }
            }
            Self::Fence => message.push(head(FENCE)),
            Self::Region => message.push(head(REGION)),
        }
    }

    /// Takes a record and its offset off the front, or returns `None` if it is malformed.
    #[inline(always)]
    pub(crate) fn decode(words: &mut Words<'a>) -> Option<(usize, Self)> {
        let head = take(words)?;
        let request = match head as u8 {
            bytes @ (1 | 2 | 4 | 8) => Self::Word {
                bytes,
                value: take(words)?.to_ne_bytes(),
            },
            PUT => {
                let bytes = take(words)? as usize;
                Self::Put(take_bytes(words, bytes)?)
            }
            GET => Self::Get {
                bytes: take(words)? as usize,
            },
            FENCE => Self::Fence,
            REGION => Self::Region,
            tag if tag & ATOMIC != 0 => {
                let op = *AMO_OPS.get(usize::from(tag & !(ATOMIC | WIDE | FETCHES)))?;
                let compares = op == AmoOp::CompareSwap;
                let amo = Amo {
                    op,
                    bytes: if tag & WIDE != 0 { 8 } else { 4 },
                    operand: take(words)?,
                    compare: if compares { take(words)? } else { 0 },
                };
                if amo.bytes == 4 && (amo.operand | amo.compare) >> 32 != 0 {
                    return None;
                }
                let fetches = tag & FETCHES != 0;
                Self::Atomic { amo, fetches }
            }
            _ => return None,
        };
        Some(((head >> 8) as usize, request))
    }

    /// At least the words that the record takes.
    #[inline(always)]
    pub(crate) fn most_words(self) -> usize {
        match self {
            Self::Put(data) => RECORD_WORDS + data.len().div_ceil(8),
            _ => RECORD_WORDS,
        }
    }

    /// The bytes that it fetches, which take whole words of the answer.
    #[inline(always)]
    pub(crate) fn fetched_bytes(self) -> usize {
        match self {
            Self::Get { bytes } => bytes,
            Self::Atomic { amo, fetches: true } => amo.bytes,
            _ => 0,
        }
    }
}

/// A range of a heap, and its key. It has none if it could not be registered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RegionAnswer<'a> {
    pub(crate) start: usize,
    pub(crate) end: usize,
    pub(crate) key: &'a [u8],
}

impl<'a> RegionAnswer<'a> {
    pub(crate) fn encode(self, message: &mut Vec<u64>) {
        message.extend([self.start, self.end, self.key.len()].map(|word| word as u64));
        append_bytes(message, self.key);
    }

    pub(crate) fn decode(words: &mut Words<'a>) -> Option<Self> {
        let (start, end) = (take(words)? as usize, take(words)? as usize);
        let bytes = take(words)? as usize;
        let key = take_bytes(words, bytes)?;
        Some(Self { start, end, key })
    }
}

/// `None` if some bytes are left over.
pub(crate) fn words_of(body: &[u8]) -> Option<Words<'_>> {
    let (words, rest) = body.as_chunks();
    rest.is_empty().then_some(words)
}

#[inline(always)]
fn take(words: &mut Words) -> Option<u64> {
    words.split_off_first().copied().map(u64::from_ne_bytes)
}

#[inline(always)]
pub(crate) fn take_bytes<'a>(words: &mut Words<'a>, bytes: usize) -> Option<&'a [u8]> {
    Some(&words.split_off(..bytes.div_ceil(8))?.as_flattened()[..bytes])
}

#[inline]
fn append_bytes(message: &mut Vec<u64>, data: &[u8]) {
    let (whole, rest) = data.as_chunks();
    message.extend(whole.iter().map(|word| u64::from_ne_bytes(*word)));
    if !rest.is_empty() {
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        message.push(u64::from_ne_bytes(last));
    }
}
