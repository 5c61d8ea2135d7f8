//! What each action of `ORDER` comes to, in a boot and in a change.

use std::collections::BTreeSet;
use std::time::Instant;

use super::order::StepAction;
use super::reach::Reach;
use super::report::{Degraded, Step};
use super::run::Run;
use super::steps::pods::{self, Replacement};
use super::steps::touched::TouchedUnits;
use super::steps::{checks, cluster, degraded, discovery, hooks, images, kubelet, labels, tasks, units};
use crate::base::error::{Error, Result};
use crate::desired::kube::KUBELET_UNIT;
use crate::desired::model::Startup;
use crate::desired::task::{Stage, Task};
use crate::write::activate::kernel;

/// What a change has written, and so what it has to put in force.
pub struct WrittenChange {
    /// The keys of `Startup::digests` that are new.
    pub new_keys: BTreeSet<String>,
    pub paths: BTreeSet<String>,
    /// The tasks that those call for.
    pub tasks: Vec<Task>,
    pub reach: Reach,
    /// One for each of `reach.pods`, if kubelet is running.
    pub pods: Vec<Replacement>,
    pub is_empty: bool,
    /// kubelet has yet to be started, as a boot would start it.
    pub starts_kubelet: bool,
    /// `kubelet::is_at_level`, from before the files were written.
    pub was_at_level: bool,
}

impl Run {
    /// Does one action, unless it is a wait that only a boot has. Without a `change` it is a boot.
    pub fn perform(&mut self, action: StepAction, startup: &Startup, change: Option<&WrittenChange>) -> Result<()> {
        let Self { machine, coordinator, progress, records, undo, pulls, touched, .. } = self;
        let (tasks, starts_kubelet) = match change {
            Some(WrittenChange { tasks, starts_kubelet: false, .. }) => (tasks, false),
            _ => (&startup.tasks, true),
        };
        let timeout = startup.kubelet.timeout;
        match (action, change) {
            (StepAction::EarlyTasks, _) => tasks::run(Stage::Written, tasks, startup, machine, progress),
            (StepAction::Units, _) => {
                coordinator.announce_written();
                progress.begin(Step::Pre);
                if let Some(WrittenChange { new_keys, reach, .. }) = change {
                    *touched = TouchedUnits::update(new_keys, startup, machine, &mut records.session, progress)?;
                    touched.reload(reach, startup, machine, undo)?;
                }
                if starts_kubelet {
                    units::start_early(&startup.units, machine, records, progress)?;
                    self.units_started = Some(Instant::now());
                }
                Ok(())
            }
            (StepAction::Scripts | StepAction::Pool | StepAction::Authority | StepAction::CloudInit, _) => Ok(()),
            (StepAction::PreHooks, _) => {
                hooks::prepare(startup, machine, records);
                if change.is_some() {
                    hooks::note_due(Step::Pre, startup, machine, records, undo)?;
                }
                let has_hooks = !hooks::due(Step::Pre, startup, machine, records).is_empty();
                if starts_kubelet {
                    images::pull_beside_hooks(startup, pulls, machine, records, progress)?;
                } else {
                    hooks::run(Step::Pre, startup, machine, records, progress)?;
                }
                touched.confirm_start(has_hooks, timeout, machine.systemd)
            }
            (StepAction::Cluster, _) if starts_kubelet => {
                units::await_early(startup, machine, progress)?;
                cluster::wait(startup, machine, records, progress)
            }
            (StepAction::Cluster, _) => {
                progress.skip(Step::Cluster, "the node has booted");
                let has_new_authority = discovery::rediscover(startup, machine, undo)?;
                if has_new_authority {
                    records.session.stale_units.insert(KUBELET_UNIT.into());
                }
                Ok(())
            }
            (StepAction::Runtime, _) if starts_kubelet => Ok(()),
            (StepAction::Runtime, _) => {
                kubelet::restart_runtime(tasks, startup, pulls, machine, &mut records.session, progress)
            }
            // A pull lasts only as long as its caller, and `apply` ends with its verdict.
            (StepAction::Images, _) => {
                images::step(change.is_some(), startup, pulls, machine, &records.session, progress)
            }
            (StepAction::StopPods | StepAction::Pods | StepAction::Labels, None) => Ok(()),
            (StepAction::StopPods, Some(change)) => {
                progress.blame(Step::Kubelet);
                pods::stop(&change.reach.pods, &change.pods, startup, machine, undo, progress)
            }
            (StepAction::Kubelet, _) => {
                self.kubelet = if starts_kubelet {
                    kubelet::start(pulls, startup, machine, coordinator, records, progress)?
                } else {
                    kubelet::restart(pulls, startup, machine, &mut records.session, progress)?
                };
                Ok(())
            }
            (StepAction::Pods, Some(change)) => change.pods.iter().try_for_each(|pod| pod.await_running(timeout)),
            (StepAction::Labels, Some(change)) => labels::update(&change.reach.labels, startup, machine, undo),
            (StepAction::PostHooks, _) => {
                progress.begin(Step::Post);
                if change.is_some() {
                    hooks::note_due(Step::Post, startup, machine, records, undo)?;
                }
                hooks::run(Step::Post, startup, machine, records, progress)
            }
            (StepAction::Verify, _) => self.verify(startup, change),
            (StepAction::Checks, _) => {
                let is_due = change.is_none_or(|change| !change.is_empty || change.starts_kubelet);
                checks::run(is_due, startup, machine, records, progress)
            }
        }
    }

    fn verify(&mut self, startup: &Startup, change: Option<&WrittenChange>) -> Result<()> {
        let Self { machine, progress, pulls, touched, .. } = self;
        kubelet::confirm(self.kubelet.as_ref(), startup, machine, progress)?;
        touched.confirm(startup.kubelet.timeout, machine.systemd)?;
        units::confirm(startup, machine, progress)?;
        if machine.has_services()
            && let Some(change) = change
        {
            if change.was_at_level && startup.kubelet.start != Some(false) {
                kubelet::confirm_level(startup, machine, progress)?;
            }
            for file in startup.sysctl_files.iter().filter(|file| change.paths.contains(*file)) {
                if let Some((_, why)) = kernel::unknown_sysctls(&machine.root, file)?.pop() {
                    return Err(Error::failed(why));
                }
            }
        }
        images::warn_of_failures(pulls, machine);
        for Degraded { name, reason } in degraded::survey(startup, self.units_started, machine)? {
            // The status is published, and may be sent, before the verdict.
            progress.degrade(name, machine.secrets.redactor.clean(&reason));
        }
        Ok(())
    }
}
