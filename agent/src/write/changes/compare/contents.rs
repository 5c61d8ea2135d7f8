//! Whether what is at a path is what is wanted there, leaving aside its mode and owner.

use crate::base::error::{Error, Result};
use crate::config::spec::Opaque;
use crate::desired::kube::path;
use crate::desired::model::{Author, Contents, Item, Kind};
use crate::host::Root;
use crate::remote::fetch::{Blob, SMALL};
use crate::write::changes::change::{Change, ExistingPath};
use crate::write::changes::layout::PathLayout;
use crate::write::changes::rules::{Empties, Removes, Rules};
use crate::write::manifest::{Addition, Had, Look, PriorState, Record};

pub struct ContentsDifference {
    /// `None` if it is as it should be.
    pub put: Option<Kind>,
    /// Both sides could be read.
    pub is_certain: bool,
    /// `put` has all that others have made of the file.
    pub fits_edits: bool,
    pub record: Record,
}

pub fn compare(
    root: &Root,
    item: &Item,
    change: &Change,
    earlier: Option<&Record>,
    rules: Rules,
    linked: Option<&Change>,
    layout: &PathLayout,
) -> Result<ContentsDifference> {
    let found = change.found.as_deref();
    let file = found.filter(|found| found.metadata.is_file());
    let mut record = Record {
        author: item.author,
        is_secret: item.is_secret,
        is_hard_link: matches!(item.kind, Kind::HardLink(_)),
        wanted: wanted(item)?,
        ..Record::default()
    };
    // `None` where it cannot be told.
    let is_same = match &item.kind {
        Kind::File(Contents::Whole(blob)) => match file {
            // It was one more name of another file, and is now to be its own.
            Some(file) if file.attributes().links > 1 && earlier.is_some_and(|earlier| earlier.is_hard_link) => {
                Some(false)
            }
            Some(file) if file.metadata.len() == blob.size()? => file.blob().equals(blob).ok(),
            _ => Some(false),
        },
        Kind::File(Contents::Added(_) | Contents::Kept) => Some(file.is_some()),
        Kind::File(Contents::Unopened) => {
            if file.is_some() {
                None
            } else {
                Some(false)
            }
        }
        Kind::Directory => {
            let is_emptied = item.overwrite == Some(true) && rules.empties == Empties::All;
            Some(found.is_some_and(|found| found.metadata.is_dir()) && !is_emptied)
        }
        Kind::Symlink(target) => Some(found.is_some_and(|found| found.link().is_ok_and(|now| now == *target))),
        Kind::HardLink(other) => {
            let inode = staying_inode(root, item, other, linked, layout)?;
            Some(found.is_some_and(|found| Some(found.attributes().inode) == inode))
        }
        Kind::Absent => Some(found.is_none()),
    };
    // A file that already has the generated text is taken to be the agent's. That does not hold for a file that the
    // agent also reads, since the image's settings are in it.
    let is_output = || item.author == Author::Agent && !path::READ.contains(&item.path.as_str());
    record.before = match earlier {
        Some(earlier) => earlier.before,
        None if found.is_none() || (is_same == Some(true) && is_output()) => PriorState::Nothing,
        None => PriorState::Same,
    };
    if let Some(earlier) = earlier {
        record.had = earlier.had;
        record.kept_as = earlier.kept_as.clone();
    } else if record.before != PriorState::Nothing {
        record.had = found.filter(|found| !found.metadata.is_symlink()).map(|found| Had::of(found.attributes()));
    }
    if let Some(file) = file
        && is_same == Some(true)
        && file.metadata.len() > SMALL as u64
        && record.wanted.is_some()
    {
        record.written = Some(Look::of(&change.path, &file.at, Some(&file.metadata))?);
    }
    let put = (is_same != Some(true)).then(|| match &item.kind {
        Kind::File(Contents::Kept) => Kind::File(Contents::Whole(Blob::default())),
        kind => kind.clone(),
    });
    let mut difference = ContentsDifference { put, is_certain: is_same.is_some(), fits_edits: false, record };
    if matches!(item.kind, Kind::File(Contents::Added(_) | Contents::Kept)) {
        let starts_over = matches!(item.kind, Kind::File(Contents::Added(_)))
            && earlier.is_some_and(|earlier| is_pruned(earlier, rules));
        difference.record.is_secret |= change.was_secret && !starts_over;
        difference.record.has_own_base = !starts_over && earlier.is_some_and(Record::is_wholly_own);
        difference.record.additions = vec![Addition::new(0, &[])];
    }
    if let Kind::File(Contents::Added(more)) = &item.kind {
        append(root, &change.path, &more.bytes()?, file, earlier, rules, &mut difference)?;
    }
    Ok(difference)
}

/// Whether the whole file was the agent's, and goes before anything is appended.
fn is_pruned(earlier: &Record, rules: Rules) -> bool {
    earlier.is_wholly_own() && rules.removes == Removes::All
}

/// At the end, or else in the place of the agent's earlier addition.
fn append(
    root: &Root,
    path: &str,
    more: &[u8],
    file: Option<&ExistingPath>,
    earlier: Option<&Record>,
    rules: Rules,
    difference: &mut ContentsDifference,
) -> Result<()> {
    let present = file.map(|file| file.blob().bytes()).transpose()?;
    let original;
    let base = match earlier {
        Some(earlier) if is_pruned(earlier, rules) => {
            original = root.read(&earlier.original(path))?;
            &original
        }
        _ => &present,
    };
    let base = base.as_deref().unwrap_or_default();
    let around = earlier.and_then(|earlier| earlier.around_addition(base));
    let (start, end) = around.unwrap_or((base, &[]));
    let whole = [start, more, end].concat();
    difference.fits_edits = around.is_some();
    difference.record.additions = vec![Addition::new(start.len(), more)];
    difference.put =
        (present.as_ref() != Some(&whole)).then(|| Kind::File(Contents::Whole(Blob::Memory(Opaque::new(whole)))));
    if let Some(earlier) = earlier
        && difference.put.is_none()
    {
        difference.record.written = earlier.written.clone();
        difference.record.edits.look = earlier.edits.look.clone();
    }
    Ok(())
}

fn wanted(item: &Item) -> Result<Option<Look>> {
    Ok(match &item.kind {
        _ if item.is_secret && item.path.is_volatile() => None,
        Kind::File(Contents::Whole(blob) | Contents::Added(blob)) => Some(Look(match &item.pin {
            Some(pin) if blob.size()? > SMALL as u64 => pin.clone(),
            _ => blob.digest(item.path.as_str())?,
        })),
        Kind::File(_) | Kind::HardLink(_) => None,
        Kind::Directory => Some(Look::directory()),
        Kind::Symlink(target) => Some(Look::symlink(target)),
        Kind::Absent => Some(Look::absent()),
    })
}

/// That of a hard link's target, unless it is about to get another.
fn staying_inode(
    root: &Root,
    link: &Item,
    other: &str,
    linked: Option<&Change>,
    layout: &PathLayout,
) -> Result<Option<(u64, u64)>> {
    let resolved = layout.place_of(other)?;
    let found = ExistingPath::at(root, &resolved)?.filter(|found| !found.metadata.is_dir());
    match (linked, found) {
        (Some(Change { put: Some(Kind::File(_) | Kind::Symlink(_) | Kind::HardLink(_)), .. }), _) => Ok(None),
        (Some(Change { item: Some(Item { kind: Kind::File(Contents::Unopened), .. }), .. }), None) => Ok(None),
        (None | Some(Change { put: None, .. }), Some(found)) if !layout.is_cleared(&resolved) => {
            Ok(Some(found.attributes().inode))
        }
        _ => Err(Error::failed(format!(
            "the hard link {} needs a file at its target {other}; add it to `files`",
            link.path
        ))),
    }
}
