//! Waits for a condition.

use std::thread;
use std::time::{Duration, Instant};

use crate::base::error::Result;
use crate::base::waiting::Waiting;
use crate::config::spec::Timeout;

/// `Err` is what is still being waited for.
pub type Check = Result<(), String>;

/// Checks until it passes, or gives the last reason at the deadline. An `Error` from `check` ends it at once.
///
/// The pause grows with the wait, so that it adds little to a boot and a fleet does not hammer a server that is down.
pub fn until(timeout: Timeout, mut check: impl FnMut() -> Result<Check>) -> Result<Check> {
    let started = Instant::now();
    let waiting = Waiting::for_at_most(timeout.0);
    loop {
        let outcome = check()?;
        if let Err(why) = &outcome {
            waiting.note(why);
        }
        let waited = started.elapsed();
        if outcome.is_ok() || waited >= timeout.0 {
            return Ok(outcome);
        }
        thread::sleep((waited / 300).clamp(Duration::from_millis(20), Duration::from_secs(1)));
    }
}

/// Lets something costly be done only now and then.
pub struct Every {
    interval: Duration,
    last: Instant,
}

impl Every {
    pub fn new(interval: Duration) -> Self {
        Self { interval, last: Instant::now() }
    }

    pub fn is_due(&mut self) -> bool {
        let is_due = self.last.elapsed() >= self.interval;
        if is_due {
            self.last = Instant::now();
        }
        is_due
    }
}
