//! The current revision's startup, with the secrets that the state does not hold.

use crate::base::error::{Context, Error, Result};
use crate::boot::machine::Machine;
use crate::boot::state::{Proposal, Records, this_boot};
use crate::config::spec::{Extent, File, NodePath, Purpose};
use crate::desired::model::{Audience, Author, Startup, Volatile};
use crate::desired::resolve::{self, Means, Merged, Opening};
use crate::host::store::folder_in_memory;
use crate::remote::fetch::Spool;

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
    let proposal = Proposal::of_revision(state, &state.current, &machine.aws, root)?;
    let loader = proposal.loader(&machine.aws, &machine.aws);
    let merged = Merged::load(&loader, &proposal.documents, &machine.aws, &mut Audience::default())?;
    let included = loader.into_included();
    if let Some(whole) = state.applied.sealed.as_ref().and_then(|sealed| sealed.open(&merged.documents)) {
        return Ok(whole);
    }
    for origin in proposal.changed_documents(&included, &merged.digest) {
        tracing::warn!(
            "{origin} has changed since it was applied, and this boot has taken its secrets as they are now; \
             `nodeboot apply` takes the rest"
        );
    }
    let spec = merged.check(Extent::Whole, root, &machine.aws)?.spec;
    let aws = machine.aws.with(&spec.network)?;
    let folder = folder_in_memory(root)?;
    let is_needed = |file: &File| match stored {
        _ if file.purpose == Purpose::Script => stored.is_none_or(|stored| stored.hooks().any(|hook| hook.is_withheld)),
        Some(stored) => stored.withheld_paths().any(|path| *path == file.path),
        None => file.path.is_volatile(),
    };
    let opening = |file: &File| if is_needed(file) { Opening::Whole } else { Opening::Not };
    let spool = |_: &NodePath, _| -> Box<dyn Spool> { Box::new(&folder) };
    let means = Means {
        aws: &aws,
        facts: &aws,
        spool: &spool,
        opening: &opening,
        copies: &proposal.copies,
        is_workstation: false,
        is_plan: false,
    };
    if let Some(stored) = stored {
        let listed = resolve::listed(&spec, &means, root)?;
        return stored.clone().completed(listed.startup, &listed.items);
    }
    let desired = resolve::desired(&spec, &means, root)?;
    let under_run = desired.items.iter().filter(|item| item.path.is_volatile() && item.author != Author::Internal);
    let volatile = under_run.filter_map(|item| Volatile::in_memory(item).transpose()).collect::<Result<_, Error>>()?;
    Ok(Startup { volatile, ..desired.startup })
}
