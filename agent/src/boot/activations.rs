//! Puts new modules, sysctls, authorities and the like in force, before any unit or hook can need them.

use super::machine::Machine;
use super::progress::Progress;
use crate::activation::Activations;
use crate::error::Result;
use crate::host::activate::{Moment, activate};
use crate::host::systemd;
use crate::kube::KUBELET_UNIT;
use crate::warn::OrWarn;

pub fn run(all: &Activations, is_boot: bool, machine: &Machine, progress: &mut Progress) -> Result<()> {
    if all.is_empty() || !machine.has_services() {
        return Ok(());
    }
    let moment = if is_boot && !systemd::show_one(KUBELET_UNIT)?.is_active() { Moment::Boot } else { Moment::Running };
    all.iter().try_for_each(|(activation, paths)| {
        progress.say(&activation.to_string());
        progress.waiting(|| activate(&machine.root, *activation, paths, moment))
    })
}

/// Once the earlier files are back. A module stays loaded, and a sysctl that they do not name keeps its value.
pub fn undo(all: &Activations, machine: &Machine, progress: &mut Progress) {
    run(all, false, machine, progress).or_warn();
}
