//! A small HTTP/1.1 server that can misbehave on request.

mod message;
mod server;
mod tunnel;
mod wire;

pub use message::{Fault, Reply, Request};
pub use server::{Exchange, Server};
pub use tunnel::Tunnel;
pub use wire::Stream;
