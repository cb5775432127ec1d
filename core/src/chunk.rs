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
            if bytes == CHUNK && address.is_multiple_of(CHUNK) {
                return (address as *const Self).read();
            }
            let (width, mut bits, mut done) = (widest(address, bytes), 0, 0);
            while done < bytes {
                let piece = match width {
                    1 => ((address + done) as *const u8).read().into(),
                    2 => ((address + done) as *const u16).read().into(),
                    4 => ((address + done) as *const u32).read().into(),
                    _ => ((address + done) as *const u64).read(),
                };
                bits |= u128::from(piece) << (done * 8);
                done += width;
            }
            bits.into()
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
            if bytes == CHUNK && address.is_multiple_of(CHUNK) {
                return (address as *mut Self).write(self);
            }
            let (width, mut done) = (widest(address, bytes), 0);
            while done < bytes {
                let piece = (u128::from(self) >> (done * 8)) as u64;
                match width {
                    1 => ((address + done) as *mut u8).write(piece as u8),
                    2 => ((address + done) as *mut u16).write(piece as u16),
                    4 => ((address + done) as *mut u32).write(piece as u32),
                    _ => ((address + done) as *mut u64).write(piece),
                }
                done += width;
            }
        }
    }
}

/// The widest access, up to 8 bytes, that divides both.
#[inline(always)]
fn widest(address: usize, bytes: usize) -> usize {
    1 << (address | bytes | 8).trailing_zeros()
}
