//! Renames what was staged into place, durably.

use std::collections::HashSet;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::stage::{Flushed, Staged};
use super::undo::{Reversal, Undo, set_attributes};
use crate::base::error::{Context, Result};
use crate::base::paths;
use crate::config::spec::Mode;
use crate::desired::model::{Author, Kind};
use crate::host::{selinux, sync};
use crate::write::changes::Change;

/// `after_a_cut`: what is already in place may not be durable yet.
pub fn all(flushed: &Flushed, after_a_cut: bool, undo: &mut Undo) -> Result<()> {
    let Staged { root, changes, .. } = flushed.staged();
    let state_directory = root.resolve(paths::STATE_DIRECTORY)?;
    // Every directory that gained an entry or changed, and every file that changed in place.
    let mut changed: HashSet<&Path> = HashSet::new();
    for (change, staged) in changes {
        put(flushed.staged(), change, staged.as_deref(), undo)?;
        changed.extend(change.target.parent().filter(|_| change.put.is_some() || after_a_cut));
        changed.extend((change.author == Author::Internal && staged.is_some()).then_some(state_directory.as_path()));
    }
    // Last and from the inside out, since a mode can shut out any user but root.
    for (change, _) in changes.iter().rev().filter(|(change, _)| is_set_in_place(change)) {
        set_attributes(&change.target, change.mode, change.ids)
            .context(|| format!("cannot set the mode and owner of {}", change.path))?;
        changed.extend(if change.target.is_symlink() { change.target.parent() } else { Some(change.target.as_path()) });
    }
    let present =
        changes.iter().filter(|(change, _)| change.put.as_ref().is_some_and(|put| !matches!(put, Kind::Absent)));
    selinux::relabel(root, present.map(|(change, _)| change.target.as_path()))?;
    // The state that is about to record all this may lie in directories that are new too.
    changed.extend(state_directory.ancestors().skip(1).take_while(|above| above.starts_with(root.path())));
    let changed = Vec::from_iter(changed.into_iter().filter(|path| path.exists()));
    sync::all(&changed, &changed)
}

fn is_set_in_place(change: &Change) -> bool {
    change.sets_attributes_in_place()
        || (matches!(change.put, Some(Kind::Directory)) && (change.item.is_some() || change.mode.is_some()))
}

fn put(Staged { root, staging, .. }: &Staged, change: &Change, staged: Option<&Path>, undo: &mut Undo) -> Result<()> {
    let Change { target, found, put, path, .. } = change;
    let failure = || format!("cannot put {path} in place");
    let new_name = || staging.area_for(&change.anchor).map(|area| staging.new_name(&area));
    let staged = match (put, staged) {
        (None, _) => {
            let found = found.as_ref().filter(|_| change.sets_attributes_in_place());
            found.into_iter().for_each(|found| undo.push(Reversal::SetAttributes(target.clone(), found.attributes())));
            let open = change
                .mode
                .filter(|_| found.is_some_and(|found| found.metadata.is_dir()))
                .map(|mode| Mode(mode.0 | 0o700));
            return set_attributes(target, open, Default::default()).context(failure);
        }
        (Some(Kind::HardLink(other)), _) => {
            let link = new_name()?;
            fs::hard_link(root.resolve_entry(other)?, &link).context(failure)?;
            link
        }
        (_, Some(staged)) => staged.into(),
        (Some(put), None) => {
            if found.is_some() {
                undo.move_aside(target, new_name()?).context(failure)?;
            }
            if matches!(put, Kind::Directory) {
                DirBuilder::new()
                    .mode(change.mode.map_or(0o755, |mode| mode.0) | 0o700)
                    .create(target)
                    .context(failure)?;
                undo.push(Reversal::Remove(target.clone()));
            }
            return Ok(());
        }
    };
    if let Some(own_folder) = target.parent().filter(|_| change.author == Author::Internal) {
        DirBuilder::new().mode(0o700).recursive(true).create(own_folder).context(failure)?;
    }
    if found.is_some() { undo.replace(&staged, target, new_name()?) } else { undo.create(&staged, target) }
        .context(failure)
}
