//! The write step: the files go in place, and what a boot would have read early is put in force.

use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::boot::machine::Machine;
use crate::boot::report::progress::Progress;
use crate::boot::state::State;
use crate::desired::activation::{Activation, Activations};
use crate::desired::kube::KUBELET_UNIT;
use crate::host::Staging;
use crate::write::activate::{Moment, activate, kernel};
use crate::write::changes::Changes;
use crate::write::commit::{self, Staged};
use crate::write::encoding::encode;
use crate::write::manifest::Manifest;
use crate::write::undo::Undo;

/// What it takes for new files to have their effect.
pub struct Effects {
    /// systemd has to read its files again.
    reloads: bool,
    activations: Activations,
    is_boot: bool,
}

impl Effects {
    pub fn of(changes: &Changes, is_boot: bool) -> Self {
        Self { reloads: changes.written().any(is_for_systemd), activations: changes.activations(is_boot), is_boot }
    }

    /// Of files that have been put back.
    pub fn of_paths(paths: &[&str]) -> Self {
        let activations = Activation::all_of(paths.iter().copied());
        Self { reloads: paths.iter().copied().any(is_for_systemd), activations, is_boot: false }
    }

    /// `undo` gets the kernel's settings as they are.
    pub fn put_in_force(&self, machine: &Machine, undo: Option<&mut Undo>, progress: &mut Progress) -> Result<()> {
        if !machine.has_services() {
            return Ok(());
        }
        if self.reloads {
            progress.waiting(|| machine.systemd.reload())?;
        }
        if self.activations.is_empty() {
            return Ok(());
        }
        let has_no_workload = self.is_boot && !machine.systemd.show_one(KUBELET_UNIT)?.is_active();
        let moment = if has_no_workload { Moment::Boot } else { Moment::Running };
        if let Some(undo) = undo {
            let before = kernel::before(&machine.root, &self.activations)?;
            if self.is_boot || before.is_empty() {
                undo.note(before)?;
            } else {
                undo.note_durably(before)?;
            }
        }
        self.activations.iter().try_for_each(|(activation, paths)| {
            progress.say(&activation.to_string());
            match progress.waiting(|| activate(&machine.root, *activation, paths, moment))? {
                Err(error) if self.is_boot => {
                    progress.degrade(paths.join(", "), error);
                    Ok(())
                }
                outcome => outcome.context(|| format!("{} cannot be put in force", paths.join(", "))),
            }
        })
    }
}

fn is_for_systemd(path: &str) -> bool {
    path.contains("/systemd/system")
}

/// Stages the records that make `state` the node's.
pub fn add_records(staged: &mut Staged, state: &State, manifest: &Manifest) -> Result<()> {
    staged.add_record(paths::MANIFEST, &encode(manifest)?)?;
    staged.add_record(paths::STATE, &encode(state)?)?;
    staged.add_record(&paths::written_marker(state.instance_id.as_deref()), &[])
}

/// Puts back what lived under /run.
pub fn restore(changes: Changes, staging: &Staging, machine: &Machine, progress: &mut Progress) -> Result<()> {
    let effects = Effects::of(&changes, true);
    commit::restore(changes, staging)?;
    effects.put_in_force(machine, None, progress)
}
