//! A boot of a node that has been configured: after a reboot, or a failure.

use std::collections::HashSet;

use super::decide::Repair;
use super::interruption::Listeners;
use super::progress::count;
use super::run::Run;
use super::{activations, configure, disks};
use crate::base::error::{Error, Result};
use crate::boot::report::Step;
use crate::boot::state::{Base, State, applied_startup, once};
use crate::config::spec::File;
use crate::desired::given::Documents;
use crate::desired::model::{Author, Desired, Startup};
use crate::desired::resolve::{self, Opening};
use crate::host::{Staging, systemd};
use crate::write::changes::{Changes, Rules};
use crate::write::commit;
use crate::write::disks::{InUse, stored};
use crate::write::manifest::Manifest;

const APPLIED: &str = "already applied (--force applies it afresh)";

pub fn resume(run: &mut Run, state: State, given: &Documents) -> Result<()> {
    let root = run.machine.root.clone();
    run.progress.status.config_digest = Some(state.config_digest.clone());
    (run.startup, _) = applied_startup(&state, given, &run.machine.aws, &root)?;
    run.machine.aws = run.machine.aws.with(&run.startup.network)?;
    Listeners::new(&run.machine, &run.startup, Vec::new()).register();
    run.records.state = state;
    run.progress.end(APPLIED);
    let mounted = disks::mount(run, &stored(&root)?, InUse::Pause)?;
    if mounted != run.records.state.filesystems {
        let state = State { filesystems: mounted, ..run.records.state.clone() };
        match disks::lost_file(&root, &Manifest::read(&root)?) {
            Some(path) if state.base == Base::Unknown => {
                tracing::warn!("a disk is new, and {path} is not as it was written; run the node's document again");
            }
            Some(path) => {
                tracing::info!("a disk is new, and {path} is not as it was written, so the files are written again");
                return rewrite(run, state);
            }
            None => {}
        }
        run.records.state = state;
        run.records.save_state()?;
    }
    let (manifest, staging) = (Manifest::read(&root)?, Staging::new(&root)?);
    run.records.unsettled_since = manifest.unsettled_since;
    run.machine.learn_secrets(&manifest, &run.startup);
    if run.records.session.has_files || run.startup.volatile.is_empty() {
        [Step::Fetch, Step::Write].into_iter().for_each(|step| run.progress.skip(step, APPLIED));
        return Ok(());
    }
    let volatile = run.startup.volatile.clone();
    let desired =
        configure::fetch_with(run, &staging, &|_| Opening::Whole, |means| resolve::restored(&volatile, means, &root))?;
    restore(run, &desired, &manifest, &staging)
}

pub fn repair(run: &mut Run, repair: Repair, state: State, given: &Documents) -> Result<()> {
    match repair {
        Repair::NoStartup => reload(run, state, given),
        Repair::Unfinished if state.base != Base::Unknown => rewrite(run, state),
        Repair::Unfinished => {
            tracing::warn!("a write step was cut short, so old and new files may be mixed; run it again");
            resume(run, state, given)
        }
        Repair::NewType => {
            resume(run, state, given)?;
            regenerate_if_possible(run, "the instance's type has changed, and its files are still for the old one");
            Ok(())
        }
    }
}

fn restore(run: &mut Run, desired: &Desired, manifest: &Manifest, staging: &Staging) -> Result<()> {
    let root = run.machine.root.clone();
    let changes = Changes::new(&root, desired, manifest, Rules::RESTORE)?;
    let needs_reload = configure::has_units(&changes) && run.machine.has_services();
    let activations = changes.activations(true);
    commit::restore(changes, staging)?;
    if needs_reload {
        run.progress.waiting(systemd::reload)?;
    }
    activations::run(&activations, true, &run.machine, &mut run.progress)?;
    run.startup.opened.extend(desired.startup.opened.clone());
    run.machine.learn_secrets(manifest, &run.startup);
    run.records.session.has_files = true;
    run.records.save_session()?;
    run.progress.end(format!("{} under /run restored", count(desired.items.len(), "path")));
    Ok(())
}

/// As the first release did: the documents give the startup, and what lives under /run.
fn reload(run: &mut Run, state: State, given: &Documents) -> Result<()> {
    let (root, configuration) = (run.machine.root.clone(), configure::load(run, given)?);
    run.records.state = state;
    let (manifest, staging) = (Manifest::read(&root)?, Staging::new(&root)?);
    let is_needed = |file: &File| if file.path.is_volatile() { Opening::Whole } else { Opening::Not };
    let mut desired =
        configure::fetch_with(run, &staging, &is_needed, |means| resolve::desired(&configuration.spec, means, &root))?;
    run.startup = Startup { is_from_version_1: true, ..std::mem::take(&mut desired.startup) };
    desired.items.retain(|item| item.path.is_volatile());
    desired.items.iter_mut().for_each(|item| item.overwrite = None);
    restore(run, &Desired { items: desired.items, ..Desired::default() }, &manifest, &staging)
}

/// Makes the files those of the configuration that the state is about.
fn rewrite(run: &mut Run, mut state: State) -> Result<()> {
    let documents = Documents::of_node(&state, None, &run.machine.aws, &run.machine.root)?;
    let resolved = configure::resolve(run, &documents, &mut state, Rules::REPAIR, InUse::Pause)?;
    configure::describe(run, &mut state, &resolved, &[])?;
    state.done.retain(|key| ![once::UNITS, once::LATE_UNITS].contains(&key.as_str()));
    configure::commit(run, &resolved, state)
}

/// A node with its old files is better than none. `otherwise` starts the warning.
pub fn regenerate_if_possible(run: &mut Run, otherwise: &str) {
    let (startup, steps) = (run.startup.clone(), run.progress.status.clone());
    if let Err(error) = regenerate(run) {
        (run.startup, run.progress.status) = (startup, steps);
        tracing::warn!("{otherwise}; run `nodeboot apply`: {error}");
    }
}

/// Only the generated files and the templates, and only from the very documents that were applied.
fn regenerate(run: &mut Run) -> Result<()> {
    let root = run.machine.root.clone();
    let (mut state, volatile) = (run.records.state.clone(), run.startup.volatile.clone());
    let configuration = configure::load(run, &Documents::of_node(&state, None, &run.machine.aws, &root)?)?;
    if configuration.digest != state.config_digest {
        return Err(Error::failed("the configuration has changed too"));
    }
    let is_needed = |file: &File| {
        if file.template || file.keeps_contents() || file.is_archive() { Opening::Whole } else { Opening::Not }
    };
    let mut resolved = configure::fetch(run, configuration, Rules::REPAIR, &is_needed)?;
    let (spec, desired) = (&mut resolved.configuration.spec, &mut resolved.desired);
    let templates: HashSet<_> = spec.files.iter().filter(|file| file.template).map(|file| &file.path).collect();
    desired
        .items
        .retain(|item| matches!(item.author, Author::Agent | Author::Internal) || templates.contains(&item.path));
    (desired.users, desired.groups, spec.units) = Default::default();
    desired.startup.keep_volatile(volatile);
    let sealed_by = applied_startup(&state, &Documents::default(), &run.machine.aws, &root)?.1;
    configure::describe(run, &mut state, &resolved, &sealed_by)?;
    configure::commit(run, &resolved, state)
}
