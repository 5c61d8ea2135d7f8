//! What the agent wrote, and nothing wants any more.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::change::{Action, Change, ExistingPath};
use super::renames::OLD_PLACE;
use super::rules::{OnEdit, Removes, Rules};
use crate::base::error::Result;
use crate::config::spec::{Mode, Opaque};
use crate::desired::model::{Author, Contents, Desired, Kind};
use crate::host::Root;
use crate::remote::fetch::Blob;
use crate::write::manifest::{Addition, Had, Look, Manifest, PriorState, Record};

/// The removals, with what a folder holds before the folder. Each path that is dealt with leaves the manifest.
pub fn of_unwanted<'a>(
    root: &Root,
    desired: &Desired,
    manifest: &mut Manifest,
    rules: Rules,
) -> Result<Vec<Change<'a>>> {
    if manifest.paths.is_empty() || desired.is_partial {
        return Ok(Vec::new());
    }
    let is_directory: HashMap<_, _> =
        desired.items.iter().map(|item| (item.path.as_str(), matches!(item.kind, Kind::Directory))).collect();
    let parents: HashSet<&str> =
        is_directory.keys().flat_map(|path| path.match_indices('/').map(|(end, _)| path.split_at(end).0)).collect();
    let is_wanted = |path: &str, record: &Record| match is_directory.get(path) {
        Some(is_directory) => *is_directory == record.is_directory(),
        // One that stands in the place of the image's file or link does so only while it is listed.
        None => record.is_directory() && parents.contains(path) && record.before != PriorState::Kept,
    };
    let unwanted =
        manifest.paths.iter().filter(|(path, record)| rules.removes(record.author) && !is_wanted(path, record));
    let located = unwanted.map(|(path, record)| Ok((path, record, Change::at(root, path, record.author)?)));
    let mut unwanted = located.collect::<Result<Vec<_>>>()?;
    unwanted.sort_by(|(.., one), (.., other)| other.target.cmp(&one.target));
    let mut changes = Vec::new();
    let mut gone = HashSet::new();
    let mut forgotten = Vec::new();
    for (path, record, mut change) in unwanted {
        change.action = Action::Keep;
        change.was_secret = record.is_secret;
        match withdraw(root, &mut change, record, rules, &gone)? {
            Err(why) if record.author != Author::Internal => {
                tracing::warn!("{path} is no longer wanted, but stays: {why}");
            }
            Err(_) => {}
            // Something of another kind takes its place, and the image's file waits until that goes too.
            Ok(()) if record.before == PriorState::Kept && is_directory.contains_key(path.as_str()) => {
                change.put = None;
                if change.found.is_some() {
                    change.replace(Kind::Absent);
                }
            }
            // The file is not the agent's to remove, but `clean` must still know of it.
            Ok(()) if record.is_secret && record.before == PriorState::Same && change.found.is_some() => {}
            Ok(()) => forgotten.push(path.clone()),
        }
        if change.action == Action::Remove {
            gone.insert(change.target.clone());
        }
        if change.action != Action::Keep {
            if change.path.starts_with(&format!("{OLD_PLACE}/")) {
                change.path = root.shown(&change.target);
            }
            changes.push(change);
        }
    }
    for path in &forgotten {
        manifest.paths.remove(path);
    }
    for (path, record) in &mut manifest.paths {
        let is_unlisted = record.author == Author::User && !is_directory.contains_key(path.as_str());
        if is_unlisted && rules.removes(Author::User) && record.is_directory() && parents.contains(path.as_str()) {
            changes.extend(make_plain_parent(root, path, record)?);
        }
    }
    Ok(changes)
}

/// The inner error says why the path stays.
fn withdraw(
    root: &Root,
    change: &mut Change,
    record: &Record,
    rules: Rules,
    gone: &HashSet<PathBuf>,
) -> Result<Result<(), &'static str>> {
    let found = change.found.as_deref();
    if let Some(file) = found
        && file.metadata.is_file()
        && !record.additions.is_empty()
        && !record.has_own_base
    {
        if file.metadata.len() > 0 && record.additions.iter().all(Addition::is_empty) {
            give_back_attributes(change, record);
            return Ok(Ok(()));
        }
        let Some(rest) = record.around_addition(&file.blob().bytes()?).map(|(start, end)| [start, end].concat()) else {
            return Ok(Ok(()));
        };
        change.mode = Some(record.had.map_or(file.attributes().mode, |had| had.mode));
        change.ids = record.had.map_or(file.ids(), Had::ids);
        if rest.is_empty() && record.before == PriorState::Nothing {
            change.replace(Kind::Absent);
        } else {
            change.replace(Kind::File(Contents::Whole(Blob::Memory(Opaque::new(rest)))));
        }
        return Ok(Ok(()));
    }
    let Ok(look) = Look::of(&change.path, &change.target, found.map(|found| &found.metadata)) else {
        return Ok(Err("it cannot be read; if it is to go, move it away"));
    };
    let is_forced = rules.on_edit == OnEdit::Overwrite && rules.removes == Removes::All;
    let original = ExistingPath::at(root, &root.resolve_entry(record.original(&change.path))?)?;
    match (record.before, found, original) {
        (PriorState::Same, ..) => give_back_attributes(change, record),
        (PriorState::Nothing | PriorState::Lost, None, _) => {}
        (_, Some(found), _) if found.metadata.is_dir() && !record.is_directory() => {
            return Ok(Err("it is now a directory"));
        }
        (_, Some(_), _) if !record.is_intact(&look) && !is_forced => {
            return Ok(Err("it has been edited; if it is to go, move it away"));
        }
        (_, Some(found), _) if record.is_hard_link && found.attributes().links == 1 && !is_forced => {
            return Ok(Err("it is no longer a link, but the only name of its contents; if it is to go, move it away"));
        }
        (_, Some(found), _) if found.metadata.is_dir() && !is_emptied(found, gone) => {
            return Ok(Err("it holds other things"));
        }
        (PriorState::Nothing, ..) => change.replace(Kind::Absent),
        (PriorState::Kept, _, Some(original)) => {
            change.replace_with_copy(&original)?;
            if let Some(had) = record.had {
                change.mode = Some(had.mode);
                change.ids = had.ids();
            }
        }
        _ => return Ok(Err("the image had something there, which was too large or too private to keep")),
    }
    Ok(Ok(()))
}

/// A folder that is no longer listed, but holds what is, becomes as it would be if it had never been listed.
fn make_plain_parent<'a>(root: &Root, path: &str, record: &mut Record) -> Result<Option<Change<'a>>> {
    let mut change = Change { action: Action::Keep, ..Change::at(root, path, record.author)? };
    let had = match (record.before, record.had) {
        (PriorState::Same, Some(had)) => had,
        (PriorState::Same, None) => return Ok(None),
        _ => Had { mode: Mode(0o755), user: 0, group: 0 },
    };
    give_back_attributes(&mut change, &Record { had: Some(had), ..record.clone() });
    *record = Record { author: Author::Internal, mode: None, owner: None, ..record.clone() };
    Ok((change.action == Action::Update).then_some(change))
}

/// To one of the image's own files or folders, if it still has those that a document gave it. A secret stays closed.
fn give_back_attributes(change: &mut Change, record: &Record) {
    let (Some(had), Some(found)) = (record.had, change.found.as_deref()) else { return };
    let is_as_given = record.mode.is_none_or(|mode| mode == found.attributes().mode) && record.edits.owner.is_none();
    let was_given_any = record.mode.is_some() || record.owner.is_some();
    let is_same_kind = found.metadata.is_dir() == record.is_directory() && !found.metadata.is_symlink();
    let differs = had.mode != found.attributes().mode || !had.ids().are_those_of(found.attributes());
    if was_given_any && is_as_given && is_same_kind && !record.is_secret && differs {
        change.action = Action::Update;
        change.mode = Some(had.mode);
        change.ids = had.ids();
    }
}

fn is_emptied(directory: &ExistingPath, gone: &HashSet<PathBuf>) -> bool {
    let Ok(mut entries) = directory.at.read_dir() else { return false };
    entries.all(|entry| entry.is_ok_and(|entry| gone.contains(&entry.path())))
}
