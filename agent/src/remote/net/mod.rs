//! The one HTTP and TLS stack, and the one retry policy. Everything blocks, and may be called from any thread.

mod client;
mod fault;
mod probe;
mod proxy;
mod retry;
mod tls;
mod trust;

pub use client::{Http, Timeouts, date_of, header, look_up, read_whole};
pub use fault::Fault;
pub use probe::Probe;
pub use retry::Deadline;
pub use trust::{pinned_certificates, to_pem, validity};
