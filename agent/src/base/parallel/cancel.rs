//! Lets one failure end the waits of the threads that work beside it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::base::error::{Cause, Error};

#[derive(Debug, thiserror::Error)]
#[error("stopped, because something else failed")]
pub struct Cancelled;

impl From<Cancelled> for Error {
    fn from(cancelled: Cancelled) -> Self {
        Self::Failed(Cause::Cancelled, cancelled.to_string())
    }
}

thread_local! {
    static CURRENT: RefCell<Cancel> = RefCell::default();
}

/// A flag for each group of work that the thread is part of, the innermost last.
#[derive(Clone, Default)]
pub struct Cancel(Vec<Arc<AtomicBool>>);

impl Cancel {
    /// A new group, inside those of the calling thread.
    pub fn group() -> Self {
        let mut group = CURRENT.with_borrow(Self::clone);
        group.0.push(Arc::default());
        group
    }

    /// Does `work` as a member of the group.
    pub fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(self.clone());
        let result = work();
        CURRENT.set(outer);
        result
    }

    pub fn cancel(&self) {
        if let Some(flag) = self.0.last() {
            flag.store(true, Ordering::Relaxed);
        }
    }

    /// Fails if a group of the calling thread has been cancelled.
    pub fn check() -> Result<(), Cancelled> {
        let is_cancelled = CURRENT.with_borrow(|current| current.0.iter().any(|flag| flag.load(Ordering::Relaxed)));
        if is_cancelled { Err(Cancelled) } else { Ok(()) }
    }

    pub fn sleep(time: Duration) -> Result<(), Cancelled> {
        let started = Instant::now();
        while let Some(left) = time.checked_sub(started.elapsed()) {
            Self::check()?;
            std::thread::sleep(left.min(Duration::from_millis(50)));
        }
        Ok(())
    }
}
