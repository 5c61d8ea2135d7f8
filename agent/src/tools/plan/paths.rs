//! The change at a path, as an entry of the plan.

use std::fs::Metadata;

use super::diff;
use super::entry::{PlanEntry, nearby};
use crate::base::problem::Place;
use crate::desired::model::{Contents, Kind};
use crate::write::changes::{Action, Change};

/// With `hides_all`, a document came from a secret store.
pub fn entry(change: &Change, hides_all: bool) -> PlanEntry {
    let found = change.found.as_deref();
    let (kind, is_kind): (_, fn(&Metadata) -> bool) = match (change.item.map(|item| &item.kind), found) {
        (Some(Kind::File(_)), _) => ("file", Metadata::is_file),
        (Some(Kind::Directory), _) => ("directory", Metadata::is_dir),
        (Some(Kind::HardLink(_)), _) => ("hard link", |found| !found.is_dir()),
        (Some(Kind::Symlink(_)), _) | (_, None) => ("link", Metadata::is_symlink),
        (_, Some(found)) if found.metadata.is_dir() => ("directory", |_| true),
        (_, Some(found)) => (if found.metadata.is_symlink() { "link" } else { "file" }, |_| true),
    };
    let place = change.item.map_or(Place::whole("no longer wanted"), |item| item.place.clone());
    let entry = PlanEntry { action: change.action.into(), ..PlanEntry::new(kind, &change.path, &place) };
    if change.action == Action::Remove {
        return entry;
    }
    let Some(item) = change.item else {
        return entry.with([Some("as it was before".into())]);
    };
    let same_kind = found.filter(|found| is_kind(&found.metadata));
    let is_replaced = change.put.is_some();
    let old_mode = same_kind.map(|found| found.attributes().mode);
    let link_target = match &item.kind {
        Kind::Symlink(target) | Kind::HardLink(target) => Some(format!("to {target}")),
        _ => None,
    };
    let mut entry = entry.with([
        link_target,
        (found.is_some() && same_kind.is_none() && is_replaced)
            .then(|| format!("in place of something that is not a {kind}")),
        same_kind
            .filter(|found| found.metadata.is_symlink() && is_replaced)
            .and_then(|found| Some(format!("was {}", found.link().ok()?))),
        change.mode.map(|new| match old_mode {
            Some(old) if old != new => format!("mode {old} -> {new}"),
            _ => format!("mode {new}"),
        }),
        match (&item.owner, change.has_new_owner) {
            (owner, true) => Some(format!("new owner {}", owner.as_ref().map_or("root".into(), ToString::to_string))),
            (owner, false) => owner.as_ref().map(|owner| format!("owner {owner}")),
        },
        item.source.as_ref().map(|source| format!("from {}", nearby(&source.origin()))),
        (kind == "directory" && same_kind.is_some() && is_replaced).then(|| "emptied first".into()),
        (change.action == Action::Conflict).then(|| "a script or hook has edited it".into()),
        item.is_secret.then(|| "secret, not shown".into()),
    ]);
    if let Some(Kind::File(Contents::Whole(new))) = &change.put
        && !item.is_secret
        && change.action != Action::Unknown
    {
        let is_private = [change.mode, old_mode].into_iter().flatten().any(|mode| mode.0 & 0o004 == 0)
            || change.was_secret
            || hides_all;
        if !is_private {
            entry.diff = diff::of_blobs(same_kind.map(|found| found.blob()).as_ref(), new);
        }
        if entry.diff.is_none() {
            entry.details.push("contents not shown".into());
        }
    }
    entry
}
