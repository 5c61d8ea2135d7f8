//! What a run says when it is told to end before its verdict.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::journal::id;
use super::last_boot::LastBoot;
use super::listeners::Listeners;
use super::reporters::{self, Notice};
use super::{bulletin, log};
use crate::base::error::Result;
use crate::base::parallel::lock;
use crate::base::paths;
use crate::base::waiting::Waits;
use crate::base::warn::OrWarn;
use crate::host::process_tree;
use crate::host::store::to_json;

/// Short, since the machine may be shutting down.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);

static LISTENERS: Mutex<Option<Listeners>> = Mutex::new(None);

/// Says who hears of an interruption from now on, in the place of any earlier listeners.
pub fn set_listeners(listeners: Listeners) {
    *lock(&LISTENERS) = Some(listeners);
    process_tree::when_told_to_end(|| {
        let mut listeners = lock(&LISTENERS);
        if let Some(taken) = listeners.take() {
            report_interruption(taken.salvage()).or_warn();
        }
        // The lock is never released, so the run's own thread blocks before it can overwrite the status.
        std::mem::forget(listeners);
    });
}

fn report_interruption(mut listeners: Listeners) -> Result<()> {
    let last_error = Waits::now().error;
    bulletin::stop_for_good();
    let Listeners { root, store, aws, reporters, mask, with_reports, is_change, .. } = &mut listeners;
    let Some(LastBoot { mut status, .. }) = LastBoot::as_written(root)? else { return Ok(()) };
    let mask = mask();
    let last_error = last_error.map(|error| mask.redactor.clean(&error));
    let message = "interrupted: the agent was told to stop";
    if *is_change && status.break_off_apply(message) {
        tracing::error!(message_id = id::APPLY_FAILED, "{message}; the next run first takes this change back");
    } else if !*is_change && status.break_off(message, last_error.as_deref()) {
        let step = status.error.as_ref().map(|failure| failure.step.to_string());
        tracing::error!(message_id = id::BOOT_FAILED, step, "{}", status.verdict());
    } else {
        return Ok(());
    }
    let saved = store.put_durably(paths::STATUS, &to_json(&status)?);
    // Whoever stops a node has not asked for it to be replaced.
    reporters.retain(|reporter| *with_reports && !reporter.r#type.can_end_the_instance());
    let mut notice = Notice::of(&status);
    if !*is_change && log::is_wanted(reporters) {
        notice.log = log::collect(root, &mask);
    }
    reporters::report(reporters, &notice, &aws.within(REPORT_TIMEOUT));
    saved
}

/// Held while the status is written. Once the run has been told to end, this blocks for ever.
pub fn lock_status() -> MutexGuard<'static, Option<Listeners>> {
    lock(&LISTENERS)
}
