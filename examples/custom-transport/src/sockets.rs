//! The sending side.

use std::fs::Permissions;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Mutex;
use std::thread;

use rushmem::transport::{
    Amo, Completion, ContextId, Limits, Pending, Reply, Target, Transport, copy,
};
use rushmem::{BackendError, ConnectError, Site};

use crate::server::serve;
use crate::wire::{AMO_OPS, Kind, MAX_TRANSFER, Request};

type Done = Result<(), BackendError>;

/// A connection to each PE, which all contexts share.
pub struct Sockets(Vec<Mutex<Connection>>);

struct Connection {
    socket: UnixStream,
    /// Whether a request has been sent since the last answer.
    in_flight: bool,
}

impl Sockets {
    pub fn connect(site: &Site) -> Result<Self, ConnectError> {
        let private = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let path = private.path().join("socket");
        let listener = UnixListener::bind(&path)?;
        let mut connections = Vec::new();
        for path in site.gather(&path)? {
            connections.push(Mutex::new(Connection {
                socket: UnixStream::connect(path)?,
                in_flight: false,
            }));
        }
        for socket in listener.incoming().take(connections.len()) {
            let (socket, heap) = (socket?, site.heap());
            thread::spawn(move || serve(&socket, &heap));
        }
        Ok(Self(connections))
    }

    /// Sends a request with its `data`, and waits for `answer` to be filled.
    fn ask(&self, pe: u32, request: Request, data: &[u8], answer: &mut [u8]) -> Done {
        let mut connection = self.0[pe as usize].lock().map_err(BackendError::new)?;
        if request.kind == Kind::Flush && !connection.in_flight {
            return Ok(());
        }
        connection.in_flight = answer.is_empty();
        let socket = &mut connection.socket;
        let done = socket
            .write_all(&[bytemuck::bytes_of(&request), data].concat())
            .and_then(|()| socket.read_exact(answer));
        done.map_err(|error| BackendError::new(format_args!("PE {pe}: {error}")))
    }
}

fn request(kind: Kind, target: Target, bytes: usize) -> Request {
    Request {
        kind,
        offset: target.offset,
        bytes,
        ..Request::default()
    }
}

// SAFETY: every call is done with its local buffer when it returns, which is as early as any
// `Completion` asks for, and the server touches only the bytes that a request names.
unsafe impl Transport for Sockets {
    fn limits(&self) -> Limits {
        Limits::new(MAX_TRANSFER)
    }

    unsafe fn put(&self, target: Target, source: *const u8, bytes: usize, _: Completion) -> Done {
        let mut data = vec![0; bytes];
        // SAFETY: the source is readable. It may be in the heap, so it must not become a slice.
        unsafe { copy(data.as_mut_ptr(), source, bytes) };
        self.ask(target.pe, request(Kind::Put, target, bytes), &data, &mut [])
    }

    unsafe fn get(&self, target: Target, dest: *mut u8, bytes: usize, _: Completion) -> Done {
        let mut data = vec![0; bytes];
        self.ask(target.pe, request(Kind::Get, target, bytes), &[], &mut data)?;
        // SAFETY: the destination is writable.
        unsafe { copy(dest, data.as_ptr(), bytes) };
        Ok(())
    }

    unsafe fn atomic(&self, target: Target, amo: Amo, reply: Option<Reply>) -> Done {
        let amo_op = AMO_OPS.iter().take_while(|&&op| op != amo.op).count() as u32;
        let update = Request {
            amo_op,
            operand: amo.operand,
            compare: amo.compare,
            ..request(Kind::Update, target, amo.bytes)
        };
        let Some(reply) = reply else {
            return self.ask(target.pe, update, &[], &mut []);
        };
        let mut old = [0; 8];
        self.ask(
            target.pe,
            Request {
                kind: Kind::Fetch,
                ..update
            },
            &[],
            &mut old,
        )?;
        // SAFETY: the call has not returned yet.
        unsafe { reply.deliver(amo, u64::from_le_bytes(old)) };
        Ok(())
    }

    fn quiet(&self, pending: Pending) -> Done {
        let mut pes = match pending {
            Pending::Peer(_, pe) => pe..pe + 1,
            Pending::Context(_) | Pending::All => 0..self.0.len() as u32,
        };
        pes.try_for_each(|pe| self.ask(pe, Request::default(), &[], &mut [0]))
    }

    /// A connection keeps its requests in order.
    fn fence(&self, _: ContextId) -> Done {
        Ok(())
    }
}
