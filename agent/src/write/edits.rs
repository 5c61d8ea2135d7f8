//! Tells what a boot's scripts and hooks made of the agent's files, which is to stay, from drift, which is not.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::Path;
use std::time::SystemTime;

use super::manifest::{Look, Manifest, Record};
use crate::base::error::Result;
use crate::config::spec::Owner;
use crate::desired::model::Author;
use crate::host::{Accounts, FileAttributes, Ids, Root, is_privileged};

/// How the agent's files stood as hooks got their turn. What was wrong with them by then is drift, and no edit.
pub struct Snapshot(HashMap<String, Stamp>);

/// All `None` where nothing is.
#[derive(Clone, Copy, Default, PartialEq)]
struct Stamp {
    /// The inode, the size and the time of the last write. Of a folder, only the inode counts.
    contents: Option<((u64, u64), u64, Option<SystemTime>)>,
    mode: Option<u32>,
    owner: Option<(u32, u32)>,
}

/// Which aspects of a path a script or hook may have changed.
#[derive(Clone, Copy, PartialEq)]
struct TouchedAspects {
    contents: bool,
    mode: bool,
    owner: bool,
}

impl Snapshot {
    pub fn take(root: &Root, manifest: &Manifest) -> Self {
        let stamp = |path: &String| Some((path.clone(), Stamp::at(&root.resolve_entry(path).ok()?)));
        Self(manifest.paths.keys().filter_map(stamp).collect())
    }

    fn touched(&self, path: &str, resolved: &Path) -> Option<TouchedAspects> {
        let before = *self.0.get(path)?;
        let now = Stamp::at(resolved);
        if before == now {
            return None;
        }
        Some(TouchedAspects {
            contents: before.contents != now.contents,
            mode: before.mode != now.mode,
            owner: before.owner != now.owner,
        })
    }
}

impl Stamp {
    fn at(resolved: &Path) -> Self {
        let Ok(found) = resolved.symlink_metadata() else { return Self::default() };
        let FileAttributes { mode, user, group, inode, .. } = FileAttributes::of(&found);
        let contents = if found.is_dir() { (inode, 0, None) } else { (inode, found.len(), found.modified().ok()) };
        Self { contents: Some(contents), mode: Some(mode.0), owner: Some((user, group)) }
    }
}

/// Right after a write step there is no drift, so all that has changed since is an edit.
fn touched_since(since_ms: i64, resolved: &Path) -> Option<TouchedAspects> {
    let nearest = resolved.ancestors().find_map(|near| near.symlink_metadata().ok())?;
    (FileAttributes::of(&nearest).changed_ms >= since_ms).then_some(TouchedAspects {
        contents: true,
        mode: true,
        owner: true,
    })
}

impl Manifest {
    /// Records what has changed since `unsettled_since`, or else since `before`. Gives the paths with new contents.
    pub fn record_edits(&mut self, root: &Root, before: Option<&Snapshot>) -> Result<Vec<String>> {
        let since = self.unsettled_since.take();
        if since.is_none() && before.is_none() {
            return Ok(Vec::new());
        }
        let accounts = Accounts::read(root)?;
        let mut edited = Vec::new();
        for (path, record) in self.paths.iter_mut().filter(|(_, record)| record.author != Author::Shared) {
            let Ok(resolved) = root.resolve_entry(path) else { continue };
            let touched = match since {
                Some(since) => touched_since(since, &resolved),
                None => before.and_then(|before| before.touched(path, &resolved)),
            };
            let Some(touched) = touched else { continue };
            let found = root.inspect(&resolved)?;
            if touched.contents {
                // What the agent cannot read, it cannot have written either.
                let Ok(look) = Look::of(path, &resolved, found.as_ref()) else { continue };
                let edit = if record.is_intact(&look) { None } else { Some(look) };
                if edit.is_some() && edit != record.edits.look {
                    edited.push(path.clone());
                }
                record.edits.look = edit;
            }
            record_attributes(record, found.as_ref(), touched, &accounts);
        }
        Ok(edited)
    }
}

fn record_attributes(record: &mut Record, found: Option<&Metadata>, touched: TouchedAspects, accounts: &Accounts) {
    let now = found.filter(|found| !found.is_symlink()).map(FileAttributes::of);
    if touched.mode {
        record.edits.mode = now.map(|now| now.mode).filter(|now| record.mode.is_some_and(|wanted| wanted != *now));
    }
    let has_owner = record.owner.is_some() || (record.mode.is_some() && !record.is_directory());
    if touched.owner && has_owner && is_privileged() {
        let ids = record.owner.as_ref().and_then(|owner| accounts.ids(owner).ok()).unwrap_or_default();
        let wanted = Ids { user: ids.user.or(Some(0)), group: ids.group.or(Some(0)) };
        let owner_of =
            |now: FileAttributes| Owner { user: Some(now.user.to_string()), group: Some(now.group.to_string()) };
        record.edits.owner = now.filter(|now| !wanted.are_those_of(*now)).map(owner_of);
    }
}
