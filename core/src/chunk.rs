//! Sixteen bytes: the most that a thread moves in one access.

/// What one access moves.
#[derive(Clone, Copy)]
#[repr(C, align(16))]
pub struct Chunk(pub(crate) [u32; 4]);

pub(crate) const CHUNK: usize = size_of::<Chunk>();

impl From<u128> for Chunk {
    #[inline(always)]
    fn from(bits: u128) -> Self {
        Self(bytemuck::cast(bits))
    }
}

impl From<Chunk> for u128 {
    #[inline(always)]
    fn from(chunk: Chunk) -> Self {
        bytemuck::cast(chunk.0)
    }
}

const _: () = assert!(
    cfg!(target_endian = "little"),
    "words hold their first byte lowest"
);

impl Chunk {
    pub(crate) const ZERO: Self = Self([0; 4]);

    /// Reads 1 to 16 bytes at any alignment, and pads them with zeros.
    ///
    /// # Safety
    /// They are mapped.
    #[inline(always)]
    pub(crate) unsafe fn read(address: usize, bytes: usize) -> Self {
        // SAFETY: the caller's promise, and every access is aligned.
        unsafe {
            match bytes {
                CHUNK if address.is_multiple_of(CHUNK) => (address as *const u128).read(),
                8 if address.is_multiple_of(8) => (address as *const u64).read().into(),
                4 if address.is_multiple_of(4) => (address as *const u32).read().into(),
                _ => read_pieces(address, bytes),
            }
            .into()
        }
    }

    /// Writes the first 1 to 16 bytes at any alignment.
    ///
    /// # Safety
    /// They are mapped.
    #[inline(always)]
    pub(crate) unsafe fn write(self, address: usize, bytes: usize) {
        // SAFETY: the caller's promise, and every access is aligned.
        unsafe {
            match bytes {
                CHUNK if address.is_multiple_of(CHUNK) => (address as *mut u128).write(self.into()),
                8 if address.is_multiple_of(8) => {
                    (address as *mut u64).write(u128::from(self) as u64)
                }
                4 if address.is_multiple_of(4) => (address as *mut u32).write(self.0[0]),
                _ => write_pieces(address, bytes, self.into()),
            }
        }
    }
}

#[inline(never)]
unsafe fn read_pieces(address: usize, bytes: usize) -> u128 {
    if bytes == CHUNK && address.is_multiple_of(4) {
        // SAFETY: the caller's bytes. These loads are in flight at once, unlike the loop's.
        return bytemuck::cast(unsafe { (address as *const [u32; 4]).read() });
    }
    let (width, mut bits, mut at) = (widest(address, bytes), 0, address + bytes);
    while at > address {
        at -= width;
        // SAFETY: an aligned piece of the caller's bytes.
        bits = unsafe {
            match width {
                1 => bits << 8 | u128::from((at as *const u8).read()),
                2 => bits << 16 | u128::from((at as *const u16).read()),
                4 => bits << 32 | u128::from((at as *const u32).read()),
                _ => bits << 64 | u128::from((at as *const u64).read()),
            }
        };
    }
    bits
}

#[inline(never)]
unsafe fn write_pieces(address: usize, bytes: usize, mut bits: u128) {
    let (width, mut at) = (widest(address, bytes), address);
    while at < address + bytes {
        // SAFETY: an aligned piece of the caller's bytes.
        unsafe {
            match width {
                1 => (at as *mut u8).write(bits as u8),
                2 => (at as *mut u16).write(bits as u16),
                4 => (at as *mut u32).write(bits as u32),
                _ => (at as *mut u64).write(bits as u64),
            }
        }
        (bits, at) = (bits >> (width * 8), at + width);
    }
}

/// The widest access, up to 8 bytes, that divides both.
#[inline(always)]
fn widest(address: usize, bytes: usize) -> usize {
    1 << (address | bytes | 8).trailing_zeros()
}
