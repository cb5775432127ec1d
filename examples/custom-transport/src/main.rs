//! A transport over Unix sockets, and the conformance suite on it.
//!
//! Each PE has a connection to every PE, itself included, and a thread at the far end applies the
//! requests to that PE's heap in order.

mod server;
mod sockets;
mod wire;

fn main() -> std::process::ExitCode {
    rushmem_conformance::main(|config| {
        config.custom_transport("sockets", sockets::Sockets::connect)
    })
}
