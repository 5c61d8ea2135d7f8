//! What `run` or `apply` would do, and what it would need. Nothing here changes the machine, or prints a secret.

mod diff;
mod entry;
mod iam;
mod paths;
mod policy;
mod reach;
mod scratch;
mod steps;
mod subject;
mod wildcards;

pub use subject::{Named, PlanSubject};
pub use wildcards::Narrowing;

use self::entry::Plan;
use self::scratch::Scratch;
use self::steps::Due;
use crate::base::error::Result;
use crate::boot::reach::Reach;
use crate::boot::state::{State, read_manifest};
use crate::config::spec::{File, NodePath};
use crate::desired::model::Author;
use crate::desired::resolve::{self, Means, Opening};
use crate::host::{Root, is_privileged};
use crate::write::changes::{Changes, Rules};
use crate::write::manifest::Manifest;

pub struct PlanOptions {
    pub opens_secrets: bool,
    pub prune: bool,
    pub force: bool,
}

pub fn make(subject: &PlanSubject, root: &Root, options: PlanOptions) -> Result<Plan> {
    let PlanSubject { spec, state, has_typical_facts, .. } = subject;
    if *has_typical_facts && (spec.cluster.is_some() || subject.uses_facts()) {
        tracing::warn!("this is not an instance, so the plan shows typical facts; --facts gives others");
    }
    // Whoever cannot read the manifest cannot read the secrets in it either.
    let mut manifest =
        read_manifest(root).or_else(|error| if is_privileged() { Err(error) } else { Ok(Manifest::default()) })?;
    manifest.record_edits(root, None)?;
    if root.exists(crate::base::paths::UNDO) {
        tracing::warn!(
            "a change is under way, or was cut short and is first taken back; this plan is for the files as they are"
        );
    }
    let rules = match state {
        Some(_) => Rules::of_apply(options.prune || subject.prunes, options.force),
        None => Rules::of_run(!State::was_ever_written(root, subject.aws.identity()?.id.as_deref())),
    };
    let rules = Rules { is_lenient: *has_typical_facts && root.is_live(), ..rules };

    // KMS and the secret stores are asked only where there is something to compare with.
    let opening = |file: &File| {
        if subject.proposal.does_without(file, root) {
            Opening::Not
        } else if !file.is_secret() || options.opens_secrets {
            Opening::Whole
        } else if root.exists(file.path.as_str()) {
            Opening::IfPossible
        } else {
            Opening::Ciphertext
        }
    };
    let scratch = Scratch::new(options.opens_secrets)?;
    let facts = subject.facts();
    let spool = |_: &NodePath, is_secret| scratch.spool(is_secret);
    let means = Means {
        aws: &subject.aws,
        facts: &facts,
        spool: &spool,
        opening: &opening,
        copies: &subject.proposal.copies,
        is_workstation: *has_typical_facts,
        is_plan: true,
    };
    let mut desired = resolve::desired(spec, &means, &rules.image(root, &manifest))?;
    resolve::withdraw_ssh_keys(root, rules.shared(&manifest), &mut desired)?;
    desired.items.retain(|item| item.author != Author::Internal);
    let changes = Changes::new(root, &desired, &manifest, rules)?;

    let reach = state.as_ref().map(|state| Reach::of(&changes, state, &subject.aws)).transpose()?.unwrap_or_default();
    let due = Due::new(state.as_ref(), &changes, &reach);
    let mut entries = steps::disks(&spec.disks, &due);
    entries.extend(steps::accounts(&changes.accounts));
    entries.extend(
        changes.paths.iter().filter(|change| change.is_shown()).map(|change| paths::entry(change, subject.is_secret)),
    );
    entries.extend(steps::activations(&changes.activations(state.is_none())));
    entries.extend(steps::after_writing(spec, &desired.startup, &due, subject.is_secret));
    entries.extend(state.iter().flat_map(|state| reach::deferred(&state.applied.deferred, &spec.deferred)));
    entries.extend(reach::refusals(&reach));
    Ok(Plan { entries, refusal: changes.refuse_conflicts().and(reach.refuse()).err() })
}
