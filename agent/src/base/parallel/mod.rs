//! Does many things at once.

mod cancel;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use indexmap::IndexSet;

pub use self::cancel::{Cancel, Cancelled};
use crate::base::error::{Cause, Error, Result};
use crate::base::problem::Problems;

const AT_ONCE: usize = 32;
const FAILURES_LISTED: usize = 10;

/// Ignores poisoning: what these locks guard is valid after every statement, even if a thread then panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The results, in order. The first failure ends the others' retries, and the error lists all real failures.
pub fn at_once<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> Result<U> + Sync) -> Result<Vec<U>> {
    let mut values = Vec::with_capacity(items.len());
    let mut errors = Vec::new();
    for outcome in spread(AT_ONCE, items, work) {
        match outcome {
            Ok(value) => values.push(value),
            Err(error) => errors.push(error),
        }
    }
    if !errors.is_empty() {
        return Err(combine(errors));
    }
    if values.len() < items.len() {
        Cancel::check()?;
    }
    Ok(values)
}

/// Runs the two at once, or one after the other if no thread can be started.
pub fn both<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, &second) {
        Ok(other) => (first(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))),
        Err(_) => (first(), second()),
    })
}

/// For many short system calls: each of `threads` takes an equal share, and stops at its first failure.
pub fn in_shares<T: Send>(items: &mut [T], threads: usize, work: impl Fn(&mut T) -> Result<()> + Sync) -> Result<()> {
    let share_size = items.len().div_ceil(threads.max(1)).max(1);
    let shares: Vec<_> = items.chunks_mut(share_size).map(Mutex::new).collect();
    spread(shares.len(), &shares, |share| lock(share).iter_mut().try_for_each(&work)).into_iter().collect()
}

/// Works on up to `width` items at a time, and gives the outcomes in order.
/// After a failure no more items are started, except that the first `width` always are.
pub fn spread<T: Sync, U: Send, E: Send>(
    width: usize,
    items: &[T],
    work: impl Fn(&T) -> Result<U, E> + Sync,
) -> Vec<Result<U, E>> {
    let group = Cancel::group();
    let queue = Mutex::new(items.iter().enumerate());
    let done = Mutex::new(Vec::new());
    let next = || lock(&queue).next().filter(|(index, _)| *index < width || Cancel::check().is_ok());
    let worker = || {
        group.within(|| {
            while let Some((index, item)) = next() {
                let outcome = work(item).inspect_err(|_| group.cancel());
                lock(&done).push((index, outcome));
            }
        });
    };
    thread::scope(|scope| {
        for _ in 1..width.min(items.len()) {
            // With fewer threads the work only takes longer.
            if lock(&queue).len() == 0 || thread::Builder::new().spawn_scoped(scope, worker).is_err() {
                break;
            }
        }
        worker();
    });
    let mut done = std::mem::take(&mut *lock(&done));
    done.sort_unstable_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, outcome)| outcome).collect()
}

fn combine(mut errors: Vec<Error>) -> Error {
    let cause = errors.iter().map(Error::cause).min().unwrap_or(Cause::Node);
    errors.retain(|error| cause == Cause::Cancelled || error.cause() != Cause::Cancelled);
    let mut problems = Problems::default();
    let mut messages = IndexSet::new();
    for error in errors {
        match error {
            Error::Config(found) => problems.extend(found),
            Error::Failed(_, message) => {
                messages.insert(message);
            }
        }
    }
    if problems.has_errors() {
        return Error::Config(problems);
    }
    let more = messages.len().saturating_sub(FAILURES_LISTED);
    let mut lines: Vec<_> = messages.into_iter().take(FAILURES_LISTED).collect();
    if more > 0 {
        lines.push(format!("and {more} more"));
    }
    Error::Failed(cause, lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::time::Duration;

    use super::*;
    use crate::remote::net::{Deadline, Fault};

    #[test]
    fn items_run_side_by_side_and_keep_their_order() {
        let (items, all_there) = (Vec::from_iter(0..2 * AT_ONCE), Barrier::new(AT_ONCE));
        let doubled = at_once(&items, |item| {
            all_there.wait();
            Ok(item * 2)
        });
        assert_eq!(doubled.unwrap(), items.iter().map(|item| item * 2).collect::<Vec<_>>());
    }

    #[test]
    fn a_final_failure_ends_the_others_retries_and_only_real_ones_are_listed() {
        let failed = at_once(&["busy", "gone", "busy", "denied"], |&item| {
            let fault = if item == "busy" { Fault::transient(item) } else { Fault::permanent(item) };
            Ok(Deadline::after(Duration::from_secs(600)).retry(item, || Err::<(), _>(fault.clone()))?)
        });
        assert_eq!(failed.unwrap_err().to_string(), "gone\ndenied");
    }
}
