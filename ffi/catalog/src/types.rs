//! The standard's tables of types, for 64-bit Linux.

/// An element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    /// Its part of a routine's name, such as `ulong` or `64`.
    pub name: &'static str,
    /// How C spells it.
    pub c: &'static str,
    /// The type that `c` is a typedef of, or else `c`. Overloads cannot tell those apart.
    pub underlying: &'static str,
    /// The Rust type that the library works on.
    pub rust: &'static str,
}

impl Type {
    /// Whether it is only a size, as in `shmem_put64`.
    pub fn is_untyped(self) -> bool {
        self.c == "void"
    }
}

macro_rules! types {
    ($($constant:ident: $name:literal, $c:literal $(= $underlying:literal)?, $rust:literal;)*) => {$(
        #[doc = concat!("`", $c, "`, as `", $name, "`")]
        pub const $constant: Type = Type {
            name: $name,
            c: $c,
            underlying: [$($underlying,)? $c][0],
            rust: $rust,
        };
    )*};
}

types! {
    FLOAT: "float", "float", "f32";
    DOUBLE: "double", "double", "f64";
    LONG_DOUBLE: "longdouble", "long double", "LongDouble";
    CHAR: "char", "char", "c_char";
    SCHAR: "schar", "signed char", "i8";
    SHORT: "short", "short", "i16";
    INT: "int", "int", "i32";
    LONG: "long", "long", "i64";
    LONG_LONG: "longlong", "long long", "i64";
    UCHAR: "uchar", "unsigned char", "u8";
    USHORT: "ushort", "unsigned short", "u16";
    UINT: "uint", "unsigned int", "u32";
    ULONG: "ulong", "unsigned long", "u64";
    ULONG_LONG: "ulonglong", "unsigned long long", "u64";
    INT8: "int8", "int8_t" = "signed char", "i8";
    INT16: "int16", "int16_t" = "short", "i16";
    INT32: "int32", "int32_t" = "int", "i32";
    INT64: "int64", "int64_t" = "long", "i64";
    UINT8: "uint8", "uint8_t" = "unsigned char", "u8";
    UINT16: "uint16", "uint16_t" = "unsigned short", "u16";
    UINT32: "uint32", "uint32_t" = "unsigned int", "u32";
    UINT64: "uint64", "uint64_t" = "unsigned long", "u64";
    SIZE: "size", "size_t" = "unsigned long", "u64";
    PTRDIFF: "ptrdiff", "ptrdiff_t" = "long", "i64";
    COMPLEX_FLOAT: "complexf", "float _Complex", "Complex<f32>";
    COMPLEX_DOUBLE: "complexd", "double _Complex", "Complex<f64>";
    HALF: "half", "__half", "f16";
    BFLOAT16: "bfloat16", "__nv_bfloat16", "bf16";
    MEM: "mem", "void", "u8";
    BITS8: "8", "void", "u8";
    BITS16: "16", "void", "u16";
    BITS32: "32", "void", "u32";
    BITS64: "64", "void", "u64";
    BITS128: "128", "void", "u128";
}

/// Groups of types, which tables share.
pub type Table = &'static [&'static [Type]];

const REAL: &[Type] = &[FLOAT, DOUBLE, LONG_DOUBLE];
const COMPLEX: &[Type] = &[COMPLEX_FLOAT, COMPLEX_DOUBLE];
const ATOMIC_REAL: &[Type] = &[FLOAT, DOUBLE];
const SIGNED: &[Type] = &[INT, LONG, LONG_LONG];
const BITWISE: &[Type] = &[UINT, ULONG, ULONG_LONG, INT32, INT64, UINT32, UINT64];
const SMALL_SIGNED: &[Type] = &[CHAR, SCHAR, SHORT];
const SMALL_BITWISE: &[Type] = &[UCHAR, USHORT, INT8, INT16, UINT8, UINT16];
const INDICES: &[Type] = &[SIZE, PTRDIFF];

/// Transfers, collectives, and reductions that compare.
pub const RMA: Table = &[REAL, SMALL_SIGNED, SIGNED, SMALL_BITWISE, BITWISE, INDICES];
/// Transfers by element size.
pub const SIZES: Table = &[&[BITS8, BITS16, BITS32, BITS64, BITS128]];
/// Transfers and collectives of bytes.
pub const BYTES: Table = &[&[MEM]];
/// Arithmetic atomics.
pub const STANDARD_AMO: Table = &[SIGNED, BITWISE, INDICES];
/// Atomic fetch, set and swap.
pub const EXTENDED_AMO: Table = &[ATOMIC_REAL, SIGNED, BITWISE, INDICES];
/// Bitwise atomics.
pub const BITWISE_AMO: Table = &[BITWISE];
/// Waits and tests.
pub const WAIT: Table = &[&[SHORT, USHORT], SIGNED, BITWISE, INDICES];
/// Bitwise reductions.
pub const BITWISE_REDUCE: Table = &[SMALL_BITWISE, BITWISE, &[SIZE]];
/// Sums, products and scans.
pub const ARITHMETIC_REDUCE: Table = &[
    REAL,
    SMALL_SIGNED,
    SIGNED,
    SMALL_BITWISE,
    BITWISE,
    INDICES,
    COMPLEX,
];

/// What NVSHMEM adds to transfers, collectives and the reductions of numbers.
pub const HALVES: Table = &[&[HALF, BFLOAT16]];

/// The old waits, and bitwise reductions on active sets.
pub const OLD_INTEGER: Table = &[&[SHORT], SIGNED];
/// Reductions on active sets that compare.
pub const OLD_ORDERED: Table = &[&[SHORT], SIGNED, REAL];
/// Sums and products on active sets.
pub const OLD_ARITHMETIC: Table = &[&[SHORT], SIGNED, REAL, COMPLEX];
/// Collectives on active sets.
pub const OLD_SIZES: Table = &[&[BITS32, BITS64]];
