//! What a ring carries, and how it is packed.

use crate::transport::{Amo, AmoOp, Word};

/// What a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// An atomic.
    Atomic(AmoOp),
    /// A put of the request's value.
    PutWord,
    /// A put of the slot's data.
    Put,
    /// A get into the slot.
    Get,
    /// A fence.
    Fence,
    /// A quiet.
    Quiet,
}

impl Action {
    #[inline(always)]
    const fn code(self) -> u64 {
        match self {
            Self::Atomic(op) => op as u64,
            Self::PutWord => 7,
            Self::Put => 8,
            Self::Get => 9,
            Self::Fence => 10,
            Self::Quiet => 11,
        }
    }

    #[inline(always)]
    const fn of_code(code: u64) -> Self {
        match code {
            0 => Self::Atomic(AmoOp::Fetch),
            1 => Self::Atomic(AmoOp::Swap),
            2 => Self::Atomic(AmoOp::CompareSwap),
            3 => Self::Atomic(AmoOp::Add),
            4 => Self::Atomic(AmoOp::And),
            5 => Self::Atomic(AmoOp::Or),
            6 => Self::Atomic(AmoOp::Xor),
            7 => Self::PutWord,
            8 => Self::Put,
            9 => Self::Get,
            10 => Self::Fence,
            _ => Self::Quiet,
        }
    }
}

/// One operation, on at most a slot's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request {
    /// What to do.
    pub action: Action,
    /// Whether a fence comes before it.
    pub fenced: bool,
    /// Whether it is on [`ContextId::COLLECTIVES`](crate::transport::ContextId::COLLECTIVES). All
    /// other contexts count as one.
    pub collective: bool,
    /// Whether the sender waits for a reply.
    pub wants_reply: bool,
    /// The PE: less than 2^24.
    pub pe: u32,
    /// The place in its heap: less than 2^48.
    pub offset: usize,
    /// The size: less than 2^16.
    pub bytes: usize,
    /// The word to put, or the atomic's operand.
    pub value: u64,
    /// What a compare-and-swap expects.
    pub compare: u64,
}

/// A request in the low [`BITS`] of four words.
pub(super) type Packed = [u64; 4];

pub(super) const BITS: u32 = 56;
pub(super) const LOW_BITS: u64 = (1 << BITS) - 1;

impl Request {
    /// A request without flags or values.
    #[inline(always)]
    pub const fn new(action: Action, pe: u32, offset: usize, bytes: usize) -> Self {
        Self {
            action,
            fenced: false,
            collective: false,
            wants_reply: false,
            pe,
            offset,
            bytes,
            value: 0,
            compare: 0,
        }
    }

    /// A request for `amo`.
    #[inline(always)]
    pub const fn atomic(pe: u32, offset: usize, amo: Amo) -> Self {
        Self {
            value: amo.operand,
            compare: amo.compare,
            ..Self::new(Action::Atomic(amo.op), pe, offset, amo.bytes)
        }
    }

    /// The atomic of a request for `op`.
    #[inline(always)]
    pub const fn amo(&self, op: AmoOp) -> Amo {
        Amo {
            op,
            bytes: self.bytes,
            operand: self.value,
            compare: self.compare,
        }
    }

    /// The put of a request for [`Action::PutWord`].
    #[inline(always)]
    pub const fn word(&self) -> Word {
        Word {
            pe: self.pe,
            bytes: self.bytes as u32,
            offset: self.offset,
            value: self.value.to_le_bytes(),
        }
    }

    #[inline(always)]
    pub(super) const fn pack(self) -> Packed {
        let flags =
            self.fenced as u64 | (self.collective as u64) << 1 | (self.wants_reply as u64) << 2;
        let tops = self.value >> BITS | self.compare >> BITS << 8;
        [
            self.offset as u64 | self.action.code() << 48 | flags << 52,
            self.pe as u64 | (self.bytes as u64) << 24 | tops << 40,
            self.value & LOW_BITS,
            self.compare & LOW_BITS,
        ]
    }

    /// Ignores the bits above [`BITS`].
    #[inline(always)]
    pub(super) const fn unpack([place, size, value, compare]: Packed) -> Self {
        Self {
            action: Action::of_code(place >> 48 & 15),
            fenced: place >> 52 & 1 == 1,
            collective: place >> 53 & 1 == 1,
            wants_reply: place >> 54 & 1 == 1,
            pe: size as u32 & 0xff_ffff,
            offset: place as usize & ((1 << 48) - 1),
            bytes: (size >> 24) as u16 as usize,
            value: value & LOW_BITS | size >> 40 << BITS,
            compare: compare & LOW_BITS | size >> 48 << BITS,
        }
    }
}

impl From<Word> for Request {
    #[inline(always)]
    fn from(word: Word) -> Self {
        Self {
            value: u64::from_le_bytes(word.value),
            ..Self::new(Action::PutWord, word.pe, word.offset, word.bytes as usize)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_words_unpack_to_a_request_that_packs_to_the_same() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..100_000 {
            let request = Request::unpack([(); 4].map(|()| rng.u64(..)));
            assert_eq!(Request::unpack(request.pack()), request);
        }
    }

    #[test]
    fn every_field_survives_packing_at_both_extremes() {
        for (code, bits) in (0..12).flat_map(|code| (0..256_u32).map(move |bits| (code, bits))) {
            let on = |bit: u32| bits >> bit & 1 == 1;
            let field = |bit, width: u32| if on(bit) { u64::MAX >> (64 - width) } else { 0 };
            let request = Request {
                action: Action::of_code(code),
                fenced: on(0),
                collective: on(1),
                wants_reply: on(2),
                pe: field(3, 24) as u32,
                offset: field(4, 48) as usize,
                bytes: field(5, 16) as usize,
                value: field(6, 64),
                compare: field(7, 64),
            };
            assert_eq!(request.action.code(), code);
            assert!(request.pack().iter().all(|word| word >> BITS == 0));
            let tagged = request.pack().map(|word| word | !LOW_BITS);
            assert_eq!(Request::unpack(tagged), request);
        }
    }
}
