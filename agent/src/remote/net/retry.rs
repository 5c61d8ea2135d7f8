//! The one retry policy: growing pauses with jitter, until a deadline.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

use super::fault::{Fault, Remedy};
use crate::base::parallel::Cancel;
use crate::base::waiting::Waiting;

/// Jitter makes each pause up to twice as long.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(4);
/// One request can need a new token, a new region and a new clock, but not without end.
const CORRECTIONS: u32 = 4;

/// The end of the time that one source or call may take, retries included.
#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    started: Instant,
    allowed: Duration,
    /// Only a fault that has been corrected gets another attempt.
    is_single: bool,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { started: Instant::now(), allowed, is_single: false }
    }

    pub fn for_one_attempt(allowed: Duration) -> Self {
        Self { is_single: true, ..Self::after(allowed) }
    }

    pub fn left(self) -> Duration {
        self.allowed.saturating_sub(self.started.elapsed())
    }

    /// As `retry`. `what` also starts the error, as in `cannot fetch URL`.
    pub fn persist<T>(
        self,
        what: &str,
        mut attempt: impl FnMut(Self) -> Result<T, Fault>,
    ) -> crate::base::error::Result<T> {
        Ok(self.retry(what, || attempt(self)).map_err(|fault| fault.during(what))?)
    }

    /// Repeats `attempt` while its faults may pass. `what` names the work in the log.
    pub fn retry<T>(self, what: &str, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        let mut attempts = 0;
        let mut streak = Streak::new();
        let mut previous: Option<Fault> = None;
        let mut waiting = None;
        loop {
            attempts += 1;
            let fault = match attempt() {
                Ok(value) => return Ok(value),
                Err(fault) if fault.code == Fault::OUT_OF_TIME => previous.take().unwrap_or(fault),
                Err(fault) => fault,
            };
            if fault.remedy == Remedy::None || (self.is_single && fault.remedy != Remedy::Corrected) {
                return Err(Fault { remedy: Remedy::None, ..fault });
            }
            let spent = self.started.elapsed();
            let pause = streak.pause_after(&fault, spent).filter(|pause| *pause < self.left());
            let Some(pause) = pause else {
                let message = format!("{fault} (gave up at attempt {attempts}, after {:.1}s)", spent.as_secs_f32());
                return Err(Fault { message, remedy: Remedy::None, ..fault });
            };
            if pause.is_zero() {
                continue;
            }
            waiting.get_or_insert_with(|| Waiting::for_at_most(self.left())).note(format!("{what}: {fault}"));
            let waited = Cancel::check().and_then(|()| {
                tracing::warn!("{what}: {fault}; trying again in {}ms", pause.as_millis());
                Cancel::sleep(pause)
            });
            match waited {
                Ok(()) => previous = Some(fault),
                // Another thread's failure has cancelled the wait. This fault is likely real too, so it is reported.
                Err(_) if fault.is_permanent() => return Err(Fault { remedy: Remedy::None, ..fault }),
                Err(cancelled) => return Err(cancelled.into()),
            }
        }
    }
}

/// The faults since the work last made progress.
struct Streak {
    pauses: ExponentialBackoff,
    corrections: u32,
    /// When each code with a time limit of its own was first met.
    first_met: HashMap<String, Duration>,
}

impl Streak {
    fn new() -> Self {
        Self { pauses: growing_pauses(), corrections: 0, first_met: HashMap::new() }
    }

    /// `None` once this fault has had its time.
    fn pause_after(&mut self, fault: &Fault, now: Duration) -> Option<Duration> {
        if fault.follows_progress {
            *self = Self::new();
        }
        let left = match fault.remedy {
            Remedy::None => return None,
            Remedy::Corrected if self.corrections < CORRECTIONS => {
                self.corrections += 1;
                return Some(Duration::ZERO);
            }
            Remedy::Corrected | Remedy::Wait(Duration::MAX) => Duration::MAX,
            Remedy::Wait(time) | Remedy::Propagating(time) => {
                let since = self.first_met.entry(fault.code.clone()).or_insert_with(|| {
                    // The long pause that other faults have earned could use up all of this one's time.
                    self.pauses = growing_pauses();
                    now
                });
                time.saturating_sub(now.saturating_sub(*since))
            }
        };
        self.pauses.next().filter(|pause| *pause < left)
    }
}

fn growing_pauses() -> ExponentialBackoff {
    let policy = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
    policy.with_jitter().without_max_times().build()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(allowed: Duration, mut faults: impl Iterator<Item = Fault>) -> (u32, Result<(), String>) {
        let mut attempts = 0;
        let result = Deadline::after(allowed).retry("work", || {
            attempts += 1;
            faults.next().map_or(Ok(()), Err)
        });
        (attempts, result.map_err(|fault| fault.message))
    }

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn transient_faults_are_ridden_out_and_permanent_ones_are_not() {
        assert_eq!(outcome(LONG, [Fault::from_status(503), Fault::from_status(429)].into_iter()), (3, Ok(())));
        let (attempts, result) = outcome(LONG, [Fault::from_status(404)].into_iter());
        assert_eq!((attempts, result), (1, Err("the server answered 404 Not Found".into())));
    }

    #[test]
    fn every_kind_of_repeat_has_an_end() {
        let short = Duration::from_millis(200);
        let busy = || Fault::transient("busy");
        for (allowed, fault) in [(short, busy()), (short, busy().corrected()), (LONG, busy().retried_for(short))] {
            let (attempts, result) = outcome(allowed, std::iter::repeat(fault));
            assert!(attempts < 10 && result.unwrap_err().starts_with("busy (gave up"));
        }
    }

    /// A streak whose pauses have grown to their longest.
    fn throttled() -> Streak {
        let mut streak = Streak::new();
        let last = (0..9).map(|_| streak.pause_after(&Fault::from_status(429), Duration::ZERO)).last();
        assert!(last.unwrap().unwrap() >= LONGEST_PAUSE);
        streak
    }

    #[test]
    fn a_faults_time_counts_from_when_it_is_first_met() {
        let minute = Duration::from_secs(60);
        let denied = Fault::permanent("no").coded("AccessDenied").propagating_within(minute);
        let expired = Fault::permanent("old").coded("ExpiredToken").retried_for(minute);
        let mut streak = throttled();
        let mut at = |second, fault| streak.pause_after(fault, Duration::from_secs(second));
        assert!(at(62, &expired).unwrap() <= 2 * FIRST_PAUSE);
        assert!(at(100, &denied).is_some() && at(120, &expired).is_some());
        assert!(at(122, &expired).is_none() && at(150, &denied).is_some() && at(160, &denied).is_none());
    }

    #[test]
    fn progress_starts_the_pauses_and_the_times_anew() {
        let (mut streak, expired) = (throttled(), Fault::permanent("old").retried_for(Duration::from_secs(60)));
        streak.pause_after(&expired, Duration::ZERO).unwrap();
        for _ in 0..20 {
            assert!(streak.pause_after(&Fault::transient("cut").after_progress(), LONG).unwrap() <= 2 * FIRST_PAUSE);
        }
        assert!(streak.pause_after(&expired, LONG).is_some());
    }

    #[test]
    fn a_cancelled_group_stops_retrying() {
        let group = Cancel::group();
        group.cancel();
        let (attempts, result) = group.within(|| outcome(LONG, std::iter::repeat(Fault::transient("busy"))));
        assert!(attempts == 1 && result.is_err_and(|why| why.starts_with("stopped")));
        assert!(Cancel::check().is_ok());
    }
}
