//! What the agent is waiting for at this moment, so that a slow boot can say so from another thread.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::parallel::lock;

static NEXT_ID: AtomicU64 = AtomicU64::new(0);
/// The oldest first.
static ALL: Mutex<Vec<OngoingWait>> = Mutex::new(Vec::new());

struct OngoingWait {
    id: u64,
    began: Instant,
    allowed: Duration,
    hook: Option<String>,
    error: Option<String>,
}

/// One wait. It is on the list until it is dropped.
pub struct Waiting(u64);

/// All waits together.
#[derive(Default)]
pub struct Waits {
    pub hook: Option<String>,
    /// Why the last attempt failed, in the oldest wait that has had a failure.
    pub error: Option<String>,
    /// The time until the last wait gives up.
    pub left: Option<Duration>,
}

impl Waiting {
    pub fn for_at_most(allowed: Duration) -> Self {
        Self::begin(allowed, None)
    }

    pub fn for_hook(name: &str, allowed: Duration) -> Self {
        Self::begin(allowed, Some(name.into()))
    }

    fn begin(allowed: Duration, hook: Option<String>) -> Self {
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        lock(&ALL).push(OngoingWait { id, began: Instant::now(), allowed, hook, error: None });
        Self(id)
    }

    pub fn note(&self, error: impl ToString) {
        if let Some(wait) = lock(&ALL).iter_mut().find(|wait| wait.id == self.0) {
            wait.error = Some(error.to_string()).filter(|error| !error.is_empty());
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        lock(&ALL).retain(|wait| wait.id != self.0);
    }
}

impl Waits {
    pub fn now() -> Self {
        let all = lock(&ALL);
        Self {
            hook: all.iter().find_map(|wait| wait.hook.clone()),
            error: all.iter().find_map(|wait| wait.error.clone()),
            left: all.iter().map(|wait| wait.allowed.saturating_sub(wait.began.elapsed())).max(),
        }
    }
}
