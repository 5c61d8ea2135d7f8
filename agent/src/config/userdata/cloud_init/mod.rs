//! Warns of what cloud-init will skip, or run at another time than the user data suggests.
//!
//! The agent reads far more wrappings than cloud-init does, so the same bytes are read a second time, by its rules.

mod order;
mod part;
mod split;

use std::collections::{BTreeMap, HashMap, HashSet};

use super::UserData;
use super::span::Span;
use crate::base::document::Document;
use crate::base::problem::{Place, Problem};
pub use part::NO_SHEBANG;
use part::{CloudInitPart, PartAction, STILL_BASE64};

const ALTERED: &str = "cloud-init will change this part: it turns each character outside ASCII into an escape such as \
                       \\u2019; keep to ASCII, or give the part `Content-Transfer-Encoding: base64`";

const JOIN: &str = "join the two, or give the later part `merge_how: list(append)+dict(no_replace,recurse_list)`";

/// `found` is what the agent has made of `whole`.
pub fn review(whole: Span<'_>, found: &mut UserData) {
    let stub = found.documents.iter().rfind(|document| document.text.starts_with("#!"));
    if stub.is_none() && found.for_cloud_init.is_empty() {
        return;
    }
    let origin = whole.origin.clone();
    let theirs = enclosing_origins(&found.for_cloud_init, &origin);
    let ours = enclosing_origins(stub, &origin);
    let mut parts = split::parts(whole);
    skip_overwritten(&mut parts);
    let stub = parts.iter().position(|part| ours.contains(&*part.place.origin));
    let is_theirs = |part: &CloudInitPart| theirs.contains(&*part.place.origin);

    let mut warnings = replaced_lists(&parts);
    for (index, part) in parts.iter().enumerate() {
        let is_stub = stub == Some(index);
        let message = match &part.action {
            PartAction::Skip(why) if is_theirs(part) && !why.ends_with(STILL_BASE64) => {
                warnings.push(Problem::shortfall(&part.place, format!("cloud-init will not {why}")));
                continue;
            }
            PartAction::Skip(why) if is_theirs(part) => format!("cloud-init will not {why}"),
            // nodeboot.service reads the stub even if cloud-init skips it, so only the scripts' order suffers.
            PartAction::Skip(why) if is_stub && parts.iter().skip(index).any(|later| later.action.is_late()) => {
                format!("cloud-init will not {why}. Until then, the scripts after this stub run before kubelet")
            }
            PartAction::Skip(_) => continue,
            _ if part.is_altered && (is_stub || is_theirs(part)) => ALTERED.into(),
            _ => continue,
        };
        warnings.push(Problem::warning(&part.place, message));
    }
    warnings.extend(order::warnings(&parts, stub));
    found.warnings.extend(warnings);
    found.after_stub = stub.and_then(|stub| order::after(&parts, stub)).map(|part| part.place.clone());
}

/// The origins of these documents, and of every part around them up to `whole`.
fn enclosing_origins<'a>(documents: impl IntoIterator<Item = &'a Document>, whole: &str) -> HashSet<&'a str> {
    let outer = |origin: &&'a str| {
        if *origin == whole {
            return None;
        }
        origin.rsplit_once(", part ").map(|(outer, _)| outer)
    };
    documents.into_iter().flat_map(|document| std::iter::successors(Some(&*document.origin), outer)).collect()
}

/// Scripts are saved by name before any of them runs, and `runcmd` is saved last.
fn skip_overwritten(parts: &mut [CloudInitPart]) {
    let runcmd = parts.iter().find(|part| part.action.has_runcmd());
    let mut saved: HashMap<_, _> =
        runcmd.iter().map(|part| (CloudInitPart::runcmd_file(), part.place.clone())).collect();
    for part in parts.iter_mut().rev() {
        let Some(file) = part.file.clone() else { continue };
        match saved.get(&file) {
            Some(other) => {
                part.action = PartAction::Skip(format!(
                    "run this, because {other} is saved under the same file name, `{}`; rename one",
                    file.1
                ));
            }
            None => {
                saved.insert(file, part.place.clone());
            }
        }
    }
}

/// Unless told to merge, a cloud-config replaces the lists of those before it.
fn replaced_lists(parts: &[CloudInitPart]) -> Vec<Problem> {
    let mut replacers: BTreeMap<_, &Place> = BTreeMap::new();
    let mut warnings = Vec::new();
    for part in parts.iter().rev() {
        if matches!(part.action, PartAction::IncludeDelivered) {
            warnings.extend(replacers.iter().map(|(list, later)| {
                let message = format!("this `{list}` replaces any in the packed cloud-config; {JOIN}");
                Problem::warning(later, message)
            }));
        }
        let PartAction::Configure { lists, merges } = &part.action else { continue };
        for list in lists {
            if let Some(later) = replacers.get(list) {
                let message =
                    format!("cloud-init will not act on this `{list}`, because that of {later} replaces it; {JOIN}");
                warnings.push(Problem::shortfall(&part.place, message));
            } else if !merges {
                replacers.insert(list, &part.place);
            }
        }
    }
    warnings
}
