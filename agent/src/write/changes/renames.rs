//! The manifest knows a place by the name that a document gave it. A link can give one place another name, and one
//! name another place. Here the records follow their places, so that nothing is left behind or removed by mistake.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::rules::Rules;
use crate::desired::model::{Author, Desired, Item, Kind};
use crate::host::{Coming, Root};
use crate::write::manifest::{Look, Manifest, PriorState};

/// Starts a second name for a place, for a record whose own name is about to lead elsewhere.
pub const OLD_PLACE: &str = "/.";

pub fn follow(root: &Root, desired: &Desired, manifest: &mut Manifest, rules: Rules) {
    if manifest.paths.is_empty() {
        return;
    }
    let links = coming_links(root, desired, manifest, rules);
    let coming_place = |path: &str| {
        let (parent, name) = path.rsplit_once('/')?;
        let coming = |place: &Path| links.get(place).cloned().unwrap_or(Coming::AsItIs);
        Some(root.resolve_as(Path::new(parent), coming).ok()?.join(name))
    };

    // Names that will lead elsewhere.
    let names = if links.is_empty() { Vec::new() } else { Vec::from_iter(manifest.paths.keys().cloned()) };
    for name in names {
        let Ok(place) = root.resolve_entry(&name) else { continue };
        if coming_place(&name).is_some_and(|coming| coming != place) {
            let real = root.shown(&place);
            let new = if manifest.paths.contains_key(&real) { format!("{OLD_PLACE}{real}") } else { real };
            rename(root, manifest, &name, &new, &place);
        }
    }

    // Places that are wanted under another name.
    let wanted: HashSet<_> = desired.items.iter().map(|item| item.path.as_str()).collect();
    let unwanted = manifest.paths.keys().filter(|path| !wanted.contains(path.as_str()));
    let mut by_place: HashMap<_, _> =
        unwanted.filter_map(|path| Some((root.resolve_entry(path).ok()?, path.clone()))).collect();
    for item in desired.items.iter().filter(|item| item.author != Author::Internal) {
        let new = item.path.as_str();
        if !manifest.paths.contains_key(new)
            && let Some((place, old)) = coming_place(new).and_then(|place| by_place.remove_entry(&place))
        {
            rename(root, manifest, &old, new, &place);
        }
    }
}

/// What is to become of each link that has paths below it, and of each place that is to be such a link.
fn coming_links(root: &Root, desired: &Desired, manifest: &Manifest, rules: Rules) -> HashMap<PathBuf, Coming> {
    let names = manifest.paths.keys().map(String::as_str).chain(desired.items.iter().map(|item| item.path.as_str()));
    let parents: HashSet<&str> =
        names.flat_map(|path| path.match_indices('/').map(|(end, _)| path.split_at(end).0)).collect();
    let mut all = HashMap::new();
    let mut note = |path: &str, link: Option<PathBuf>| {
        let Ok(place) = root.resolve_entry(path) else { return };
        if link != place.read_link().ok() {
            all.insert(place, link.map_or(Coming::Gone, Coming::Link));
        } else {
            all.remove(&place);
        }
    };
    for (path, record) in manifest.paths.iter().filter(|(path, _)| parents.contains(path.as_str())) {
        if rules.removes(record.author) && matches!(record.before, PriorState::Nothing | PriorState::Kept) {
            note(path, root.resolve_entry(record.original(path)).ok().and_then(|original| original.read_link().ok()));
        }
    }
    // An archive is unpacked behind a link that stands for one of its folders.
    let keeps_link =
        |item: &Item| matches!(item.kind, Kind::Directory) && item.archive.is_some() && item.overwrite != Some(true);
    for item in desired.items.iter().filter(|item| parents.contains(item.path.as_str()) && !keeps_link(item)) {
        let link = if let Kind::Symlink(target) = &item.kind { Some(target.into()) } else { None };
        note(item.path.as_str(), link);
    }
    all
}

fn rename(root: &Root, manifest: &mut Manifest, old: &str, new: &str, place: &Path) {
    let Some(mut record) = manifest.paths.remove(old) else { return };
    if record.before == PriorState::Kept {
        record.kept_as.get_or_insert(old.into());
    }
    // A file's hash has its name in it.
    let look = |name: &str| Look::of(name, place, root.inspect(place).ok()?.as_ref()).ok();
    if record.wanted.is_some() && look(old).is_some_and(|look| record.is_intact(&look)) {
        record.written = look(new);
    }
    manifest.paths.insert(new.into(), record);
}
