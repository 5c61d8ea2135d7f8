//! `images`: containerd starts early, and pulls beside the pre hooks and the wait for the cluster.

use super::daemons::Daemons;
use super::pulls::{Pulls, Queue};
use super::{hooks, reboot, tasks};
use crate::base::error::{Context, Error, Result};
use crate::boot::entry::coordinator::Coordinator;
use crate::boot::machine::Machine;
use crate::boot::report::progress::{Progress, count, save_status};
use crate::boot::report::{LastBoot, Step, journal};
use crate::boot::state::{Records, Session};
use crate::desired::model::{ImageOrder, Startup};
use crate::desired::task::Stage;
use crate::host::Store;

/// The pre hooks, with the pulls beside all but those that come before containerd.
pub fn pull_beside_hooks(
    startup: &Startup,
    pulls: &mut Pulls,
    machine: &Machine,
    records: &mut Records,
    progress: &mut Progress,
) -> Result<()> {
    if startup.images.is_empty() || !machine.has_services() {
        return hooks::run(Step::Pre, startup, machine, records, progress);
    }
    let daemons = progress.waiting(|| Daemons::now(machine.systemd))?;
    if !daemons.kubelet.is_active() && startup.first_hooks().any(|hook| !records.is_done(&hook.key(Step::Pre))) {
        progress.waiting(|| daemons.stop_runtime(startup.kubelet.timeout, machine.systemd))?;
    }
    let mut ran = hooks::run_each(Step::Pre, startup.first_hooks(), startup, machine, records, progress)?;
    if reboot::is_due(records) {
        progress.end(count(ran, "hook"));
        return Ok(());
    }
    if !daemons.kubelet.is_active() {
        tasks::run(Stage::BeforeContainerd, &startup.tasks, startup, machine, progress)?;
        pulls.has_run_tasks = true;
    }
    // A later hook may mend what is wrong, and the images step has the last word.
    let put_off = |error| tracing::info!("the pulls have to wait: {error}");
    pulls.start(startup, machine, &records.session, progress).unwrap_or_else(put_off);
    let later = hooks::run_each(Step::Pre, startup.later_hooks(), startup, machine, records, progress)?;
    if later > 0 && !reboot::is_due(records) {
        pulls.start(startup, machine, &records.session, progress).unwrap_or_else(put_off);
    }
    ran += later;
    progress.end(count(ran, "hook"));
    Ok(())
}

/// The images step. It waits for those with `wait`, or with `awaits_all` for every one.
pub fn step(
    awaits_all: bool,
    startup: &Startup,
    pulls: &mut Pulls,
    machine: &Machine,
    session: &Session,
    progress: &mut Progress,
) -> Result<()> {
    if startup.images.is_empty() {
        return Ok(());
    }
    progress.add(Step::Images);
    if let Some(why) = machine.skips(Step::Images) {
        progress.skip(Step::Images, why);
        return Ok(());
    }
    progress.begin(Step::Images);
    if let Err(error) = pulls.start(startup, machine, session, progress).context(|| "no image can be pulled".into()) {
        pulls.queue = None;
        if startup.images.iter().any(|image| image.wait) {
            return Err(error);
        }
        warn(&error, machine);
        progress.skip(Step::Images, "containerd is not running");
        return Ok(());
    }
    let Some(queue) = &pulls.queue else { return Ok(()) };
    let is_awaited = |image: &ImageOrder| awaits_all || image.wait;
    let awaited = startup.images.iter().filter(|image| is_awaited(image)).count();
    if awaited > 0 {
        progress.say(&format!("waiting for {}", count(awaited, "image")));
        progress.waiting(|| queue.wait_for(is_awaited));
    }
    let mut failures = queue.take_failures();
    let summary = queue.summary();
    let fatal = failures.iter().position(|(wait, _)| *wait).map(|index| failures.remove(index));
    failures.iter().for_each(|(_, error)| warn(error, machine));
    if let Some((_, error)) = fatal {
        return Err(error);
    }
    progress.end(summary);
    Ok(())
}

/// Before a warm pool stops the instance. What has failed is tried again when it leaves.
pub fn finish_for_pool(pulls: &mut Pulls, machine: &Machine, progress: &mut Progress) {
    let Some(queue) = pulls.queue.take() else { return };
    progress.say("pulling the images");
    progress.waiting(|| queue.wait_for(|_| true));
    queue.take_failures().into_iter().for_each(|(_, error)| warn(&error, machine));
}

/// Logs the pulls that have failed so far, so that the verdict has them among its warnings.
pub fn warn_of_failures(pulls: &Pulls, machine: &Machine) {
    pulls.queue.iter().flat_map(Queue::take_failures).for_each(|(_, error)| warn(&error, machine));
}

/// The verdict does not wait for the pulls, but a pull lasts only as long as its caller.
pub fn finish_after_verdict(
    pulls: &Pulls,
    machine: &Machine,
    coordinator: &mut Coordinator,
    progress: &Progress,
) -> Result<()> {
    let Some(queue) = &pulls.queue else { return Ok(()) };
    coordinator.release_locks();
    queue.wait_for(|_| true);
    warn_of_failures(pulls, machine);
    coordinator.lock(&mut Session::default())?;
    // An `apply` may have added to the status meanwhile, and another run may have replaced it.
    let Some(LastBoot { mut status, .. }) = LastBoot::as_written(&machine.root)? else { return Ok(()) };
    let summary = queue.summary();
    if status.started_at != progress.status.started_at {
        return Ok(());
    }
    let step = status.steps.iter_mut().find(|step| step.name == Step::Images && step.detail != summary);
    let Some(step) = step else { return Ok(()) };
    step.detail = summary;
    status.warnings = journal::warnings();
    save_status(&status, &machine.store, Store::put_durably)
}

fn warn(error: &Error, machine: &Machine) {
    tracing::warn!("{}", machine.secrets.redactor.clean(&error.to_string()));
}
