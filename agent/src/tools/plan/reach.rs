//! What a change reaches on a running node, and what it cannot, as entries of a plan.

use super::entry::{PlanEntry, Sign};
use crate::base::problem::Place;
use crate::boot::reach::Reach;
use crate::config::spec::effect::{self, Deferred};

pub fn units(reach: &Reach) -> impl Iterator<Item = PlanEntry> {
    let restarts = reach.restarts.iter().map(|(unit, cause)| caused("restart", unit, cause));
    restarts.chain(reach.reloads.iter().map(|(unit, cause)| caused("reload", unit, cause)))
}

pub fn pods(reach: &Reach) -> impl Iterator<Item = PlanEntry> {
    reach.pods.iter().map(|reached| caused("static pod", &reached.pod.name, &reached.cause))
}

pub fn removed_labels(reach: &Reach, is_secret: bool) -> impl Iterator<Item = PlanEntry> {
    reach.labels.wanted.iter().filter(|(_, value)| value.is_none()).map(move |(name, _)| PlanEntry {
        action: Sign::Remove,
        ..PlanEntry::new("label", if is_secret { "[secret]" } else { name }, &Place::whole("no longer wanted"))
    })
}

pub fn deferred(before: &Deferred, after: &Deferred) -> impl Iterator<Item = PlanEntry> {
    effect::changed(before, after).map(|(field, effect)| generated("setting", field).with([Some(effect.to_string())]))
}

pub fn refusals(reach: &Reach) -> impl Iterator<Item = PlanEntry> {
    reach.refusals.iter().map(|refusal| PlanEntry {
        action: Sign::Conflict,
        ..generated("setting", &refusal.subject).with([Some(refusal.why.clone())])
    })
}

fn caused(kind: &'static str, name: &str, path: &str) -> PlanEntry {
    generated(kind, name).with([Some(format!("for {path}"))])
}

fn generated(kind: &'static str, name: &str) -> PlanEntry {
    PlanEntry::new(kind, name, &Place::whole("generated"))
}
