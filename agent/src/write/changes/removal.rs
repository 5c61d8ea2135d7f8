//! What the agent wrote, and nothing wants any more.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::change::{Action, Change, Found};
use super::rules::{OnEdit, Removes, Rules};
use crate::base::error::Result;
use crate::base::paths;
use crate::config::spec::Opaque;
use crate::desired::model::{Author, Contents, Desired, Kind};
use crate::host::Root;
use crate::remote::fetch::Blob;
use crate::write::manifest::{Addition, Before, Look, Manifest, Record};

/// From the inside out. What is dealt with leaves the manifest.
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
        None => record.is_directory() && parents.contains(path),
    };
    let unwanted =
        manifest.paths.iter().filter(|(path, record)| rules.removes(record.author) && !is_wanted(path, record));
    let located = unwanted.map(|(path, record)| Ok((path, record, Change::at(root, path, record.author)?)));
    let mut unwanted = located.collect::<Result<Vec<_>>>()?;
    unwanted.sort_by(|(.., one), (.., other)| other.target.cmp(&one.target));
    let (mut changes, mut gone, mut forgotten) = (Vec::new(), HashSet::new(), Vec::new());
    for (path, record, mut change) in unwanted {
        (change.action, change.was_secret) = (Action::Keep, record.is_secret);
        match withdraw(root, &mut change, record, rules, &gone)? {
            Err(why) if record.author != Author::Internal => {
                tracing::warn!("{path} is no longer wanted, but stays: {why}");
            }
            Err(_) => {}
            // The file is not the agent's to remove, but `clean` must still know of it.
            Ok(()) if record.is_secret && record.before == Before::Same && change.found.is_some() => {}
            Ok(()) => forgotten.push(path.clone()),
        }
        gone.extend((change.action == Action::Remove).then(|| change.target.clone()));
        changes.extend(change.put.is_some().then_some(change));
    }
    forgotten.iter().for_each(|path| drop(manifest.paths.remove(path)));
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
    if let Some(file) = found.filter(|found| found.metadata.is_file() && !record.additions.is_empty()) {
        if file.metadata.len() > 0 && record.additions.iter().all(Addition::is_empty) {
            return Ok(Ok(()));
        }
        let Some(rest) = record.around_addition(&file.blob().bytes()?).map(|(start, end)| [start, end].concat()) else {
            return Ok(Ok(()));
        };
        (change.mode, change.ids) = (Some(file.attributes().mode), file.ids());
        let is_void = rest.is_empty() && record.before == Before::Nothing;
        change.replace(if is_void {
            Kind::Absent
        } else {
            Kind::File(Contents::Whole(Blob::Memory(Opaque::new(rest))))
        });
        return Ok(Ok(()));
    }
    let Ok(look) = Look::of(&change.path, &change.target, found.map(|found| &found.metadata)) else {
        return Ok(Err("it cannot be read; remove it by hand"));
    };
    let is_forced = rules.on_edit == OnEdit::Overwrite && rules.removes == Removes::All;
    let original = Found::at(root, &root.resolve_entry(paths::original(&change.path))?)?;
    match (record.before, found, original) {
        (Before::Same, ..) | (Before::Nothing | Before::Lost, None, _) => {}
        (_, Some(found), _) if found.metadata.is_dir() && !record.is_directory() => {
            return Ok(Err("it is now a directory"));
        }
        (_, Some(_), _) if !record.is_intact(&look) && !is_forced => {
            return Ok(Err("it has been edited; remove it by hand"));
        }
        (_, Some(found), _) if record.is_hard_link && found.attributes().links == 1 && !is_forced => {
            return Ok(Err("it is no longer a link, but the only name of its contents; remove it by hand"));
        }
        (_, Some(found), _) if found.metadata.is_dir() && !is_emptied(found, gone) => {
            return Ok(Err("it holds other things"));
        }
        (Before::Nothing, ..) => change.replace(Kind::Absent),
        (Before::Kept, _, Some(original)) => change.replace_with_copy(&original)?,
        _ => return Ok(Err("the image had something there, which was too large or too private to keep")),
    }
    Ok(Ok(()))
}

fn is_emptied(directory: &Found, gone: &HashSet<PathBuf>) -> bool {
    directory
        .at
        .read_dir()
        .is_ok_and(|mut entries| entries.all(|entry| entry.is_ok_and(|entry| gone.contains(&entry.path()))))
}
