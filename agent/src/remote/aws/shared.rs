//! A value that many threads need, and one asks for.

use std::sync::Mutex;
use std::time::Instant;

use crate::base::parallel::lock;
use crate::remote::net::Fault;

/// Holds when the last attempt ended, and its outcome.
pub struct Shared<T>(Mutex<Option<(Instant, Result<T, Fault>)>>);

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Shared<T> {
    /// The value, if it is still good, or else what one `attempt` gives.
    /// Threads that arrive during an attempt share its outcome, so that they do not time out one after another.
    pub fn get(&self, is_good: impl Fn(&T) -> bool, attempt: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        let arrived = Instant::now();
        let mut last = lock(&self.0);
        if let Some((ended, outcome)) = &*last
            && (*ended > arrived || outcome.as_ref().is_ok_and(is_good))
        {
            return outcome.clone();
        }
        let outcome = attempt();
        *last = Some((Instant::now(), outcome.clone()));
        outcome
    }

    pub fn known(&self) -> Option<T> {
        let last = lock(&self.0);
        let (_, outcome) = last.as_ref()?;
        outcome.clone().ok()
    }

    pub fn forget_if(&self, is_stale: impl Fn(&T) -> bool) {
        lock(&self.0).take_if(|(_, outcome)| outcome.as_ref().is_ok_and(is_stale));
    }
}
