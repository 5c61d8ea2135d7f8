//! A node's part in a rollout. The command names only a channel and a claim: what to do stands in the signed object.

use super::apply::{begin, change, propose, return_to};
use super::machine::Target;
use super::run::Run;
use super::state::{Asked, Phase, Revision, State, serials};
use crate::base::error::Result;
use crate::base::paths;
use crate::config::spec::ChannelSection;
use crate::desired::given::Role;
use crate::remote::channel::{self, Answer, AnswerOutcome, Channel, Claim};
use crate::remote::load::Followed;
use crate::write::changes::Rules;

/// `fingerprint` is the channel's, and `rollout` the ID of its claim.
pub fn follow(fingerprint: &str, rollout: u64, target: &Target) -> Answer {
    match take_part(fingerprint, rollout, target) {
        Ok((outcome, detail)) => Answer { rollout, outcome, detail },
        Err(error) => Answer { rollout, outcome: AnswerOutcome::Failed, detail: error.to_string() },
    }
}

fn take_part(fingerprint: &str, rollout: u64, target: &Target) -> Result<(AnswerOutcome, String)> {
    let without_detail = |outcome| Ok((outcome, String::new()));
    // Before the lock, so that a rollout neither waits for a node that is not its own nor touches it.
    match State::read(&target.root)? {
        None if target.root.is_locked(paths::WORK_LOCK) => {}
        None => return without_detail(AnswerOutcome::NotReady),
        Some(state) if section_of(&state, fingerprint).is_none() => return without_detail(AnswerOutcome::OtherChannel),
        Some(_) => {}
    }
    let (mut run, _alive) = match begin(target) {
        Err(_) if !target.root.exists(paths::STATE) => return without_detail(AnswerOutcome::NotReady),
        begun => begun?,
    };
    let Some(section) = section_of(&run.records.state, fingerprint) else {
        return without_detail(AnswerOutcome::OtherChannel);
    };
    // With the lock, so that a late command cannot undo what a later claim has done.
    let channel = fetch(&run, &section)?;
    match channel.rollout.as_ref().filter(|claim| claim.id == rollout) {
        None => without_detail(AnswerOutcome::Superseded),
        Some(claim) if claim.has_failed => Ok(drop_trial(&mut run, &channel, claim)),
        Some(claim) => {
            Ok(take_revision(&mut run, Followed { section, pin: claim.pin.clone(), serial: channel.serial }))
        }
    }
}

fn section_of(state: &State, fingerprint: &str) -> Option<ChannelSection> {
    let section = &state.current.channel.as_ref()?.section;
    (channel::fingerprint(&section.source) == fingerprint).then(|| section.clone())
}

fn fetch(Run { machine, records, .. }: &Run, section: &ChannelSection) -> Result<Channel> {
    let network = records.state.applied.startup.as_ref().map(|startup| startup.network.clone()).unwrap_or_default();
    let seen = serials::read(&machine.root, &records.state).of(&section.source);
    let channel = channel::fetch(&machine.aws.with(&network)?, section, seen)?;
    serials::note(&channel, &machine.root, &machine.store)?;
    Ok(channel)
}

fn take_revision(run: &mut Run, wanted: Followed) -> (AnswerOutcome, String) {
    let status = change(run, |run| {
        let (mut proposal, terms) = propose(run, &Asked::Again, Rules::of_apply(false, false))?;
        proposal.channel.settled = Some(wanted.clone());
        Ok((proposal, terms))
    });
    let current = &run.records.state.current;
    if status != 0 {
        failure(run)
    } else if current.is_replaced_by(Some(&wanted)) {
        (
            AnswerOutcome::Failed,
            "its stub has changed, and it has taken what the new one names; run the rollout again".into(),
        )
    } else if !matches!(run.records.session.phase, Phase::Ended(_) | Phase::AwaitingChecks) {
        (AnswerOutcome::Prepared, String::new())
    } else {
        let mut remarks = Vec::from_iter(
            run.progress.status.degraded.iter().map(|degraded| format!("degraded by {}", degraded.name)),
        );
        let layers = current.documents.iter().filter(|document| document.role == Role::Layer);
        remarks.extend(layers.map(|layer| format!("keeps the layer {}", layer.origin)));
        (AnswerOutcome::Applied, remarks.join("; "))
    }
}

/// Goes back to the last revision that is not on trial.
fn drop_trial(run: &mut Run, channel: &Channel, claim: &Claim) -> (AnswerOutcome, String) {
    let is_on_trial = |revision: &Revision| {
        revision.channel.as_ref().is_some_and(|taken| {
            taken.section.source == channel.url && taken.serial >= claim.since && taken.pin != channel.current
        })
    };
    let state = &run.records.state;
    if !is_on_trial(&state.current) {
        return (AnswerOutcome::Untouched, String::new());
    }
    let Some(earlier) = state.earlier.iter().rfind(|revision| !is_on_trial(revision)).cloned() else {
        return (
            AnswerOutcome::Failed,
            "it no longer remembers the revision that it had; run `nodeboot apply` on it".into(),
        );
    };
    match return_to(run, &earlier, false) {
        0 => (AnswerOutcome::RolledBack, format!("it has {} again", earlier.revision)),
        _ => failure(run),
    }
}

/// The status has the cause with its secrets masked.
fn failure(run: &Run) -> (AnswerOutcome, String) {
    let cause = run.progress.status.error.as_ref().map(|failure| format!("{}: {}", failure.step, failure.message));
    (AnswerOutcome::Failed, cause.unwrap_or_default())
}
