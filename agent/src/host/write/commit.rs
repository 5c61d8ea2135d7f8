//! Renames what was staged into place, durably.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use super::Kind;
use super::plan::{Action, Change};
use crate::error::{Context, Result};
use crate::host::accounts::Ids;
use crate::host::{Root, Staging, paths, selinux, sync};

pub(super) struct Ready<'a> {
    pub change: Change<'a>,
    pub staged: Option<PathBuf>,
    pub ids: Ids,
}

pub struct Staged<'a> {
    root: &'a Root,
    staging: &'a Staging,
    ready: Vec<Ready<'a>>,
    records: Vec<PathBuf>,
}

/// Everything staged is on the disk, so no power cut can leave a renamed file short.
pub struct Flushed<'a>(Staged<'a>);

impl<'a> Staged<'a> {
    pub(super) fn new(root: &'a Root, staging: &'a Staging, mut ready: Vec<Ready<'a>>) -> Self {
        ready.sort_by_key(|ready| match ready.change.item.kind {
            Kind::Directory => (0, ready.change.target.components().count()),
            Kind::HardLink(_) => (2, 0),
            _ => (1, 0),
        });
        Self { root, staging, ready, records: Vec::new() }
    }

    /// Stages one of the agent's own records, to be flushed with the rest and then installed by the caller.
    pub fn add_record(&mut self, bytes: &[u8]) -> Result<PathBuf> {
        let created = self.staging.create(self.staging.main_area());
        let path = created.and_then(|(mut file, path)| file.write_all(bytes).map(|()| path));
        let path = path.context(|| "cannot write the agent's state".into())?;
        self.records.push(path.clone());
        Ok(path)
    }

    pub fn flush(self) -> Result<Flushed<'a>> {
        let files = self.ready.iter().filter(|ready| matches!(ready.change.item.kind, Kind::File { .. }));
        let staged = files.filter_map(|file| file.staged.as_deref()).chain(self.records.iter().map(PathBuf::as_path));
        // The areas themselves count: a staged symbolic link is flushed only through its directory.
        let areas = self.staging.areas();
        let areas: Vec<_> = areas.iter().map(PathBuf::as_path).collect();
        sync::all(&staged.chain(areas.iter().copied()).collect::<Vec<_>>(), &areas)?;
        Ok(Flushed(self))
    }
}

impl Flushed<'_> {
    pub fn commit(self) -> Result<()> {
        let Staged { root, ready, .. } = &self.0;
        let state_directory = root.resolve(paths::STATE_DIRECTORY)?;
        // Every directory that gained an entry or changed, and every file that changed in place.
        let mut changed: HashSet<&Path> = HashSet::new();
        let mut created: Vec<&Path> = Vec::new();
        let mut covered: Vec<(&Path, &Ready<'_>)> = Vec::new();
        for ready in ready {
            let Change { item, target, anchor, .. } = &ready.change;
            let failure = || format!("cannot put {} in place", item.path);
            let parent = target.parent().unwrap_or(anchor);
            if changed.insert(parent) {
                let missing = parent.ancestors().take_while(|above| !above.is_dir()).count();
                fs::create_dir_all(parent).context(failure)?;
                created.extend(parent.ancestors().take(missing));
                changed.extend(parent.ancestors().take(missing + 1));
                if item.covers_new_parents {
                    covered.extend(parent.ancestors().take(missing).map(|above| (above, ready)));
                }
            }
            let linked = match &item.kind {
                Kind::HardLink(other) => Some(root.resolve_entry(other)?),
                _ => None,
            };
            ready.put(linked.as_deref()).context(failure)?;
        }
        // Last and from the inside out, since a mode can shut out any user but root.
        for ready in ready.iter().rev().filter(|ready| ready.staged.is_none() && !ready.is_removal()) {
            ready.set_mode(0).context(|| format!("cannot set the mode of {}", ready.change.item.path))?;
            changed.insert(&ready.change.target);
        }
        for (parent, Ready { change, ids, .. }) in covered {
            let mode = Permissions::from_mode(change.item.mode.map_or(0o755, |mode| mode.0));
            let set = chown(parent, ids.user, ids.group).and_then(|()| fs::set_permissions(parent, mode));
            set.context(|| format!("cannot set the mode and owner of {}", root.shown(parent)))?;
        }
        let present = ready.iter().filter(|ready| !ready.is_removal()).map(|ready| ready.change.target.as_path());
        selinux::relabel(root, created.into_iter().chain(present))?;
        // The state that is about to record all this may lie in directories that are new too.
        changed.extend(state_directory.ancestors().skip(1).take_while(|above| above.starts_with(root.path())));
        let changed = Vec::from_iter(changed);
        sync::all(&changed, &changed)
    }
}

impl Ready<'_> {
    fn is_removal(&self) -> bool {
        matches!(self.change.item.kind, Kind::Absent)
    }

    fn put(&self, linked: Option<&Path>) -> io::Result<()> {
        let Change { item, target, action, .. } = &self.change;
        match action {
            Action::ClearAndCreate if target.symlink_metadata()?.is_dir() => fs::remove_dir_all(target)?,
            Action::ClearAndCreate => fs::remove_file(target)?,
            _ => {}
        }
        if let Some(staged) = &self.staged {
            linked.map_or(Ok(()), |linked| fs::hard_link(linked, staged))?;
            return fs::rename(staged, target);
        }
        if self.is_removal() {
            return fs::remove_file(target);
        }
        if !matches!(action, Action::Keep(_)) {
            DirBuilder::new().mode(item.mode.map_or(0o755, |mode| mode.0) | 0o700).create(target)?;
        }
        if self.ids != Ids::default() {
            chown(target, self.ids.user, self.ids.group)?;
        }
        self.set_mode(if matches!(item.kind, Kind::Directory) { 0o700 } else { 0 })
    }

    fn set_mode(&self, extra: u32) -> io::Result<()> {
        let Some(mode) = self.change.item.mode else { return Ok(()) };
        fs::set_permissions(&self.change.target, Permissions::from_mode(mode.0 | extra))
    }
}
