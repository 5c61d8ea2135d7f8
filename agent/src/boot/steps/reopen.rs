//! The current revision's startup, with the secrets that the state does not hold.

use crate::base::error::{Context, Result};
use crate::boot::machine::Machine;
use crate::boot::reread::Reread;
use crate::boot::state::{Records, this_boot};
use crate::config::spec::{File, NodePath, Purpose};
use crate::desired::model::{Author, Startup, Volatile};
use crate::desired::resolve;

/// A document that has changed or gone costs the node only the secrets that stood in it.
pub fn startup(records: &Records, machine: &Machine) -> Result<Startup> {
    let Some(stored) = &records.state.applied.startup else {
        return from_documents(None, records, machine)
            .context(|| "this node's settings are only in its documents".into());
    };
    if !needs_withheld(stored, records) {
        return Ok(stored.clone());
    }
    Ok(from_documents(Some(stored), records, machine).unwrap_or_else(|error| {
        let lacking = Vec::from_iter(stored.withheld_paths().map(NodePath::as_str)).join(", ");
        let lacking = if lacking.is_empty() { lacking } else { format!(", {lacking} among them") };
        tracing::warn!(
            "this boot goes on without the secrets that stand in its documents{lacking}; run `nodeboot apply`: {error}"
        );
        stored.clone()
    }))
}

fn needs_withheld(stored: &Startup, records: &Records) -> bool {
    let lacks_files = stored.withheld_paths().next().is_some() && !records.session.has(this_boot::FILES);
    let lacks_command =
        stored.clone().commands_mut().any(|(key, command)| command.is_withheld && !records.is_done(&key));
    lacks_files || lacks_command || stored.has_withheld_reporters
}

fn from_documents(stored: Option<&Startup>, records: &Records, machine: &Machine) -> Result<Startup> {
    let state = &records.state;
    let root = &machine.root;
    let reread = Reread::load(state, &machine.aws, root)?;
    if let Some(whole) = state.applied.sealed.as_ref().and_then(|sealed| sealed.open(&reread.merged.documents)) {
        return Ok(whole);
    }
    for origin in reread.proposal.changed_documents(&reread.included, &reread.merged.digest) {
        tracing::warn!(
            "{origin} has changed since it was applied, and this boot has taken its secrets as they are now; \
             `nodeboot apply` takes the rest"
        );
    }
    let is_needed = |file: &File| match stored {
        _ if file.purpose == Purpose::Script => stored.is_none_or(|stored| stored.hooks().any(|hook| hook.is_withheld)),
        Some(stored) => stored.withheld_paths().any(|path| *path == file.path),
        None => file.path.is_volatile(),
    };
    reread.open_in_memory(is_needed, |spec, means| {
        if let Some(stored) = stored {
            let listed = resolve::listed(spec, means, root)?;
            return stored.clone().completed(listed.startup, &listed.items);
        }
        let desired = resolve::desired(spec, means, root)?;
        let under_run = desired.items.iter().filter(|item| item.path.is_volatile() && item.author != Author::Internal);
        let volatile = under_run.filter_map(|item| Volatile::in_memory(item).transpose()).collect::<Result<_>>()?;
        Ok(Startup { volatile, ..desired.startup })
    })
}
