//! Applies one connection's requests to this PE's heap.

use std::io::{self, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{Ordering, fence};

use rushmem::LocalHeap;
use rushmem::transport::{Amo, copy};

use crate::wire::{AMO_OPS, Kind, MAX_TRANSFER, Request};

/// Runs until the connection closes, or brings a request that makes no sense.
pub fn serve(mut socket: &UnixStream, heap: &LocalHeap) -> io::Result<()> {
    let (mut input, mut buffer) = (BufReader::new(socket), vec![0; MAX_TRANSFER]);
    let nonsense = || io::Error::from(io::ErrorKind::InvalidData);
    loop {
        let mut header = [0; size_of::<Request>()];
        input.read_exact(&mut header)?;
        let request: Request =
            bytemuck::checked::try_pod_read_unaligned(&header).map_err(|_| nonsense())?;
        let Request {
            kind,
            offset,
            bytes,
            operand,
            compare,
            ..
        } = request;
        let place = heap.locate(offset, bytes).ok_or_else(nonsense)?;
        let data = buffer.get_mut(..bytes).ok_or_else(nonsense)?;
        // Makes the order of the requests the order that this PE's threads see.
        fence(Ordering::SeqCst);
        match kind {
            Kind::Put => {
                input.read_exact(data)?;
                // SAFETY: `place` and `data` both have `bytes` bytes.
                unsafe { copy(place, data.as_ptr(), bytes) };
            }
            Kind::Get => {
                // SAFETY: as above.
                unsafe { copy(data.as_mut_ptr(), place, bytes) };
                socket.write_all(data)?;
            }
            Kind::Update | Kind::Fetch => {
                let is_cell = matches!(bytes, 4 | 8) && offset.is_multiple_of(bytes);
                let op = *AMO_OPS
                    .get(request.amo_op as usize)
                    .filter(|_| is_cell)
                    .ok_or_else(nonsense)?;
                // SAFETY: an aligned cell of the heap.
                let old = unsafe {
                    Amo {
                        op,
                        bytes,
                        operand,
                        compare,
                    }
                    .apply(place)
                };
                if kind == Kind::Fetch {
                    socket.write_all(&old.to_le_bytes())?;
                }
            }
            Kind::Flush => socket.write_all(&[0])?,
        }
    }
}
