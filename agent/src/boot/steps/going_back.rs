//! Takes back a change that has failed or was cut short. All that it needs is on the node.

use std::collections::BTreeSet;

use super::pods::Replacement;
use super::required::SETTLING;
use super::touched::RELOAD;
use super::write::Effects;
use super::{daemons, kubelet, labels, tasks};
use crate::base::error::{Context, Error, Result};
use crate::base::paths;
use crate::boot::entry::coordinator::Coordinator;
use crate::boot::machine::Machine;
use crate::boot::report::progress::Progress;
use crate::boot::state::State;
use crate::config::spec::Timeout;
use crate::desired::kube::{KUBELET_UNIT, RUNTIME_UNIT};
use crate::desired::model::Startup;
use crate::desired::task::Stage;
use crate::host::systemd::{Systemd, UnitState};
use crate::host::{self, Staging};
use crate::write::activate::kernel;
use crate::write::undo::{Undo, UndoEntry, UnitBefore, put_back};

const UNIT_TIMEOUT: Timeout = Timeout::minutes(2);

/// The files are all back. The rest is as far as it could be.
#[derive(Default)]
pub struct WentBack {
    /// The name and the revision of what `apply` was about.
    pub attempt: Option<(Option<String>, String)>,
    /// Whether the change had got as far as the node's files or units.
    pub had_begun: bool,
    pub has_restarted_kubelet: bool,
    /// Sentences about what has no way back.
    pub stays: Vec<String>,
    /// What should have come back, and did not.
    pub failures: Vec<Error>,
}

/// For the log: how these units are now, and those that stop with them. A template stands for its instances.
pub fn units_before<'a>(names: impl Iterator<Item = &'a str>, systemd: &dyn Systemd) -> Result<Vec<UndoEntry>> {
    let mut next = BTreeSet::from_iter(names.chain(daemons::UNITS).map(|name| name.replace("@.", "@*.")));
    // The agent's own unit would wait for this very run.
    let mut known = BTreeSet::from(["", "nodeboot.service"].map(String::from));
    let mut entries = Vec::new();
    while !next.is_empty() {
        let units = systemd.show(&Vec::from_iter(std::mem::take(&mut next).iter().map(String::as_str)))?;
        for unit in units.iter().filter(|unit| known.insert(unit.get("Id").into())) {
            let name = unit.get("Id").into();
            let start_mark = unit.start_mark().into();
            entries.push(UndoEntry::Unit(UnitBefore { name, was_running: unit.is_running(), start_mark }));
            let followers = ["RequiredBy", "BoundBy", "ConsistsOf"].map(|list| unit.get(list).split_whitespace());
            next.extend(followers.into_iter().flatten().filter(|name| name.ends_with(".service")).map(String::from));
        }
    }
    Ok(entries)
}

/// `None` if no change is under way. After an error the log stays, and the next run tries again.
pub fn go_back(
    undo: &mut Undo,
    machine: &Machine,
    coordinator: &Coordinator,
    progress: &mut Progress,
) -> Result<Option<WentBack>> {
    let Some(entries) = undo.read()? else { return Ok(None) };
    let paths = Vec::from_iter(entries.iter().filter_map(UndoEntry::written_path));
    let mut went = WentBack::default();
    let mut units = Vec::new();
    let mut is_same_boot = false;
    let mut pods = Vec::new();
    let mut reloaded = Vec::new();
    let mut labels = None;
    for entry in &entries {
        match entry {
            UndoEntry::Begin { boot_id, .. } => is_same_boot = *boot_id == host::boot_id(),
            UndoEntry::Attempt { name, revision } => went.attempt = Some((name.clone(), revision.clone())),
            UndoEntry::Stays(what) => went.stays.push(what.clone()),
            UndoEntry::Unit(unit) => units.push(unit),
            UndoEntry::Reloaded(name) => reloaded.push(name),
            // Before its files are back, since kubelet acts on a manifest at once.
            UndoEntry::Pod(pod) if is_same_boot => pods.push(Replacement::of(pod)),
            UndoEntry::Labels(present) => labels = Some(present),
            UndoEntry::Authority(text) => machine.store.put_durably(paths::CLUSTER_CA, text.as_bytes())?,
            UndoEntry::Held if is_same_boot => coordinator.hold_kubelet()?,
            _ => went.had_begun = true,
        }
    }
    put_back(&machine.root, &entries)?;
    if machine.has_services() {
        let startup =
            State::read(&machine.root).ok().flatten().and_then(|state| state.applied.startup).unwrap_or_default();
        let systemd = machine.systemd;
        went.stays.extend(kernel::put_back(&machine.root, &entries));
        went.failures.extend(put_old_files_in_force(&paths, &startup, machine, progress).err());
        // First all other units, then containerd, and last the kubelet that needs it.
        for turn in [None, Some(RUNTIME_UNIT), Some(KUBELET_UNIT)] {
            let is_due = |unit: &&UnitBefore| daemons::UNITS.into_iter().find(|name| *name == unit.name) == turn;
            let restarted =
                put_units_back(&Vec::from_iter(units.iter().copied().filter(is_due)), is_same_boot, systemd);
            match restarted {
                Ok(names) if names == [KUBELET_UNIT] => {
                    let awaited = kubelet::await_health(&startup.kubelet, systemd);
                    went.has_restarted_kubelet = awaited.is_ok();
                    went.failures.extend(awaited.err());
                }
                Ok(names) => went.failures.extend(dead_among(&names, systemd)),
                Err(error) => went.failures.push(error),
            }
        }
        for name in reloaded {
            let outcome =
                if is_same_boot { systemd.act(RELOAD, name, UNIT_TIMEOUT) } else { systemd.queue(RELOAD, &[name]) };
            went.failures.extend(outcome.context(|| format!("{name} has not read its earlier files again")).err());
        }
        // All are stopped before any is awaited, since one may need another.
        let stopped = Vec::from_iter(pods.into_iter().map(|pod| pod.and_then(|pod| pod.stop().map(|()| pod))));
        for pod in stopped {
            let running = pod.and_then(|pod| pod.await_running(UNIT_TIMEOUT));
            went.failures.extend(running.err());
        }
        if let Some(labels) = labels {
            let relabelled = labels::set(labels, &startup, machine);
            went.failures.extend(relabelled.context(|| "the Node may still have the change's labels".into()).err());
        }
    }
    undo.close()?;
    Staging::sweep(&machine.root)?;
    Ok(Some(went))
}

fn put_old_files_in_force(paths: &[&str], startup: &Startup, machine: &Machine, progress: &mut Progress) -> Result<()> {
    Effects::of_paths(paths).put_in_force(machine, None, progress)?;
    let readers = startup.tasks.iter().filter(|task| task.reads.iter().any(|path| paths.contains(&path.as_str())));
    tasks::run(Stage::Written, &Vec::from_iter(readers.cloned()), startup, machine, progress)
}

/// Gives those that it has restarted. One that the change did not reach is left alone.
fn put_units_back<'a>(all: &[&'a UnitBefore], is_same_boot: bool, systemd: &dyn Systemd) -> Result<Vec<&'a str>> {
    let states = systemd.show(&Vec::from_iter(all.iter().map(|unit| unit.name.as_str())))?;
    let mut restarted = Vec::new();
    let mut stopped = Ok(());
    for (before, unit) in all.iter().zip(states) {
        let name = before.name.as_str();
        if !is_same_boot {
            // This boot has started it with the files of the change. It may be waiting for the agent, so nothing waits for it.
            let is_wanted = unit.exists() && (before.was_running || unit.is_enabled());
            if unit.is_running() && name != KUBELET_UNIT {
                systemd.queue(if is_wanted { "try-restart" } else { "stop" }, &[name])?;
            }
        } else if unit.start_mark() == before.start_mark
            && unit.is_running() == before.was_running
            && !unit.is_stopping()
        {
            continue;
        } else if before.was_running {
            restarted.push(name);
        } else {
            if unit.is_running() {
                let outcome = systemd.act("stop", name, UNIT_TIMEOUT);
                stopped = stopped.and(outcome);
            }
            systemd.forget_failures(&[name]);
        }
    }
    if !restarted.is_empty() {
        systemd.forget_failures(&restarted);
        // In one call, so that systemd orders them. What goes wrong shows in each one's state.
        let _ = match restarted[..] {
            [RUNTIME_UNIT] => systemd.act_alone("restart", RUNTIME_UNIT, UNIT_TIMEOUT),
            _ => systemd.command(&["restart"], &restarted, UNIT_TIMEOUT),
        };
    }
    stopped.map(|()| restarted)
}

/// An error for each of these, just restarted, that does not stay up.
fn dead_among(names: &[&str], systemd: &dyn Systemd) -> Vec<Error> {
    if !names.is_empty() {
        std::thread::sleep(SETTLING);
    }
    let units: Vec<UnitState> = match systemd.show(names) {
        Ok(units) => units,
        Err(error) => return vec![error],
    };
    let down = names.iter().zip(units).filter(|(_, unit)| unit.is_dead() || unit.is_pending());
    down.map(|(name, _)| systemd.with_log(&format!("{name} is down: it did not start again with them"), name)).collect()
}

impl WentBack {
    /// What state the node is in, as lines to follow an error.
    pub fn describe(&self) -> String {
        let mut lines = String::new();
        if self.had_begun {
            lines += "\nThe earlier files are back";
            if self.has_restarted_kubelet {
                lines += ", and kubelet is running with them";
            }
        }
        lines.extend(self.failures.iter().map(|failure| format!("\nBut {failure}")));
        if !self.stays.is_empty() {
            lines += &format!("\nNot undone: {}", self.stays.join("; "));
        }
        lines
    }
}

#[cfg(test)]
#[path = "../../../../tests/unit/going_back.rs"]
mod tests;
