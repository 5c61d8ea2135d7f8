//! Puts new modules, sysctls, authorities and the like in force, before any unit or hook can need them.

use super::machine::Machine;
use super::progress::Progress;
use crate::base::error::Result;
use crate::base::warn::OrWarn;
use crate::desired::activation::Activations;
use crate::desired::kube::KUBELET_UNIT;
use crate::host::systemd;
use crate::write::activate::{Moment, activate};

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
