//! Renames what was staged into place, durably.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::stage::{Flushed, Replaced, Staged, StagedChange};
use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::config::spec::Mode;
use crate::desired::model::{Author, Kind};
use crate::host::{selinux, sync};
use crate::write::changes::Change;
use crate::write::undo::{move_tree, set_attributes};

impl Flushed<'_> {
    pub fn place(self) -> Result<()> {
        let Staged { root, changes, .. } = self.staged();
        if changes.is_empty() {
            return Ok(());
        }
        let state_directory = root.resolve(paths::STATE_DIRECTORY)?;
        // Every directory that gained an entry or changed, and every file that changed in place.
        let mut changed: HashSet<&Path> = HashSet::new();
        for prepared in changes {
            put(self.staged(), prepared)?;
            if prepared.change.put.is_some() {
                changed.extend(prepared.change.target.parent());
            }
        }
        // Last and from the inside out, since a mode can shut out any user but root.
        for change in changes.iter().rev().map(|prepared| &prepared.change).filter(|change| is_set_in_place(change)) {
            set_attributes(&change.target, change.mode, change.ids)
                .context(|| format!("cannot set the mode and owner of {}", change.path))?;
            if change.target.is_symlink() {
                changed.extend(change.target.parent());
            } else {
                changed.insert(&change.target);
            }
        }
        let present = changes.iter().filter(|prepared| prepared.staged.is_some());
        selinux::relabel(root, present.map(|prepared| prepared.change.target.as_path()))?;
        // The agent's own folders may be new too.
        changed.extend(state_directory.ancestors().take_while(|above| above.starts_with(root.path())));
        let changed = Vec::from_iter(changed.into_iter().filter(|path| path.exists()));
        sync::all(&changed, &changed)
    }
}

fn is_set_in_place(change: &Change) -> bool {
    change.sets_attributes_in_place()
        || (matches!(change.put, Some(Kind::Directory)) && (change.item.is_some() || change.mode.is_some()))
}

fn put(Staged { root, .. }: &Staged, StagedChange { change, staged, old }: &StagedChange) -> Result<()> {
    let Change { target, found, put, path, .. } = change;
    let failure = || format!("cannot put {path} in place");
    if put.is_none() {
        // A folder is opened now, so that what belongs in it can be put there.
        let is_folder = found.as_ref().is_some_and(|found| found.metadata.is_dir());
        let open = if is_folder { change.mode.map(|mode| Mode(mode.0 | 0o700)) } else { None };
        return set_attributes(target, open, Default::default()).context(failure);
    }
    if let Some(Replaced::MovedTo(aside)) = old.as_deref() {
        move_tree(target, aside).context(failure)?;
    }
    let Some(staged) = staged else { return Ok(()) };
    // A hard link cannot be made before its target is in place, so staging has only an empty file for it.
    if let Some(Kind::HardLink(other)) = put {
        let link = staged.with_extension("link");
        fs::hard_link(root.resolve_entry(other)?, &link).and_then(|()| fs::rename(link, staged)).context(failure)?;
    }
    if change.author == Author::Internal
        && !matches!(put, Some(Kind::Directory))
        && let Some(own_folder) = target.parent()
    {
        DirBuilder::new().mode(0o700).recursive(true).create(own_folder).context(failure)?;
    }
    fs::rename(staged, target).context(failure)
}
