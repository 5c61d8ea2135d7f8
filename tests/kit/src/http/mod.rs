//! A small HTTP/1.1 server that can misbehave on request.

mod message;
mod server;
mod wire;

pub use message::{Fault, Reply, Request};
pub use server::{Exchange, Server};
pub use wire::Stream;
