//! A boot of a node that has a revision: after a reboot, or a failure.

use super::report::Step;
use super::report::progress::count;
use super::run::Run;
use super::state::{Proposal, State, once, read_manifest, this_boot};
use super::steps::{disks, fetch, reopen, write};
use super::terms::{Fetches, Terms};
use crate::base::error::Result;
use crate::desired::given::DocumentLocation;
use crate::desired::model::{Audience, Startup};
use crate::desired::resolve::{self, Means, Opening};
use crate::host::Staging;
use crate::remote::fetch::Copies;
use crate::write::changes::{Changes, Removes, Rules};
use crate::write::disks::{InUse, stored};

const APPLIED: &str = "already applied (--force applies it afresh)";

pub fn resume(run: &mut Run, state: State) -> Result<Startup> {
    run.records.state = state;
    let startup = current_startup(run)?;
    run.progress.end(APPLIED);
    let Run { machine, progress, records, .. } = run;
    let mounted = disks::mount(&stored(&machine.root)?, InUse::Pause, machine, progress)?;
    let has_new_disk = mounted != records.state.filesystems;
    if records.state.applied.is_mixed || (has_new_disk && has_lost_a_file(run)?) {
        let mut state = State { filesystems: mounted, ..run.records.state.clone() };
        forget_started_units(&mut state);
        let terms = Terms { rules: Rules::REPAIR, is_exact: false, fetches: Fetches::WhatIsNotIntact };
        return rewrite_current_revision(run, state, terms);
    }
    if has_new_disk {
        run.records.state.filesystems = mounted;
        run.records.save_state()?;
    }
    let types = run.records.state.applied.instance_type.as_ref().zip(run.machine.instance.r#type.as_ref());
    if types.is_some_and(|(old, new)| old != new)
        && let Some(renewed) = renew(run, "the instance's type has changed, and its files are still for the old one")
    {
        return Ok(renewed);
    }
    restore(run, startup)
}

/// The startup of the revision in `run.records`. From here on the run uses that revision's reporters and proxy.
pub fn current_startup(run: &mut Run) -> Result<Startup> {
    run.records.state.current.name_in(&mut run.progress.status);
    if let Some(stored) = &run.records.state.applied.startup {
        run.audience = Audience::from(stored);
        run.machine.aws = run.machine.aws.with(&stored.network)?;
    }
    let startup = reopen::startup(&run.records, &run.machine)?;
    run.audience = Audience::from(&startup);
    run.machine.aws = run.machine.aws.with(&startup.network)?;
    Run::set_listeners(run.listeners());
    Ok(startup)
}

/// Resolves the current revision with the facts of now. A node with its old files is better than none, so a failure is
/// only a warning, which `otherwise` starts.
pub fn renew(run: &mut Run, otherwise: &str) -> Option<Startup> {
    let status = run.progress.status.clone();
    let audience = run.audience.clone();
    let aws = run.machine.aws.clone();
    let mut state = run.records.state.clone();
    // A condition may have enabled other units.
    if !run.records.session.has(this_boot::FILES) {
        forget_started_units(&mut state);
    }
    let removes = if state.applied.is_pruned { Removes::All } else { Removes::Generated };
    let terms = Terms { rules: Rules { removes, ..Rules::REPAIR }, is_exact: true, fetches: Fetches::WhatIsMissing };
    match rewrite_current_revision(run, state, terms) {
        Ok(startup) => Some(startup),
        Err(error) => {
            run.progress.status = status;
            run.audience = audience;
            run.machine.aws = aws;
            tracing::warn!("{otherwise}; run `nodeboot apply`: {error}");
            None
        }
    }
}

/// So that this boot gives the units their orders again.
fn forget_started_units(state: &mut State) {
    state.done.remove(once::UNITS);
    state.done.remove(once::LATE_UNITS);
}

fn rewrite_current_revision(run: &mut Run, state: State, terms: Terms) -> Result<Startup> {
    let proposal = Proposal::of_revision(&state, &state.current, &run.machine.aws, &run.machine.root)?;
    run.take_for_good(proposal, terms, state)
}

fn has_lost_a_file(Run { machine, records, .. }: &Run) -> Result<bool> {
    let manifest = read_manifest(&machine.root)?;
    let Some(path) = disks::lost_file(&machine.root, &manifest) else { return Ok(false) };
    let has_documents = records.state.current.unlisted_base != Some(DocumentLocation::Unknown);
    if has_documents {
        tracing::info!("a disk is new, and {path} is not as it was written, so the files are written again");
    } else {
        tracing::warn!("a disk is new, and {path} is not as it was written; run the node's document again");
    }
    Ok(has_documents)
}

/// Puts back what lived under /run.
fn restore(Run { machine, progress, records, .. }: &mut Run, mut startup: Startup) -> Result<Startup> {
    let root = machine.root.clone();
    let mut manifest = read_manifest(&root)?;
    let staging = Staging::new(&root)?;
    if manifest.unsettled_since.is_some() {
        records.expect_edits_to(&mut manifest);
    }
    machine.secrets.learn(&root, &manifest, startup.secrets());
    if records.session.has(this_boot::FILES) || startup.volatile.is_empty() {
        progress.skip(Step::Fetch, APPLIED);
        progress.skip(Step::Write, APPLIED);
        records.session.mark(this_boot::FILES);
        return Ok(startup);
    }
    let resolve = |means: &Means| resolve::restored(&startup.volatile, means, &root);
    let desired = fetch::fetch(resolve, &|_| Opening::Whole, &Copies::new(), &staging, machine, progress)?;
    progress.begin(Step::Write);
    write::restore(Changes::new(&root, &desired, &manifest, Rules::RESTORE)?, &staging, machine, progress)?;
    machine.secrets.learn(&root, &manifest, []);
    records.record_for_this_boot(this_boot::FILES)?;
    progress.end(format!("{} under /run restored", count(desired.items.len(), "path")));
    startup.opened.extend(desired.startup.opened);
    Ok(startup)
}

pub fn warn_of_secrets_that_a_reboot_lacks(state: &State) {
    let has_withheld = state.applied.startup.as_ref().is_some_and(Startup::has_withheld);
    if has_withheld && let Some(origin) = state.current.unreadable_document() {
        tracing::warn!(
            "a reboot will lack the secrets that stand in {origin}, which cannot be read again; \
             give a file or a URL, or name a source for each secret"
        );
    }
}
