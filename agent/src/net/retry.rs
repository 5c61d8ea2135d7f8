//! The one retry policy: growing pauses with jitter, until a deadline.

use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};

use super::fault::{Fault, Remedy};
use crate::parallel::Cancel;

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
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self { started: Instant::now(), allowed }
    }

    pub fn left(self) -> Duration {
        self.allowed.saturating_sub(self.started.elapsed())
    }

    /// As `retry`. `what` also starts the error, as in `cannot fetch URL`.
    pub fn persist<T>(self, what: &str, mut attempt: impl FnMut(Self) -> Result<T, Fault>) -> crate::error::Result<T> {
        Ok(self.retry(what, || attempt(self)).map_err(|fault| fault.during(what))?)
    }

    /// Repeats `attempt` while its faults may pass. `what` names the work in the log.
    pub fn retry<T>(self, what: &str, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Fault> {
        let policy = ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).with_max_delay(LONGEST_PAUSE);
        let mut pauses = policy.with_jitter().without_max_times().build();
        let (mut attempts, mut corrections) = (0, 0);
        let mut previous: Option<Fault> = None;
        loop {
            attempts += 1;
            let fault = match attempt() {
                Ok(value) => return Ok(value),
                Err(fault) if fault.code == Fault::OUT_OF_TIME => previous.take().unwrap_or(fault),
                Err(fault) => fault,
            };
            let allowed = match fault.remedy {
                Remedy::None => return Err(fault),
                Remedy::Corrected if corrections < CORRECTIONS => {
                    corrections += 1;
                    continue;
                }
                Remedy::Corrected => Duration::MAX,
                Remedy::Wait(time) => time,
            };
            let left = allowed.min(self.allowed).saturating_sub(self.started.elapsed());
            let pause = pauses.next().unwrap_or(LONGEST_PAUSE);
            if pause >= left {
                let spent = self.started.elapsed().as_secs_f32();
                let message = format!("{fault} (gave up at attempt {attempts}, after {spent:.1}s)");
                return Err(Fault { message, remedy: Remedy::None, ..fault });
            }
            Cancel::check()?;
            tracing::warn!("{what}: {fault}; trying again in {}ms", pause.as_millis());
            Cancel::sleep(pause)?;
            previous = Some(fault);
        }
    }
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

    #[test]
    fn a_cancelled_group_stops_retrying() {
        let group = Cancel::group();
        group.cancel();
        let (attempts, result) = group.within(|| outcome(LONG, std::iter::repeat(Fault::transient("busy"))));
        assert!(attempts == 1 && result.is_err_and(|why| why.starts_with("stopped")));
        assert!(Cancel::check().is_ok());
    }
}
