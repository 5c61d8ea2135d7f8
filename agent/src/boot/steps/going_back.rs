//! Takes back a change that has failed or was cut short. All that it needs is on the node.

use std::collections::BTreeSet;

use super::write::Effects;
use super::{daemons, kubelet, tasks};
use crate::base::error::{Error, Result};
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
use crate::write::undo::{Entry, Undo, UnitBefore, put_back};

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

/// For the log: how these units are now. A template stands for its instances.
pub fn units_before<'a>(names: impl Iterator<Item = &'a str>, systemd: &dyn Systemd) -> Result<Vec<Entry>> {
    let patterns = BTreeSet::from_iter(names.chain(daemons::UNITS).map(|name| name.replace("@.", "@*.")));
    let units = systemd.show(&Vec::from_iter(patterns.iter().map(String::as_str)))?;
    // The agent's own unit would wait for this very run.
    let others = units.iter().filter(|unit| !["", "nodeboot.service"].contains(&unit.get("Id")));
    let before = |unit: &UnitState| {
        Entry::Unit(UnitBefore {
            name: unit.get("Id").into(),
            was_running: is_running(unit),
            start_mark: unit.start_mark().into(),
        })
    };
    Ok(others.map(before).collect())
}

/// `None` if no change is under way. After an error the log stays, and the next run tries again.
pub fn go_back(
    undo: &mut Undo,
    machine: &Machine,
    coordinator: &Coordinator,
    progress: &mut Progress,
) -> Result<Option<WentBack>> {
    let Some(entries) = undo.read()? else { return Ok(None) };
    let paths = Vec::from_iter(entries.iter().filter_map(Entry::written_path));
    let (mut went, mut units, mut is_same_boot) = (WentBack::default(), Vec::new(), false);
    for entry in &entries {
        match entry {
            Entry::Begin { boot_id, .. } => is_same_boot = *boot_id == host::boot_id(),
            Entry::Attempt { name, revision } => went.attempt = Some((name.clone(), revision.clone())),
            Entry::Stays(what) => went.stays.push(what.clone()),
            Entry::Unit(unit) => units.push(unit),
            Entry::Held if is_same_boot => coordinator.hold_kubelet()?,
            _ => went.had_begun = true,
        }
    }
    put_back(&machine.root, &entries)?;
    if machine.has_services() {
        let startup =
            State::read(&machine.root).ok().flatten().and_then(|state| state.applied.startup).unwrap_or_default();
        went.stays.extend(kernel::put_back(&machine.root, &entries));
        went.failures.extend(put_in_force(&paths, &startup, machine, progress).err());
        // containerd comes before the kubelet that needs it.
        units.sort_by_key(|unit| (unit.name == KUBELET_UNIT, unit.name == RUNTIME_UNIT));
        for before in units {
            let restarted = put_unit_back(before, is_same_boot, machine.systemd);
            if before.name == KUBELET_UNIT && matches!(restarted, Ok(true)) {
                let awaited = kubelet::await_health(&startup.kubelet, machine.systemd);
                went.has_restarted_kubelet = awaited.is_ok();
                went.failures.extend(awaited.err());
            }
            went.failures.extend(restarted.err());
        }
    }
    undo.close()?;
    Staging::sweep(&machine.root)?;
    Ok(Some(went))
}

fn put_in_force(paths: &[&str], startup: &Startup, machine: &Machine, progress: &mut Progress) -> Result<()> {
    Effects::of_paths(paths).bring_about(machine, None, progress)?;
    let readers = startup.tasks.iter().filter(|task| task.reads.iter().any(|path| paths.contains(&path.as_str())));
    tasks::run(Stage::Written, &Vec::from_iter(readers.cloned()), startup, machine, progress)
}

fn is_running(unit: &UnitState) -> bool {
    unit.is_active() || unit.is_pending()
}

/// Says whether it has been restarted. One that the change did not reach is left alone.
fn put_unit_back(before: &UnitBefore, is_same_boot: bool, systemd: &dyn Systemd) -> Result<bool> {
    let (name, unit) = (before.name.as_str(), systemd.show_one(&before.name)?);
    if !is_same_boot {
        // This boot has started it with the files of the change. It may be waiting for the agent, so nothing waits for it.
        let is_wanted = unit.exists() && (before.was_running || unit.is_enabled());
        if is_running(&unit) && name != KUBELET_UNIT {
            systemd.queue(if is_wanted { "try-restart" } else { "stop" }, &[name])?;
        }
        return Ok(false);
    }
    if unit.start_mark() == before.start_mark && is_running(&unit) == before.was_running {
        return Ok(false);
    }
    if !before.was_running {
        let stopped = if is_running(&unit) { systemd.act("stop", name, UNIT_TIMEOUT) } else { Ok(()) };
        systemd.forget_failures(&[name]);
        return stopped.map(|()| false);
    }
    systemd.forget_failures(&[name]);
    let restarted = match name {
        RUNTIME_UNIT => systemd.act_alone("restart", name, UNIT_TIMEOUT),
        _ => systemd.act("restart", name, UNIT_TIMEOUT),
    };
    restarted.map(|()| true).map_err(|error| systemd.with_log(&format!("{name} did not start again: {error}"), name))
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
