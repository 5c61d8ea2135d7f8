//! Makes each file and link whole in staging. A failure here leaves the node as it was.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown, lchown, symlink};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;

use nix::unistd::geteuid;

use super::commit::{Ready, Staged};
use super::plan::{Action, Change, Plan};
use super::{Kind, Ledger};
use crate::error::{Context, Result};
use crate::fetch::Blob;
use crate::host::Staging;
use crate::host::accounts::{Accounts, Ids};
use crate::parallel::lock;

const FILES_A_THREAD: usize = 200;
const THREADS: usize = 8;

impl<'a> Plan<'a> {
    /// Adds to `ledger` what is about to be done.
    pub fn stage(self, staging: &'a Staging, ledger: &mut Ledger) -> Result<Staged<'a>> {
        let mut accounts = Accounts::new(self.root);
        let mut ready = Vec::with_capacity(self.changes.len());
        for change in self.changes {
            let ids = accounts.ids(change.item.owner.as_ref(), change.item.path.as_str())?;
            if !matches!(change.action, Action::Nothing) {
                record(&change, ledger);
                ready.push(Ready { change, staged: None, ids });
            }
        }
        let threads = match ready.len() / FILES_A_THREAD {
            0 | 1 => 1,
            worthwhile => thread::available_parallelism().map_or(1, usize::from).min(worthwhile).min(THREADS),
        };
        let stager = Stager { staging, ledger: Mutex::new(ledger), adopted: Mutex::default() };
        crate::parallel::in_shares(&mut ready, threads, |Ready { change, staged, ids }| {
            if !matches!(change.item.kind, Kind::Directory | Kind::Absent) {
                let area = staging.area_for(&change.anchor)?;
                *staged = stager.stage(change, *ids, &area).context(|| format!("cannot write {}", change.item.path))?;
            }
            Ok(())
        })?;
        Ok(Staged::new(self.root, staging, ready))
    }
}

fn record(change: &Change<'_>, ledger: &mut Ledger) {
    let path = change.item.path.as_str();
    if change.item.overwrite == Some(false) && matches!(change.action, Action::Create) {
        ledger.claimed.insert(path.into());
    }
    if let Kind::File { secret: true, .. } = change.item.kind {
        ledger.secrets.insert(path.into());
    }
}

struct Stager<'a, 'b> {
    staging: &'a Staging,
    ledger: Mutex<&'b mut Ledger>,
    /// Spooled files that are to be renamed into place as they are.
    adopted: Mutex<HashSet<&'a Path>>,
}

impl<'a> Stager<'a, '_> {
    /// The staged path. That of a hard link is only a name so far: its target may not exist yet.
    fn stage(&self, change: &Change<'a>, ids: Ids, area: &Path) -> io::Result<Option<PathBuf>> {
        let (mut ids, mut mode) = (ids, change.item.mode.map(|mode| mode.0));
        let (file, path) = match (&change.item.kind, &change.action) {
            (Kind::File { appended, .. }, Action::Keep(_)) if appended.is_empty() => return Ok(None),
            (Kind::File { contents: None, appended, .. }, action) => {
                let mut contents = Vec::new();
                if let Action::Keep(found) = action {
                    contents = fs::read(&change.target)?;
                    mode = mode.or(Some(found.mode() & 0o7777));
                    if geteuid().is_root() {
                        ids = Ids { user: ids.user.or(Some(found.uid())), group: ids.group.or(Some(found.gid())) };
                    }
                }
                let mut addition = Vec::new();
                copy(appended, &mut addition)?;
                let (mut file, path) = self.staging.create(area)?;
                file.write_all(&lock(&self.ledger).append(change.item.path.as_str(), &contents, &addition))?;
                (file, path)
            }
            (Kind::File { contents: Some(contents), appended, .. }, _) => {
                let (mut file, path) = self.start_from(contents, area)?;
                copy(appended, &mut file)?;
                (file, path)
            }
            (Kind::Symlink(target), _) => {
                let path = self.staging.new_name(area);
                symlink(target, &path)?;
                lchown(&path, ids.user, ids.group)?;
                return Ok(Some(path));
            }
            _ => return Ok(Some(self.staging.new_name(area))),
        };
        // The owner goes first, because changing it clears the setuid bit.
        if ids != Ids::default() {
            fchown(&file, ids.user, ids.group)?;
        }
        file.set_permissions(Permissions::from_mode(
            mode.or(change.item.mode_if_new.map(|mode| mode.0)).unwrap_or(0o644),
        ))?;
        Ok(Some(path))
    }

    fn start_from(&self, contents: &'a Blob, area: &Path) -> io::Result<(File, PathBuf)> {
        if let Blob::Spooled(path) = contents
            && path.starts_with(area)
            && lock(&self.adopted).insert(path)
        {
            return Ok((File::options().append(true).open(path)?, path.clone()));
        }
        let (mut file, path) = self.staging.create(area)?;
        copy(std::slice::from_ref(contents), &mut file)?;
        Ok((file, path))
    }
}

fn copy(blobs: &[Blob], into: &mut impl Write) -> io::Result<()> {
    blobs.iter().try_for_each(|blob| match blob {
        Blob::Memory(bytes) => into.write_all(bytes.expose()),
        Blob::Spooled(path) => io::copy(&mut File::open(path)?, into).map(drop),
    })
}
