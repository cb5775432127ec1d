//! Applies one connection's requests to this PE's heap.

use std::io::{BufReader, Read, Write};
use std::os::unix::net::UnixStream;

use rushmem::transport::Amo;
use rushmem::{ConnectError, LocalHeap};

use crate::wire::{AMO_OPS, Kind, MAX_TRANSFER, Request};

/// Runs until the connection closes, or brings a request that makes no sense.
pub fn serve(mut socket: &UnixStream, heap: &LocalHeap) -> Result<(), ConnectError> {
    let (mut input, mut buffer) = (BufReader::new(socket), vec![0; MAX_TRANSFER]);
    loop {
        let mut header = [0; size_of::<Request>()];
        input.read_exact(&mut header)?;
        let request: Request =
            bytemuck::checked::try_pod_read_unaligned(&header).map_err(|_| "no such request")?;
        let Request { offset, bytes, .. } = request;
        let data = buffer.get_mut(..bytes).ok_or("too long a transfer")?;
        match request.kind {
            Kind::Put => {
                input.read_exact(data)?;
                heap.put(offset, data)?;
            }
            Kind::Get => socket.write_all(&heap.get(offset, bytes)?)?,
            Kind::Update | Kind::Fetch => {
                let amo = Amo {
                    op: *AMO_OPS
                        .get(request.amo_op as usize)
                        .ok_or("no such atomic")?,
                    bytes,
                    operand: request.operand,
                    compare: request.compare,
                };
                let old = heap.atomic(offset, amo)?;
                if request.kind == Kind::Fetch {
                    socket.write_all(&old.to_le_bytes())?;
                }
            }
            Kind::Flush => socket.write_all(&[0])?,
        }
    }
}
