//! `images`: containerd starts early, and pulls beside the pre hooks and the wait for the cluster.

use super::daemons::Daemons;
use super::progress::count;
use super::pulls::Queue;
use super::run::Run;
use super::{hooks, tasks};
use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::boot::report::{LastBoot, Step, journal};
use crate::desired::model::ImageOrder;
use crate::desired::task::Stage;
use crate::host::store::to_json;

/// The pre hooks, with the pulls beside all but those that come before containerd.
pub fn pull_beside_hooks(run: &mut Run) -> Result<()> {
    let Run { machine, progress, records, startup, pulls, .. } = run;
    if startup.images.is_empty() || !machine.has_services() {
        return hooks::run(Step::Pre, startup, machine, records, progress);
    }
    let daemons = progress.waiting(Daemons::now)?;
    if !daemons.kubelet.is_active() && startup.first_hooks().any(|hook| !records.is_done(&hook.key(Step::Pre))) {
        progress.waiting(|| daemons.stop_runtime(startup.kubelet.timeout))?;
    }
    let mut ran = hooks::run_each(Step::Pre, startup.first_hooks(), startup, machine, records, progress)?;
    if records.session.awaits_reboot {
        progress.end(count(ran, "hook"));
        return Ok(());
    }
    if !daemons.kubelet.is_active() {
        tasks::run(Stage::BeforeContainerd, startup, machine, progress)?;
        pulls.has_run_tasks = true;
    }
    // A later hook may mend what is wrong, and the images step has the last word.
    let put_off = |error| tracing::info!("the pulls have to wait: {error}");
    go(run).unwrap_or_else(put_off);
    let Run { machine, progress, records, startup, .. } = run;
    let later = hooks::run_each(Step::Pre, startup.later_hooks(), startup, machine, records, progress)?;
    if later > 0 && !records.session.awaits_reboot {
        go(run).unwrap_or_else(put_off);
    }
    ran += later;
    run.progress.end(count(ran, "hook"));
    Ok(())
}

/// The images step of a boot, which waits only for those with `wait`.
pub fn hold_kubelet(run: &mut Run) -> Result<()> {
    step(run, |image| image.wait)
}

/// The images step of `apply`, once containerd has its new files.
pub fn update(run: &mut Run) -> Result<()> {
    if !run.startup.images.is_empty() && run.machine.has_services() {
        run.pulls.accept_runtime();
    }
    step(run, |_| true)
}

/// Before a warm pool stops the instance. What has failed is tried again when it leaves.
pub fn finish_for_pool(run: &mut Run) {
    let Some(queue) = run.pulls.queue.take() else { return };
    run.progress.say("pulling the images");
    run.progress.waiting(|| queue.wait_for(|_| true));
    queue.take_failures().into_iter().for_each(|(_, error)| warn(run, &error));
}

/// So that the verdict has them.
pub fn warn_of_failures(run: &Run) {
    run.pulls.queue.iter().flat_map(Queue::take_failures).for_each(|(_, error)| warn(run, &error));
}

/// After the verdict, which does not wait for them: a pull lasts only as long as its caller.
pub fn see_out(run: &mut Run) -> Result<()> {
    let Some(queue) = &run.pulls.queue else { return Ok(()) };
    run.coordinator.stand_aside();
    queue.wait_for(|_| true);
    warn_of_failures(run);
    let Run { machine, coordinator, progress, records, .. } = run;
    let (status, summary) = (&mut progress.status, queue.summary());
    let step = status.steps.iter_mut().find(|step| step.name == Step::Images && step.detail != summary);
    let Some(step) = step else { return Ok(()) };
    (step.detail, status.warnings) = (summary, journal::warnings());
    coordinator.lock(&mut records.session)?;
    match LastBoot::as_written(&machine.root)? {
        Some(last) if last.status.started_at == status.started_at => {
            machine.store.put_durably(paths::STATUS, &to_json(status)?)
        }
        _ => Ok(()),
    }
}

fn step(run: &mut Run, is_awaited: fn(&ImageOrder) -> bool) -> Result<()> {
    if run.startup.images.is_empty() {
        return Ok(());
    }
    run.progress.add(Step::Images);
    if let Some(why) = run.machine.skips(Step::Images) {
        run.progress.skip(Step::Images, why);
        return Ok(());
    }
    run.progress.begin(Step::Images);
    if let Err(error) = go(run).context(|| "no image can be pulled".into()) {
        run.pulls.queue = None;
        if run.startup.images.iter().any(|image| image.wait) {
            return Err(error);
        }
        warn(run, &error);
        run.progress.skip(Step::Images, "containerd is not running");
        return Ok(());
    }
    let Some(queue) = &run.pulls.queue else { return Ok(()) };
    let awaited = run.startup.images.iter().filter(|image| is_awaited(image)).count();
    if awaited > 0 {
        run.progress.say(&format!("waiting for {}", count(awaited, "image")));
        run.progress.waiting(|| queue.wait_for(is_awaited));
    }
    let (mut failures, summary) = (queue.take_failures(), queue.summary());
    let fatal = failures.iter().position(|(wait, _)| *wait).map(|index| failures.remove(index));
    failures.iter().for_each(|(_, error)| warn(run, error));
    fatal.map_or(Ok(()), |(_, error)| Err(error))?;
    run.progress.end(summary);
    Ok(())
}

fn go(Run { machine, progress, records, startup, pulls, .. }: &mut Run) -> Result<()> {
    pulls.go(startup, machine, &records.session, progress)
}

fn warn(run: &Run, error: &Error) {
    tracing::warn!("{}", run.machine.secrets.redactor.clean(&error.to_string()));
}
