//! Gives a Node that exists its new labels. kubelet itself sets them only as it registers.

use std::collections::BTreeMap;

use crate::base::error::Result;
use crate::boot::machine::Machine;
use crate::boot::reach::{Labels, NodeApi};
use crate::boot::report::progress::count;
use crate::desired::model::Startup;
use crate::write::undo::{Undo, UndoEntry};

pub fn update(labels: &Labels, startup: &Startup, machine: &Machine, undo: &mut Undo) -> Result<()> {
    if labels.wanted == labels.present || !machine.has_services() {
        return Ok(());
    }
    undo.note_durably([UndoEntry::Labels(labels.present.clone())])?;
    tracing::info!("changing {} of the Node", count(labels.wanted.len(), "label"));
    set(&labels.wanted, startup, machine)
}

pub fn set(labels: &BTreeMap<String, Option<String>>, startup: &Startup, machine: &Machine) -> Result<()> {
    let Some(cluster) = &startup.membership else { return Ok(()) };
    NodeApi::new(cluster, &startup.network, &machine.root, &machine.aws)?.set_labels(labels)
}
