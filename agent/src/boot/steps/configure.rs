//! The pieces of the load, fetch and write steps, which a first boot, a repair and `apply` all share.

use std::collections::BTreeSet;

use super::interruption::Listeners;
use super::progress::count;
use super::run::Run;
use super::{activations, disks};
use crate::base::error::Result;
use crate::boot::report::Step;
use crate::boot::state::{State, once};
use crate::config::spec::{Extent, File, NodePath};
use crate::desired::given::Documents;
use crate::desired::kube::Configured;
use crate::desired::model::{Author, Desired, Kind, Startup};
use crate::desired::resolve::{self, Configuration, Means, Merged, Opening};
use crate::host::{Staging, systemd};
use crate::remote::load::Seen;
use crate::write::changes::{Changes, Rules};
use crate::write::commit::{self, Placed};
use crate::write::disks::InUse;
use crate::write::encoding::encode;
use crate::write::manifest::Manifest;

/// All that the write step starts from.
pub struct Resolved {
    pub configuration: Configuration,
    pub desired: Desired,
    /// With the edits that earlier scripts and hooks made.
    pub manifest: Manifest,
    pub staging: Staging,
    pub rules: Rules,
}

/// The load, disks and fetch steps. `state` learns of the filesystems.
pub fn resolve(
    run: &mut Run,
    documents: &Documents,
    state: &mut State,
    rules: Rules,
    in_use: InUse,
) -> Result<Resolved> {
    let configuration = load(run, documents)?;
    state.filesystems.extend(disks::mount(run, &configuration.spec.disks(), in_use)?);
    fetch(run, configuration, rules, &|_| Opening::Whole)
}

pub fn load(Run { machine, progress, startup, .. }: &mut Run, documents: &Documents) -> Result<Configuration> {
    progress.begin(Step::Load);
    let merged = Merged::load(documents, &machine.aws, &machine.aws, startup)?;
    progress.status.config_digest = Some(merged.digest.clone());
    let detail = count(merged.count, "document");
    let configuration = merged.check(Extent::Whole, &machine.root, &machine.aws)?;
    machine.aws = machine.aws.with(&configuration.spec.network)?;
    *startup = Startup::new(&configuration.spec, Configured::default());
    Listeners::new(machine, startup, Vec::new()).register();
    progress.end(detail);
    Ok(configuration)
}

pub fn fetch(
    run: &mut Run,
    configuration: Configuration,
    rules: Rules,
    opening: &(dyn Fn(&File) -> Opening + Sync),
) -> Result<Resolved> {
    let Run { machine, startup, .. } = run;
    let mut manifest = Manifest::read(&machine.root)?;
    commit::settle(&machine.root, &machine.store, &mut manifest)?;
    machine.learn_secrets(&manifest, startup);
    let (staging, image) = (Staging::new(&machine.root)?, rules.image(&machine.root, &manifest));
    let desired = fetch_with(run, &staging, opening, |means| resolve::desired(&configuration.spec, means, &image))?;
    Ok(Resolved { configuration, desired, manifest, staging, rules })
}

/// The fetch step, around `work`.
pub fn fetch_with(
    Run { machine, progress, .. }: &mut Run,
    staging: &Staging,
    opening: &(dyn Fn(&File) -> Opening + Sync),
    work: impl FnOnce(&Means) -> Result<Desired>,
) -> Result<Desired> {
    progress.begin(Step::Fetch);
    let spool = |path: &NodePath, _| staging.spool(path);
    let desired =
        work(&Means { aws: &machine.aws, facts: &machine.aws, spool: &spool, opening, is_workstation: false })?;
    machine.secrets.learn_fetched(&desired);
    progress.end(format!("{}, {} decrypted", count(desired.sources, "source"), desired.decrypted));
    progress.begin(Step::Write);
    Ok(desired)
}

/// Makes `state` that of a node with this configuration, and gives the keys of what is new to it.
/// `sealed_by` are the documents of secrets that the startup has inherited.
pub fn describe(run: &mut Run, state: &mut State, resolved: &Resolved, sealed_by: &[Seen]) -> Result<BTreeSet<String>> {
    let Resolved { configuration, desired, .. } = resolved;
    let Configuration { spec, documents, digest, awaits_call } = configuration;
    let is_known = |origin: &String| documents.iter().any(|document| document.origin == *origin);
    let needs_all = !desired.secret_origins.iter().all(is_known);
    let holds = |document: &&Seen| document.is_secret || needs_all || desired.secret_origins.contains(&document.origin);
    let holders: Vec<_> = documents.iter().filter(holds).chain(sealed_by).collect();
    let depends_on_type = spec.cluster.is_some() || spec.files.iter().any(|file| file.template);
    state.instance_type =
        run.machine.instance.r#type.clone().filter(|_| depends_on_type).or(state.instance_type.take());
    state.config_digest.clone_from(digest);
    state.done.extend(awaits_call.then(|| once::AWAITS_CALL.into()));
    run.startup = desired.startup.clone();
    state.adopt(&desired.startup, &holders)
}

/// A boot holds kubelet from the first rename on, and `apply` never does.
pub fn place<'a>(
    run: &mut Run,
    mut changes: Changes<'a>,
    state: &State,
    staging: &'a Staging,
    holds: bool,
) -> Result<Placed<'a>> {
    let Run { machine, coordinator, progress, records, startup, has_scripts, .. } = run;
    let has_hooks = machine.skips(Step::Pre).is_none() && startup.pre.len() + startup.post.len() > 0;
    changes.manifest.unsettled_since = (has_hooks || *has_scripts).then(|| records.expect_edits());
    let (needs_reload, activations) = (has_units(&changes) && machine.has_services(), changes.activations(holds));
    let placed =
        commit::place(changes, &encode(state)?, state.instance_id.as_deref(), staging, &machine.store, || {
            if holds { coordinator.hold_kubelet() } else { Ok(()) }
        })?;
    if needs_reload {
        progress.waiting(systemd::reload)?;
    }
    // A setting that the kernel refuses must not stay, to fail each later boot.
    if let Err(error) = activations::run(&activations, holds, machine, progress) {
        drop(placed);
        activations::undo(&activations, machine, progress);
        return needs_reload.then(systemd::reload).transpose().and(Err(error));
    }
    machine.learn_secrets(placed.manifest(), startup);
    Ok(placed)
}

/// The whole write step of a boot. Once this returns, the files and `state` are durable.
pub fn commit(run: &mut Run, resolved: &Resolved, state: State) -> Result<()> {
    let (Resolved { configuration, desired, manifest, staging, rules }, root) = (resolved, run.machine.root.clone());
    let changes = Changes::new(&root, desired, manifest, *rules)?;
    place(run, changes, &state, staging, true)?.finish(&run.machine.store, &run.startup)?;
    run.records.state = state;
    (run.records.session.has_new_config, run.records.session.has_files) = (true, true);
    run.records.save_session()?;
    let files =
        desired.items.iter().filter(|item| matches!(item.kind, Kind::File(_)) && item.author != Author::Internal);
    run.progress.end(format!("{}, {}", count(files.count(), "file"), count(configuration.spec.units.len(), "unit")));
    Ok(())
}

/// Whether systemd has to read its files again.
pub fn has_units(changes: &Changes) -> bool {
    changes.earlier.is_unfinished || changes.written().any(|path| path.contains("/systemd/system"))
}
