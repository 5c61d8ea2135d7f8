//! The one HTTP and TLS stack, and the one retry policy. Everything blocks, and may be called from any thread.

mod cancel;
mod client;
mod fault;
mod probe;
mod proxy;
mod retry;
mod tls;

pub use cancel::Cancel;
pub use client::{Http, Patience, header, read_whole};
pub use fault::Fault;
pub use probe::Probe;
pub use proxy::proxy_environment;
pub use retry::Deadline;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// What these locks guard is whole after every statement, so a thread's panic spoils nothing.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
